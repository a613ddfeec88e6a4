"""One reader for each tool's logs."""
