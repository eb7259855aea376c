"""Find and read episodes. `protocol` is all that the rest of the package knows of a source."""
