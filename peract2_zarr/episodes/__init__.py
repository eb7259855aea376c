"""The episodes of sources and stores, with their rows, for the code that shows and exports them."""
