"""Models repeat call ids or leave them out, and one API refuses the ids of another."""

import re
from collections.abc import Iterable

# Chat Completions limits the length, and Anthropic the characters.
_PORTABLE = re.compile(r"[A-Za-z0-9_-]{1,40}")


def is_portable(call_id: str) -> bool:
    return _PORTABLE.fullmatch(call_id) is not None


class CallIds:
    """The ids of one conversation."""

    def __init__(self, used: Iterable[str] = ()) -> None:
        self._used = set(used)

    def claim(self, wanted: str) -> str:
        """`wanted` if it is neither empty nor taken, else a new id."""
        number = len(self._used)
        while not wanted or wanted in self._used:
            number += 1
            wanted = f"call{number:05}"  # Mistral takes exactly nine letters and digits
        self._used.add(wanted)
        return wanted
