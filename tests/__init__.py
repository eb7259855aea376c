"""Tests. Sources are built by `factories`; real recordings are read from `../shared`."""
