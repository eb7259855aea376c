"""Check what the data means, as `validate` checks its bytes."""
