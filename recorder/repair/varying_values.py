"""Finds the values of a trial that the next good trial will not repeat, where no reference can be run."""

import re
from collections.abc import Iterable

from recorder.judging.times import is_during, stored_span
from recorder.records.runs import TrialRecord
from recorder.state.codec import Json, to_text
from recorder.state.keys import Keys
from recorder.state.paths import Path, format_path
from recorder.state.values import ABSENT, same
from recorder.trial.state_tracker import named

_RANDOM = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}", re.IGNORECASE)
_REFERENCE = re.compile(r"(_id|[a-z]Id)$")
_WORDS_IN_PROSE = 4


class VaryingValues:
    def __init__(self, trial: TrialRecord, others: Iterable[TrialRecord], keys: Keys) -> None:
        """`others` are the task's other trials. Those that made the same calls show what varies."""
        self._left_open: dict[str, None] = {}
        self._prose: dict[str, None] = {}
        self._keys, self._span = keys, stored_span(trial)
        self._calls, self._prompt = _calls_of(trial), trial.task.prompt
        self._twins = [
            other.history.final
            for other in others
            if other.summary.end == "done" and other.history and _calls_of(other) == self._calls
        ]

    def matcher_for(self, path: Path, value: Json) -> Json:
        """None for a value that can be required as it is."""
        is_given = isinstance(value, str) and to_text(value)[1:-1] in self._calls
        if is_given and len(value.split()) >= _WORDS_IN_PROSE and value not in self._prompt:
            self._prose[format_path(path)] = None
        if is_given:
            return None
        if self._span and is_during(value, self._span):
            return {"$during": "trial"}
        theirs = (self._keys.get(state, path) for state in self._twins)
        differs = any(each is not ABSENT and not same(each, value) for each in theirs)
        if differs or (
            isinstance(value, str) and _RANDOM.fullmatch(value) and not _REFERENCE.search(path[-1])
        ):
            self._left_open[format_path(path)] = None
            return {"$absent": False}
        return None

    def notes(self) -> list[str]:
        notes = []
        if self._left_open:
            notes.append(f"Any value will do at {named([*self._left_open])}, which differs in each trial.")
        if self._prose:
            cause = f"The agent's own wording is required at {named([*self._prose])}"
            notes.append(f"{cause}; a model may word it otherwise, so consider `$contains`.")
        return notes


def _calls_of(trial: TrialRecord) -> str:
    return to_text([[step.called.tool, step.called.args] for step in trial.steps])
