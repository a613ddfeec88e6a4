"""One filter language for the inspector's `/` and the flags of `trials`.

docs/commands.md lists its parts.
"""

import json
import re
from dataclasses import dataclass
from typing import get_args

from sqlalchemy import ColumnElement, or_, select

from recorder.errors import BadInput
from recorder.records.labels import LABELS, current_labels
from recorder.records.runs import RunRecord, TrialSummary
from recorder.records.verdicts import Verdict
from recorder.state.paths import Patterns, parse_path
from recorder.store.database import Store
from recorder.store.reviews import label_history
from recorder.store.search import trials_holding
from recorder.store.tables import trials
from recorder.store.trials import list_trials

_FLAGS: dict[str, ColumnElement[bool]] = {
    "silent": trials.c.silent,
    "disputed": trials.c.disputed,
    "steered": trials.c.steered,
    "ruled": trials.c.ruling.is_not(None),
}
_CHOICES = {"verdict": get_args(Verdict), "label": (*LABELS, "any", "none"), "is": tuple(_FLAGS)}
_MOST_BOUND_IDS = 5000
_PART = re.compile(r'(?:(verdict|task|tool|path|label|is):)?(?:"([^"]*)"?|(\S+))', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class TrialFilter:
    parts: tuple[tuple[str, str], ...] = ()
    """Keys with their values. Plain text has the key `text`."""

    def __post_init__(self) -> None:
        for key, value in self.parts:
            if key in _CHOICES and value not in _CHOICES[key]:
                raise BadInput(f"{key}:{value} is unknown; use one of {', '.join(_CHOICES[key])}")
            if key == "path":
                try:
                    parse_path(value)
                except ValueError as error:
                    raise BadInput(str(error)) from None

    @classmethod
    def parse(cls, query: str) -> "TrialFilter":
        found = ((key.lower() or "text", quoted or bare) for key, quoted, bare in _PART.findall(query))
        return cls(tuple((key, value.lower() if key in _CHOICES else value) for key, value in found if value))

    def values(self, key: str) -> list[str]:
        return [value for name, value in self.parts if name == key]


def matching_trials(
    store: Store, run: RunRecord, wanted: TrialFilter, all_attempts: bool = False
) -> list[TrialSummary]:
    conditions = [_FLAGS[flag] for flag in wanted.values("is")]
    if verdicts := wanted.values("verdict"):
        # A dead run's trials are still stored as running.
        conditions.append(trials.c.verdict.in_([*verdicts, "running"]))
    if tasks := wanted.values("task"):
        conditions.append(trials.c.task.in_(tasks))
    if tools := wanted.values("tool"):
        conditions.append(
            or_(*(trials.c.tools.contains(json.dumps(tool), autoescape=True) for tool in tools))
        )
    holding = trials_holding(store, run, texts) if (texts := wanted.values("text")) else None
    if holding is not None and len(holding) <= _MOST_BOUND_IDS:
        conditions.append(trials.c.id.in_(holding))
    found = list_trials(store, run, *conditions, all_attempts=all_attempts)
    found = [trial for trial in found if not verdicts or trial.verdict in verdicts]
    if names := wanted.values("label"):
        given = {label.trial for label in current_labels(label_history(store, run)) if label.label in names}
        found = [t for t in found if t.id in given or ("any" if t.labelled else "none") in names]
    if paths := wanted.values("path"):
        at_fault = _with_discrepancy_at(store, run, Patterns(paths))
        found = [trial for trial in found if trial.id in at_fault]
    return found if holding is None else [trial for trial in found if trial.id in holding]


def _with_discrepancy_at(store: Store, run: RunRecord, patterns: Patterns) -> set[str]:
    query = select(trials.c.id, trials.c.paths).where(trials.c.run_id == run.id, trials.c.paths.is_not(None))
    with store.reading() as connection:
        rows = connection.execute(query).all()
    lists = {listed for _, listed in rows}
    hits = {
        listed for listed in lists if any(patterns.covers(parse_path(path)) for path in json.loads(listed))
    }
    return {trial for trial, listed in rows if listed in hits}
