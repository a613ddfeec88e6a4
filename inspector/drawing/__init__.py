"""Turns records into lines of toned text. Nothing here knows of a widget."""
