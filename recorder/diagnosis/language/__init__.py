"""Findings from English wording."""
