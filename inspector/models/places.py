"""A place in the inspector, as the argument of `view` or a link names it."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlencode

from inspector.models.timeline import Cursor, entries_of
from recorder.errors import BadInput
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.filtering import TrialFilter
from recorder.store.runs import find_run, list_runs
from recorder.store.trials import find_trial, load_trial, run_of

_SCREENS_OF_A_RUN = ("queue", "disputes", "escalations", "compare", "runs")
_SCREENS_OF_A_TRIAL = ("conversation", "calls")


class Place(NamedTuple):
    run: RunRecord
    trial: str | None = None
    step: int | None = None
    message: int | None = None
    discrepancy: str | None = None
    screen: str | None = None
    """The name of a screen that lies over the run's or the trial's own."""
    filter: str | None = None
    by: str | None = None
    """`path` where failures are not grouped by why, and `tag` where runs are not compared by task."""
    at: str | None = None
    """The trial that is selected in the grid or in the queue."""
    escalation: int | None = None
    runs: tuple[RunRecord, ...] = ()
    """The runs that stand side by side, each under the grading that is compared."""

    def link(self, address: str) -> str:
        runs = ",".join(f"{run.id}.{run.grading}" for run in self.runs)
        parts = self._asdict() | {"run": None if self.trial else self.run.name, "runs": runs}
        given = {name: value for name, value in parts.items() if value not in (None, "")}
        return f"{address}?{urlencode(given)}"

    def command(self, store: Store) -> str:
        """The `view` command that opens this place. It leaves out a store's URL, which may hold a
        password."""
        step = [] if self.step is None else ["--step", str(self.step)]
        file = ["--store", str(store.file.absolute())] if store.file else []
        return shlex.join(["trialscope", "view", self.trial or self.run.name, *step, *file])


def place_of_cursor(run: Place, cursor: Cursor) -> Place:
    """The place in a trial. It keeps the run's filter, which decides what the next trial is."""
    message, found = cursor.entry.message, cursor.discrepancy
    chosen = found.id if found and cursor.scope == "discrepancy" else None
    step = cursor.step if message is None else None
    return Place(run.run, cursor.reviewed.id, step, message, chosen, filter=run.filter)


def find_place(store: Store, target: str, step: int | None = None) -> Place:
    """The place that `view TARGET` opens: a run, or else a trial."""
    try:
        run = find_run(store, target)
    except BadInput as no_run:
        try:
            trial = find_trial(store, target)
        except BadInput as no_trial:
            like_a_trial = target.count("/") > 1 or set(target.lower()) <= set("0123456789abcdef")
            raise no_trial if like_a_trial else no_run from None
        return _checked(store, Place(run_of(store, trial), trial, step))
    if step is not None:
        raise BadInput(f"--step needs a trial, and {target!r} is a run")
    return Place(run)


def place_in_link(store: Store, query: Mapping[str, str]) -> Place:
    """Raises `BadInput` if the link names something that the store lacks."""
    trial = find_trial(store, query["trial"]) if query.get("trial") else None
    screen = query.get("screen")
    TrialFilter.parse(query.get("filter", ""))
    place = Place(
        run_of(store, trial) if trial else find_run(store, query["run"]),
        trial,
        screen=screen if screen in (_SCREENS_OF_A_TRIAL if trial else _SCREENS_OF_A_RUN) else None,
        filter=query.get("filter"),
        by=query.get("by"),
        at=query.get("at"),
        escalation=_number(query, "escalation"),
        runs=_runs_named(store, query.get("runs", "")),
    )
    if not trial:
        return place
    step, message = _number(query, "step"), _number(query, "message")
    return _checked(store, place._replace(step=step, message=message, discrepancy=query.get("discrepancy")))


def _number(query: Mapping[str, str], name: str) -> int | None:
    try:
        return int(query[name]) if query.get(name) else None
    except ValueError:
        raise BadInput(f"the link's {name} must be a whole number, not {query[name]!r}") from None


def _runs_named(store: Store, listed: str) -> tuple[RunRecord, ...]:
    known = {
        f"{run.id}.{grading}": replace(run, grading=grading)
        for run in (list_runs(store) if listed else ())
        for grading in range(1, run.grading + 1)
    }
    try:
        return tuple(known[name] for name in listed.split(",") if name)
    except KeyError as missing:
        raise BadInput(f"the link compares a run that this store does not hold: {missing}") from None


def _checked(store: Store, place: Place) -> Place:
    """Refuses a step or a message that the trial lacks. A regrade may have removed the discrepancy, so that
    is no error."""
    if place.trial and (place.step, place.message) != (None, None):
        trial = load_trial(store, place.trial)
        if place.step is not None and not 0 <= place.step <= len(trial.steps):
            raise BadInput(f"trial {place.trial} has no step {place.step}; it has {len(trial.steps)} steps")
        if place.message is not None and all(each.message != place.message for each in entries_of(trial)):
            raise BadInput(f"trial {place.trial} has no message {place.message}")
    return place
