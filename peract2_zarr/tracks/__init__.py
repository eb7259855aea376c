"""Episodes of a source or of a store in one form, for the code that shows and exports them."""
