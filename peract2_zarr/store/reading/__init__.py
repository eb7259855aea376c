"""Open a store as one snapshot, and read it."""
