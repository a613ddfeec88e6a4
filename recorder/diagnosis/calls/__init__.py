"""Findings from calls and states. They hold in any language."""
