"""One filter language for the inspector's `/` and the flags of `trials`.

docs/review.md lists its parts.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self, get_args

from sqlalchemy import ColumnElement, or_, select

from recorder.diagnosis.evidence import KIND_IN_WORDS
from recorder.errors import BadInput
from recorder.records.labels import PARTIES, current_labels, parse_label
from recorder.records.runs import RunRecord
from recorder.records.verdicts import Verdict
from recorder.state.paths import Patterns, parse_path
from recorder.store.database import Store
from recorder.store.reviews import label_history
from recorder.store.search import trials_holding
from recorder.store.tables import trials
from recorder.store.tasks import task_tags

_FLAGS: dict[str, ColumnElement[bool]] = {
    "silent": trials.c.silent,
    "disputed": trials.c.disputed,
    "steered": trials.c.steered,
    "ruled": trials.c.ruling.is_not(None),
}
_CHOICES = {"verdict": get_args(Verdict), "why": tuple(KIND_IN_WORDS), "party": PARTIES, "is": tuple(_FLAGS)}
DERIVED_KEYS = ("why", "party", "escalation", "unreviewed")
"""No column answers these, so `review.selection` applies them."""
KEYS = ("verdict", "task", "tag", "tool", "path", "label", "is", *DERIVED_KEYS)
_MOST_BOUND_IDS = 5000
# A word before a colon is a key, except in a URL.
_PART = re.compile(r'(?:([a-z_]+):(?!//))?(?:"([^"]*)"?|(\S*))', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class TrialFilter:
    parts: tuple[tuple[str, str], ...] = ()
    """Keys with their values. Plain text has the key `text`."""

    def __post_init__(self) -> None:
        for key, value in self.parts:
            if key in _CHOICES and value not in _CHOICES[key]:
                raise BadInput(f"{key}:{value} is unknown; use one of {', '.join(_CHOICES[key])}")
            if key == "label" and value.lower() not in ("any", "none"):
                parse_label(value)
            if key == "escalation" and not re.fullmatch("[0-9]{1,9}", value):
                raise BadInput(f"escalation:{value} is not an id; `trialscope escalations` lists them")
            if key == "path":
                try:
                    parse_path(value)
                except ValueError as error:
                    raise BadInput(str(error)) from None

    @classmethod
    def parse(cls, query: str) -> Self:
        """A key that has no value yet is left out, so that a filter can be applied as it is typed."""
        parts = []
        for typed, quoted, bare in _PART.findall(query):
            key, value = typed.lower(), quoted or bare
            if key in KEYS:
                parts.append((key, value.lower() if key in _CHOICES else value))
            elif key and value:
                raise BadInput(_unknown_key(key, value))
            else:
                parts.append(("text", f"{typed}:" if key else value))
        return cls(tuple(part for part in parts if part[1]))

    @classmethod
    def of(cls, **values: Iterable[str]) -> Self:
        """For example `TrialFilter.of(verdict=["pass", "fail"])`."""
        return cls(tuple((key, value) for key, listed in values.items() for value in listed))

    def values(self, key: str) -> list[str]:
        return [value for name, value in self.parts if name == key]


EVERY_TRIAL = TrialFilter()


def narrowing(
    store: Store, run: RunRecord, wanted: TrialFilter
) -> tuple[list[ColumnElement[bool]], set[str] | None]:
    """The conditions on a trial's row, and the ids that it must be among (None for any)."""
    assert not any(key in DERIVED_KEYS for key, _ in wanted.parts), "use review.selection.select_trials"
    conditions = [_FLAGS[flag] for flag in wanted.values("is")]
    if verdicts := wanted.values("verdict"):
        # A dead run's trials are still stored as running.
        stored = {*verdicts} if run.live else {*verdicts} - {"running"}
        stored |= {"running"} if "interrupted" in verdicts and not run.live else set()
        conditions.append(trials.c.verdict.in_(stored))
    if tasks := wanted.values("task"):
        conditions.append(trials.c.task.in_(tasks))
    if tags := wanted.values("tag"):
        tagged = task_tags(store, run)
        conditions.append(trials.c.task.in_({task for tag in tags for task in tagged.get(tag, ())}))
    if tools := wanted.values("tool"):
        conditions.append(
            or_(*(trials.c.tools.contains(json.dumps(tool), autoescape=True) for tool in tools))
        )
    chosen = []
    if texts := wanted.values("text"):
        chosen.append(trials_holding(store, run, texts))
    if names := wanted.values("label"):
        chosen.append(_with_label(store, run, names))
    if paths := wanted.values("path"):
        chosen.append(_with_discrepancy_at(store, run, Patterns(paths)))
    ids = set.intersection(*chosen) if chosen else None
    if ids is not None and len(ids) <= _MOST_BOUND_IDS:
        conditions.append(trials.c.id.in_(ids))
    return conditions, ids


def _unknown_key(key: str, value: str) -> str:
    close = get_close_matches(key, KEYS, n=1)
    hint = f"did you mean {close[0]}:?" if close else f"the keys are {', '.join(KEYS)}."
    return f'{key}: is an unknown filter key; {hint} To search for the text, write "{key}:{value}"'


def _with_label(store: Store, run: RunRecord, names: list[str]) -> set[str]:
    labels, names = current_labels(label_history(store, run)), [name.lower() for name in names]
    given = {label.trial for label in labels if label.label in names or label.name.lower() in names}
    with store.reading() as connection:
        rows = connection.execute(select(trials.c.id, trials.c.labelled).where(trials.c.run_id == run.id))
        return given | {trial for trial, labelled in rows if ("any" if labelled else "none") in names}


def _with_discrepancy_at(store: Store, run: RunRecord, patterns: Patterns) -> set[str]:
    query = select(trials.c.id, trials.c.paths).where(trials.c.run_id == run.id, trials.c.paths.is_not(None))
    with store.reading() as connection:
        rows = connection.execute(query).all()
    lists = {listed for _, listed in rows}
    hits = {
        listed for listed in lists if any(patterns.covers(parse_path(path)) for path in json.loads(listed))
    }
    return {trial for trial, listed in rows if listed in hits}
