"""SQLite: copies of a file, and changes found from its pages."""
