"""Textual's command palette, made safe from keys that are typed ahead."""

from contextlib import suppress

from textual.command import CommandPalette

from inspector.screens.closing import ClosesOnlyItself


class Palette(CommandPalette, ClosesOnlyItself[None]):
    def _action_command_list(self, action: str) -> None:
        with suppress(KeyError):  # a page key, while the list has no lines yet
            super()._action_command_list(action)
