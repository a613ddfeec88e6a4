"""Turns what an importer read into a stored run."""
