"""Work in parallel, on as many cores as this process may use."""
