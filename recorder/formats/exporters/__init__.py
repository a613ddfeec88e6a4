"""One writer for each format of `export`."""
