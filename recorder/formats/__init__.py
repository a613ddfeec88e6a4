"""Logs in and reports out, one file for each format. `logged` holds the contract for an importer."""
