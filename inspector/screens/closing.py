"""Textual's `dismiss` closes whichever screen is on top, so a key that is typed ahead could close another."""

from contextlib import suppress
from typing import Any, TypeVar

from textual.await_complete import AwaitComplete
from textual.command import CommandPalette
from textual.screen import Screen

Result = TypeVar("Result")


class ClosesOnlyItself(Screen[Result]):
    def dismiss(self, result: Any = None) -> AwaitComplete:
        return super().dismiss(result) if self.is_active else AwaitComplete()


class Palette(CommandPalette, ClosesOnlyItself[None]):
    """The command palette, made safe from keys that are typed ahead."""

    def _action_command_list(self, action: str) -> None:
        with suppress(KeyError):  # a page key, while the list has no lines yet
            super()._action_command_list(action)
