"""Write arrays, and commit episodes one by one."""
