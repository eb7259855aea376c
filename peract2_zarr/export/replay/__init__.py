"""The JSONL replay format: its files, a writer, a reader and a checker."""
