"""Escalations and their histories. They belong to a suite's name, so deleting a run leaves them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from sqlalchemy import Connection, select

from recorder.judging.symptoms import Signature, symptom_of
from recorder.records.escalations import EscalationEvent, EscalationState, state_after
from recorder.records.labels import Label, current_labels
from recorder.state.codec import digest
from recorder.state.links import same_pattern
from recorder.store.database import Store
from recorder.store.packing import pack, unpack
from recorder.store.reviews import later_than
from recorder.store.tables import escalation_events, escalations, gradings, judgements, trials, undelivered
from recorder.store.totals import parse_symptoms
from recorder.store.transcripts import read_judgement

_ADVISORY_LOCK = 0x6573_6361
REPORTED = "reported"
"""The kind of an escalation about a trial in which the checks found nothing. Its pattern is the task."""
_WITHOUT_PATHS = ("check", "rule", REPORTED)


@dataclass(frozen=True)
class StoredEscalation:
    id: int
    """Its number in this store. A colleague's store may give it another."""
    suite: str
    cause: Signature
    history: Sequence[EscalationEvent] = ()
    """Its events, oldest first."""
    by_why: bool = False
    """Whether `cause` is the kind and tool of a diagnosis, and not those of a discrepancy."""

    @cached_property
    def state(self) -> EscalationState:
        return state_after(self.history)


class EscalationWriter:
    """Holds the lock on escalations until its transaction ends, so that two people cannot open one twice."""

    def __init__(self, connection: Connection) -> None:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
        self._connection = connection
        self.escalations = {each.id: each for each in _read(connection)}
        self._events = {event.id: each.id for each in self.escalations.values() for event in each.history}

    def find_or_add(self, run_id: str, cause: Signature, by_why: bool = False) -> StoredEscalation:
        """The escalation with this cause in the run's suite. A new one does not exist until it is opened."""
        return self._find_or_add(_suite_names(self._connection, run_id)[run_id], cause, by_why)

    def append(self, number: int, event: EscalationEvent, *, announce: bool = False) -> bool:
        """Adds an event, and returns whether it was new. `announce` notes that the webhook is owed it."""
        last = max((each.at for each in self.escalations[number].history), default="")
        new = self._insert(number, [replace(event, at=later_than(last, event.at))])
        if new and announce:
            self._connection.execute(undelivered.insert(), {"event": event.id})
        return bool(new)

    def tasks_of(self, trial_ids: Collection[str]) -> list[str]:
        query = select(trials.c.task).where(trials.c.id.in_(trial_ids)).distinct()
        return sorted(self._connection.scalars(query))

    def merge(self, copy: StoredEscalation) -> int:
        """Adds the events of another store's escalation, and returns how many were new."""
        known = next((self._events[event.id] for event in copy.history if event.id in self._events), None)
        number = known or self._find_or_add([copy.suite], copy.cause, copy.by_why).id
        return self._insert(number, copy.history)

    def events_from(self, labels: Iterable[Label]) -> Iterator[tuple[Signature, EscalationEvent]]:
        """One event for each decision, however many trials it labelled. Any store gives it the same id."""
        decisions = defaultdict(list)
        for label in current_labels(labels):
            if label.label == "escalate":
                cause = _symptom_meant(self._connection, label.trial, label.discrepancy, label.step)
                decisions[cause, label.reviewer, label.severity, label.note, label.at[:19]].append(label)
        for (cause, reviewer, severity, note, _), given in decisions.items():
            labelled = list(dict.fromkeys(label.trial for label in given))
            event = EscalationEvent("joined", reviewer, severity=severity, note=note, trials=labelled)
            yield cause, replace(event, at=given[0].at, id=digest(given[0].id.encode())[:12])

    def adopt(self, run_id: str, labels: Sequence[Label]) -> int:
        """Before escalations there was only the `escalate` label. Returns how many events were new."""
        added = 0
        for cause, event in self.events_from(labels):
            if event.id not in self._events:
                found = self.find_or_add(run_id, cause)
                added += self._insert(
                    found.id, [event if found.state.exists else replace(event, event="opened")]
                )
        return added

    def _find_or_add(self, suites: Sequence[str], cause: Signature, by_why: bool) -> StoredEscalation:
        """One that was undone is used again only for exactly its cause, and then keeps its number."""
        own = (each for each in self.escalations.values() if each.suite in suites)
        found = with_cause((each for each in own if each.state.exists or each.cause == cause), cause, by_why)
        if found:
            return max(found, key=lambda each: each.state.exists)
        added = StoredEscalation(max(self.escalations, default=0) + 1, suites[0], cause, by_why=by_why)
        row = {"id": added.id, "suite": added.suite, "cause": json.dumps(cause), "by_why": by_why}
        self._connection.execute(escalations.insert(), row)
        self.escalations[added.id] = added
        return added

    def _insert(self, number: int, events: Sequence[EscalationEvent]) -> int:
        new = {event.id: event for event in events if event.id not in self._events}
        if new:
            rows = [
                {"id": id, "escalation": number, "data": pack(each.to_json())} for id, each in new.items()
            ]
            self._connection.execute(escalation_events.insert(), rows)
            self._events |= dict.fromkeys(new, number)
            stored = self.escalations[number]
            self.escalations[number] = replace(stored, history=_in_order([*stored.history, *new.values()]))
        return len(new)


@contextmanager
def writing_escalations(store: Store) -> Iterator[EscalationWriter]:
    with store.writing() as connection:
        yield EscalationWriter(connection)


def stored_escalations(
    store: Store, run_id: str | None = None, *, with_undone: bool = False
) -> list[StoredEscalation]:
    """Every escalation, or those of one run's suite. `with_undone` adds those whose opening was undone."""
    with store.reading() as connection:
        found = [each for each in _read(connection) if with_undone or each.state.exists]
        suites = _suite_names(connection, run_id)[run_id] if run_id and found else None
    return [each for each in found if suites is None or each.suite in suites]


def with_cause(
    among: Iterable[StoredEscalation], cause: Signature, by_why: bool = False
) -> list[StoredEscalation]:
    """The escalations that match a cause. One that has exactly this cause comes first."""
    found = (each for each in among if each.by_why == by_why and same_symptom(each.cause, cause))
    return sorted(found, key=lambda each: each.cause != cause)


def symptom_meant(
    store: Store, trial: str, discrepancy: str | None = None, step: int | None = None
) -> Signature:
    with store.reading() as connection:
        return _symptom_meant(connection, trial, discrepancy, step)


def suite_names(store: Store) -> dict[str, list[str]]:
    """The suite names of each run id, the latest first. A regrade can give a run a second name."""
    with store.reading() as connection:
        return _suite_names(connection)


def undelivered_events(store: Store) -> set[str]:
    with store.reading() as connection:
        return set(connection.scalars(select(undelivered.c.event)))


def mark_delivered(store: Store, event_ids: Collection[str]) -> None:
    with store.writing() as connection:
        connection.execute(undelivered.delete().where(undelivered.c.event.in_(event_ids)))


def _read(connection: Connection) -> list[StoredEscalation]:
    histories = defaultdict(list)
    for number, data in connection.execute(select(escalation_events.c.escalation, escalation_events.c.data)):
        histories[number].append(EscalationEvent(**unpack(data)))
    return [
        StoredEscalation(
            row.id,
            row.suite,
            Signature(*json.loads(row.cause)),
            _in_order(histories[row.id]),
            bool(row.by_why),
        )
        for row in connection.execute(select(escalations).order_by(escalations.c.id))
    ]


def _suite_names(connection: Connection, run_id: str | None = None) -> dict[str, list[str]]:
    query = select(gradings.c.run_id, gradings.c.suite).order_by(gradings.c.number.desc())
    names = defaultdict(list)
    for run, suite in connection.execute(query.where(gradings.c.run_id == run_id) if run_id else query):
        names[run].append(suite)
    return names


def _in_order(events: Iterable[EscalationEvent]) -> list[EscalationEvent]:
    return sorted(events, key=lambda event: (event.at, event.id))


def same_symptom(one: Signature, other: Signature) -> bool:
    """Whether two symptoms are one, though their patterns may have been guessed differently."""
    if one == other:
        return True
    if (one.kind, one.tool) != (other.kind, other.tool) or one.kind in _WITHOUT_PATHS:
        return False
    if not (one.pattern and other.pattern and one.pattern[0] == other.pattern[0] == "/"):
        return False
    return same_pattern(one.pattern, other.pattern)


def _symptom_meant(
    connection: Connection, trial: str, discrepancy: str | None, step: int | None
) -> Signature:
    """The symptom of the discrepancy, else of the worst that the step made, else the trial's worst."""
    task, listed = connection.execute(
        select(trials.c.task, trials.c.causes).where(trials.c.id == trial)
    ).one()
    if discrepancy or step:
        # A regrade may have removed the discrepancy that a label names.
        numbers = select(judgements.c.grading).where(judgements.c.trial == trial)
        latest_first = sorted(connection.scalars(numbers), reverse=True)
        for number in latest_first if discrepancy else latest_first[:1]:
            judgement = read_judgement(connection, trial, number)
            for found in judgement.discrepancies if judgement else ():
                if found.id == discrepancy if discrepancy else found.step == step:
                    return symptom_of(found)
    return parse_symptoms(listed)[0] if listed else Signature(REPORTED, task)
