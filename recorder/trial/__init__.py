"""Runs one trial. Nothing here knows of the store."""
