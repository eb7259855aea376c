"""What released versions offered and wrote. These files are records: add to them, never edit."""
