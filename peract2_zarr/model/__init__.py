"""What recordings and rows are, free of any file layout or simulator."""
