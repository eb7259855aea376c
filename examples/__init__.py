"""Programs that use the package as a user would. They are not installed with it."""
