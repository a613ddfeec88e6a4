"""Finds the trials that hold some text, whatever its letter case."""

from collections.abc import Iterator, Sequence

from recorder.records import TrialSummary
from recorder.state.codec import Json, to_text
from recorder.store.database import Store
from recorder.store.trials import read_transcript

_SEARCHED = ("text", "reasoning", "tool", "args", "result", "error")


def trials_holding(
    store: Store, candidates: Sequence[TrialSummary], texts: Sequence[str]
) -> list[TrialSummary]:
    wanted = [text.casefold() for text in texts]
    found = []
    with store.reading() as connection:
        for trial in candidates:
            events = (event for part in read_transcript(connection, trial.id) for event in part["events"])
            values = (event[name] for event in events for name in _SEARCHED if name in event)
            whole = "\n".join([trial.task, trial.error or "", *_texts(list(values))]).casefold()
            if all(text in whole for text in wanted):
                found.append(trial)
    return found


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            yield from _texts(member)
    else:
        yield value if isinstance(value, str) else to_text(value)
