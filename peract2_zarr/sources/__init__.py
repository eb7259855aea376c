"""Find episodes in folders and archives, and read them. Only this package knows RLBench."""
