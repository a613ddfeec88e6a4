"""Textual's command palette, made safe from a second enter."""

from textual.command import CommandPalette

from inspector.screens.closing import ClosesOnlyItself


class Palette(CommandPalette, ClosesOnlyItself[None]):
    pass
