"""An episode and its keyframes become rows: as arrays for a store, or to be shown and exported."""
