"""Readings of a conversation in English. All that they find is thin."""
