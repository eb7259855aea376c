"""What a store's files hold: metadata and compressed chunks."""
