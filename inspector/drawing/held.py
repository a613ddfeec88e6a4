"""A call that waits at a breakpoint, with what a person needs to answer it."""

from collections.abc import Iterator
from itertools import islice

from inspector.drawing.lines import Line, at_most, heading, prose
from inspector.drawing.values import outline
from recorder.records.events import Said
from recorder.review.trial_reader import TrialReader
from recorder.state.codec import Json, to_text
from recorder.state.keys import Keys
from recorder.state.paths import Path, format_path
from recorder.store.watching import HeldCall

_MOST_RECORDS = 5
_MOST_CONTAINERS = 200
"""How many are searched for a record, outermost first. A large state must not stall the dialog."""


def held_lines(reader: TrialReader, call: HeldCall, width: int) -> Iterator[Line]:
    trial = reader.trial
    asked = [
        each.text for each in trial.events if isinstance(each, Said) and each.role == "user" and each.text
    ] or [trial.task.prompt]
    for title, text in zip(
        ("The user asked", "The user last said"), asked[:1] + asked[1:][-1:], strict=False
    ):
        yield heading(title, width)
        yield from at_most(prose(text, width, ""), 6, width)
    yield heading(f"Held: step {call.step}, {call.tool}", width, "warn bold")
    yield from outline(call.args, width, 2)
    state = trial.history.final if trial.history else None
    for path, record in islice(records_named(state, call.args, reader.keys), _MOST_RECORDS):
        yield heading(f"{format_path(path)}, as it is now", width)
        yield from outline(record, width, 2)
    yield []
    yield from prose("Either way the trial is marked as steered, and is not scored.", width)


def records_named(state: Json, args: Json, keys: Keys) -> Iterator[tuple[Path, Json]]:
    """Those whose key is one of the arguments."""
    names = list(dict.fromkeys(islice(_plain_values(args), 50)))
    containers: list[tuple[Path, Json]] = [((), state)]
    for path, value in containers:
        members = keys.children(value, path) or {}
        yield from (
            ((*path, name), members[name]) for name in names if path and isinstance(members.get(name), dict)
        )
        inner = (((*path, name), each) for name, each in members.items() if isinstance(each, dict | list))
        containers += islice(inner, max(_MOST_CONTAINERS - len(containers), 0))


def _plain_values(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _plain_values(member)
    else:
        yield value if isinstance(value, str) else to_text(value)
