"""All that is said to a user: errors, faults, notices and progress, and their wording."""
