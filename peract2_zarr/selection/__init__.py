"""Name and choose tasks, episodes and instructions."""
