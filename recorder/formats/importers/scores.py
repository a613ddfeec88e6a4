"""Turns the scores of another tool into a verdict."""

from collections.abc import Iterable
from contextlib import suppress

from recorder.formats.importers.protocol import LoggedVerdict
from recorder.state.codec import Json

_WORDS = {"c": 1, "yes": 1, "true": 1, "p": 0.5, "i": 0, "n": 0, "no": 0, "false": 0}


def verdict_of(scores: Iterable[Json]) -> LoggedVerdict | None:
    """A pass needs full marks from every scorer. A scale other than 0 to 1 gives no verdict."""
    marks = [_mark(score) for score in scores]
    if not marks or not all(mark is not None and 0 <= mark <= 1 for mark in marks):
        return None
    return "pass" if all(mark == 1 for mark in marks) else "fail"


def _mark(value: Json) -> float | None:
    with suppress(TypeError, ValueError):
        return _WORDS[word] if (word := str(value).lower()) in _WORDS else float(value)
    return None
