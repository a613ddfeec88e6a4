"""What makes two failures the same failure, so that many can be decided at once."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from recorder.records.events import Called, Event
from recorder.records.verdicts import HANDED_OFF, LOGGED_FAILURE, Discrepancy, End, Judgement
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Path, format_path
from recorder.state.rows import Rows
from recorder.state.values import ABSENT

_SAMPLE = 8


class Cause(NamedTuple):
    kind: str
    pattern: str | None = None
    tool: str | None = None


def cause_of(discrepancy: Discrepancy) -> Cause:
    return Cause(discrepancy.kind, discrepancy.pattern, discrepancy.tool)


def causes_of(judgement: Judgement, end: End | None, events: Sequence[Event]) -> list[Cause]:
    causes = list(dict.fromkeys(map(cause_of, judgement.discrepancies)))
    if end == "handed_off":
        last = next((event.tool for event in reversed(events) if isinstance(event, Called)), None)
        causes.insert(0, Cause(HANDED_OFF, None, last))
    return causes or ([Cause(LOGGED_FAILURE)] if judgement.verdict == "fail" else [])


def pattern_of(path: Path, states: Sequence[Json], keys: Keys) -> str:
    """The path with record keys as `*`. `states` are those in which its containers can be seen."""
    parts = list(path)
    for depth in range(1, len(path)):
        containers = (keys.get(state, path[:depth]) for state in states)
        if any(_holds_records(container, path[depth]) for container in containers if container is not ABSENT):
            parts[depth] = "*"
    return format_path(parts)


def _holds_records(container: Json, name: str) -> bool:
    """A mapping declares no keys, so it is judged by its shape: like members, or names that hold digits."""
    if not isinstance(container, dict):
        return isinstance(container, list)
    if isinstance(container, Rows):
        return not isinstance(container.base, dict) or _holds_records(container.base, name)
    sample = dict(islice(container.items(), _SAMPLE))
    if any(isinstance(member, Rows) for member in sample.values()):  # the tables of a database
        return False
    if all(any(letter.isdigit() for letter in key) for key in (name, *sample)):
        return True
    records = list(sample.values())
    if not records or not all(isinstance(record, dict) for record in records):
        return False
    shared = set(records[0]).intersection(*records)
    return any(not isinstance(records[0][field], dict) for field in shared)
