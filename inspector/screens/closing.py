"""Textual's `dismiss` closes whichever screen is on top, so a key that is typed ahead could close another."""

from typing import Any, TypeVar

from textual.await_complete import AwaitComplete
from textual.screen import Screen

Result = TypeVar("Result")


class ClosesOnlyItself(Screen[Result]):
    def dismiss(self, result: Any = None) -> AwaitComplete:
        return super().dismiss(result) if self.is_active else AwaitComplete()
