"""Escalations as people read them: with the failures that belong to each, in every run of its suite."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from recorder.diagnosis.evidence import KIND_IN_WORDS
from recorder.errors import BadInput
from recorder.judging.symptoms import Signature
from recorder.records.escalations import RECORDER, EscalationEvent, EventName, Status
from recorder.records.labels import Severity
from recorder.records.runs import RunRecord
from recorder.records.verdicts import MEANINGS
from recorder.review.causes import causes_in
from recorder.state.codec import Json, digest
from recorder.store.database import Store
from recorder.store.escalations import (
    REPORTED,
    StoredEscalation,
    same_symptom,
    stored_escalations,
    suite_names,
)
from recorder.store.runs import list_runs
from recorder.store.totals import failed_trials, runs_of_trials, scored_counts


class Rate(NamedTuple):
    """How often one run shows the problem."""

    run: RunRecord
    trials: list[str]
    scored: int
    """0 if the run scored no task that is known to show the problem, and so says nothing about it."""

    @property
    def share(self) -> float | None:
        return len(self.trials) / self.scored if self.scored else None


@dataclass(frozen=True, slots=True)
class Escalation:
    id: int
    suite: str
    cause: Signature
    title: str
    status: Status
    owner: str | None
    severity: Severity | None
    history: Sequence[EscalationEvent]
    rates: Sequence[Rate]
    """Its rate in every run of its suite, oldest first."""
    by_why: bool = False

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
            "by": "why" if self.by_why else "path",
            **self.cause._asdict(),
            "rates": rates,
        } | history


def cause_in_words(cause: Signature, by_why: bool = False) -> str:
    """The title of a group or an escalation that nobody has named."""
    if by_why:  # The tool leads, since a list cuts off the end and the same words go with many tools.
        return ": ".join(filter(None, [cause.tool, KIND_IN_WORDS.get(cause.kind, cause.kind)]))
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


def with_failures(store: Store, stored: StoredEscalation) -> Escalation:
    """An escalation with its trials and rates. It need not be in the store."""
    return _with_failures(store, [stored])[0]


def get_escalation(store: Store, number: int) -> Escalation:
    return with_failures(store, find_escalation(store, number))


def find_escalation(store: Store, number: int) -> StoredEscalation:
    for stored in stored_escalations(store):
        if stored.id == number:
            return stored
    raise BadInput(f"holds no escalation {number}; `trialscope escalations` lists them", store.name)


def began_after_fix(stored: StoredEscalation, run: RunRecord) -> bool:
    """A fork that keeps steps began with the trial that it was forked from, and so shows nothing new.

    Neither does a replay, whose replies are as old as its recording.
    """
    fixed = stored.state.fixed_at
    return fixed is not None and run.created > fixed and not (run.settings.get("fork_step") or run.replay_of)


def regressed_in(store: Store, run: RunRecord) -> dict[int, list[str]]:
    """The escalations that were fixed before this run began, and the trials in which it shows them again."""
    fixed = [each for each in stored_escalations(store, run.id) if began_after_fix(each, run)]
    return {number: trials for number, trials in members_in(store, run, fixed).items() if trials}


def members_in(store: Store, run: RunRecord, stored: Sequence[StoredEscalation]) -> dict[int, list[str]]:
    """The ids of the run's trials that belong to each escalation."""
    return {number: list(trials) for number, trials in _members(store, run, stored).items()}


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
        about = (
            state.title or cause_in_words(each.cause, each.by_why),
            state.status,
            state.owner,
            state.severity,
        )
        found.append(
            Escalation(each.id, each.suite, each.cause, *about, each.history, rates[each.id], each.by_why)
        )
    return found


def _rates(store: Store, stored: Sequence[StoredEscalation]) -> dict[int, list[Rate]]:
    if not stored:
        return {}
    suites, shown = suite_names(store), []
    tasks = {each.id: set(each.state.tasks) for each in stored}
    for run in sorted(list_runs(store), key=lambda run: run.created):
        if not run.replay_of and (own := [each for each in stored if each.suite in suites[run.id]]):
            shown.append((run, members := _members(store, run, own)))
            for number, trials in members.items():
                tasks[number].update(trials.values())
    rates: dict[int, list[Rate]] = {each.id: [] for each in stored}
    for run, members in shown:
        scored = scored_counts(store, run)
        for number, trials in members.items():
            # Under `watch` each conversation is a task of its own, and any of them may show the problem.
            could_show = run.watching or not tasks[number].isdisjoint(scored)
            total = sum(scored.values()) if could_show else 0
            rates[number].append(Rate(run, list(trials), max(total, len(trials))))
    return rates


def _members(store: Store, run: RunRecord, stored: Sequence[StoredEscalation]) -> dict[int, dict[str, str]]:
    """For each escalation, the run's trials that belong to it, each with its task."""
    failed = [trial for trial in failed_trials(store, run) if trial.ruling != "pass"] if stored else []
    whys = causes_in(store, run) if failed and any(each.by_why for each in stored) else {}
    by_symptom, by_cause = defaultdict(list), defaultdict(list)
    for trial in failed:
        for symptom in trial.causes:
            by_symptom[symptom].append(trial)
        if trial.id in whys:
            by_cause[whys[trial.id].cause].append(trial)

    def showing(each: StoredEscalation) -> Iterable[tuple[str, str]]:
        if each.by_why:
            return ((trial.id, trial.task) for trial in by_cause[each.cause])
        if each.cause.kind == REPORTED:  # No check finds it, so only a person can add a trial.
            homes = runs_of_trials(store, each.state.escalated)
            return sorted(
                (trial, each.cause.pattern or "") for trial, home in homes.items() if home == run.id
            )
        alike = (trials for symptom, trials in by_symptom.items() if same_symptom(symptom, each.cause))
        return ((trial.id, trial.task) for trials in alike for trial in trials)

    return {
        each.id: {trial: task for trial, task in showing(each) if trial not in each.state.taken_out}
        for each in stored
    }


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
