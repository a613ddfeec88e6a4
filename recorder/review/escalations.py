"""Escalations as people read them: with the failures that belong to each, in every run of its suite."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from recorder.errors import BadInput
from recorder.judging.causes import Cause
from recorder.records.escalations import RECORDER, EscalationEvent, EventName, Status
from recorder.records.labels import Severity
from recorder.records.runs import RunRecord
from recorder.records.verdicts import MEANINGS
from recorder.state.codec import Json, digest
from recorder.store.database import Store
from recorder.store.escalations import REPORTED, StoredEscalation, same_cause, stored_escalations, suite_names
from recorder.store.runs import list_runs
from recorder.store.totals import failed_trials, runs_of_trials, scored_counts


class Rate(NamedTuple):
    """How often one run shows the problem."""

    run: RunRecord
    trials: list[str]
    scored: int

    @property
    def share(self) -> float | None:
        return len(self.trials) / self.scored if self.scored else None


@dataclass(frozen=True, slots=True)
class Escalation:
    id: int
    suite: str
    cause: Cause
    title: str
    status: Status
    owner: str | None
    severity: Severity | None
    history: Sequence[EscalationEvent]
    rates: Sequence[Rate]
    """For every run of its suite, oldest first."""

    @property
    def trials(self) -> list[str]:
        return [trial for rate in self.rates for trial in rate.trials]

    @property
    def runs(self) -> list[str]:
        return [rate.run.name for rate in self.rates if rate.trials]

    def to_json(self, *, with_history: bool = False) -> dict[str, Json]:
        listed = ("id", "title", "status", "owner", "severity", "trials", "runs", "suite")
        rates = [{"run": r.run.name, "trials": len(r.trials), "scored": r.scored} for r in self.rates]
        history = {"history": [event.to_json() for event in self.history]} if with_history else {}
        return {
            **{name: getattr(self, name) for name in listed},
            **self.cause._asdict(),
            "rates": rates,
        } | history


def cause_in_words(cause: Cause) -> str:
    if cause.kind == REPORTED:
        return f"A problem that the checks do not see, in task {cause.pattern}"
    meaning = MEANINGS[cause.kind]
    words = f"{cause.pattern}: {meaning}" if cause.pattern else meaning.capitalize()
    return f"{words} ({cause.tool})" if cause.tool else words


def list_escalations(store: Store) -> list[Escalation]:
    return _with_failures(store, stored_escalations(store))


def escalations_of_suite(store: Store, run: RunRecord) -> list[Escalation]:
    return _with_failures(store, stored_escalations(store, run.id))


def escalations_in(store: Store, run: RunRecord) -> list[Escalation]:
    """Those that have a trial in this run."""
    return [each for each in escalations_of_suite(store, run) if run.name in each.runs]


def get_escalation(store: Store, number: int) -> Escalation:
    return _with_failures(store, [find_escalation(store, number)])[0]


def find_escalation(store: Store, number: int) -> StoredEscalation:
    for stored in stored_escalations(store):
        if stored.id == number:
            return stored
    raise BadInput(f"holds no escalation {number}; `trialscope escalations` lists them", store.name)


def began_after_fix(stored: StoredEscalation, run: RunRecord) -> bool:
    """A fork that keeps steps began with the trial that it was forked from, and so shows nothing new."""
    fixed = stored.state.fixed_at
    return fixed is not None and run.created > fixed and not run.settings.get("fork_step")


def regressed_in(store: Store, run: RunRecord) -> dict[int, list[str]]:
    """The escalations that were fixed before this run began, and the trials in which it shows them again."""
    fixed = [each for each in stored_escalations(store, run.id) if began_after_fix(each, run)]
    return {number: trials for number, trials in _members(store, fixed, run).items() if trials}


def due_events(store: Store) -> dict[int, EscalationEvent]:
    """The changes of status that follow from the runs, and are in no history yet."""
    fixed = [each for each in stored_escalations(store) if each.state.fixed_at]
    rates = _rates(store, fixed)
    return {each.id: event for each in fixed if (event := _due_event(each, rates[each.id]))}


def _with_failures(store: Store, stored: Sequence[StoredEscalation]) -> list[Escalation]:
    found, rates = [], _rates(store, stored)
    for each in stored:
        if event := _due_event(each, rates[each.id]):  # so that the status is true while a run records
            each = replace(each, history=[*each.history, event])
        state = each.state
        about = state.title or cause_in_words(each.cause), state.status, state.owner, state.severity
        found.append(Escalation(each.id, each.suite, each.cause, *about, each.history, rates[each.id]))
    return found


def _rates(store: Store, stored: Sequence[StoredEscalation]) -> dict[int, list[Rate]]:
    if not stored:
        return {}
    rates: dict[int, list[Rate]] = {each.id: [] for each in stored}
    runs = sorted(list_runs(store), key=lambda run: run.created)
    suites, scored = suite_names(store), scored_counts(store)
    for run in runs:
        own = [each for each in stored if each.suite in suites[run.id]]
        for number, trials in _members(store, own, run).items():
            rates[number].append(Rate(run, trials, max(scored.get(run.id, 0), len(trials))))
    return rates


def _members(store: Store, stored: Sequence[StoredEscalation], run: RunRecord) -> dict[int, list[str]]:
    by_cause = defaultdict(list)
    for trial in failed_trials(store, run) if stored else ():
        if trial.ruling != "pass":
            for cause in trial.causes:
                by_cause[cause].append(trial.id)

    def showing(each: StoredEscalation) -> Iterable[str]:
        if each.cause.kind == REPORTED:  # no check finds it, so only a person can add a trial
            homes = runs_of_trials(store, each.state.escalated)
            return sorted(trial for trial, home in homes.items() if home == run.id)
        return dict.fromkeys(
            t for cause, ids in by_cause.items() if same_cause(cause, each.cause) for t in ids
        )

    return {each.id: [t for t in showing(each) if t not in each.state.taken_out] for each in stored}


def _due_event(stored: StoredEscalation, rates: Sequence[Rate]) -> EscalationEvent | None:
    """A regression stays when its run is deleted. It is cleared when its trials stop belonging."""
    status, cause = stored.state.status, stored.state.status_event
    if cause is None:
        return None

    def event(name: EventName, run: RunRecord) -> EscalationEvent:
        # Whoever notices it gives it the same id, so it is stored and announced once.
        identity = digest(f"{cause.id} {name} {run.id}".encode())[:12]
        return EscalationEvent(name, RECORDER, run=run.id, run_name=run.name, id=identity)

    shown = [rate.run for rate in rates if rate.trials and began_after_fix(stored, rate.run)]
    if status == "fixed" and shown:
        return event("regressed", shown[0])
    if status == "regressed" and not shown:
        return next((event("cleared", rate.run) for rate in rates if rate.run.id == cause.run), None)
    return None
