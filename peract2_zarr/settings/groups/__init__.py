"""The groups of which `Settings` is made. A field declares its key, its flag and its help."""
