"""Read byte ranges from servers. A request that fails is a `RemoteError`, never a missing file."""
