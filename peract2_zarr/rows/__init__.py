"""An episode and its keyframes become the arrays of the schema."""
