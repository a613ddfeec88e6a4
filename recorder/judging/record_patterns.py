"""Writes a path with its record keys as `*`, so that the same mistake on two records is one cause."""

from collections.abc import Sequence
from itertools import islice

from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Path, format_path
from recorder.state.values import ABSENT

_SAMPLE = 8


def pattern_of(path: Path, states: Sequence[Json], keys: Keys) -> str:
    """`states` are those in which the path's containers can be seen."""
    parts = list(path)
    for depth in range(1, len(path)):
        containers = [keys.get(state, path[:depth]) for state in states]
        if any(_holds_records(container, path[depth]) for container in containers if container is not ABSENT):
            parts[depth] = "*"
    return format_path(parts)


def _holds_records(container: Json, name: str) -> bool:
    """A mapping declares no keys, so it is judged by its shape: like members, or names that hold digits."""
    if not isinstance(container, dict):
        return isinstance(container, list)
    sample = dict(islice(container.items(), _SAMPLE))
    if all(any(letter.isdigit() for letter in key) for key in (name, *sample)):
        return True
    records = list(sample.values())
    if not records or not all(isinstance(record, dict) for record in records):
        return False
    shared = set(records[0]).intersection(*records)
    return any(not isinstance(records[0][field], dict) for field in shared)
