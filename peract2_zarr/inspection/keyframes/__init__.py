"""Look at a source's keyframes without converting it."""
