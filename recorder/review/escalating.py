"""Opens and changes escalations. Each change is stored first, and then announced to the webhook."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from recorder.errors import BadInput
from recorder.judging.symptoms import Signature
from recorder.records.escalations import RECORDER, EscalationEvent, EscalationState, EventName, Status
from recorder.records.labels import Label, Severity, in_force
from recorder.records.runs import RunRecord
from recorder.review import webhook
from recorder.review.causes import causes_in
from recorder.review.escalations import Escalation, due_events, get_escalation, with_failures
from recorder.store.database import Store
from recorder.store.escalations import (
    EscalationWriter,
    StoredEscalation,
    mark_delivered,
    stored_escalations,
    suite_names,
    symptom_meant,
    undelivered_events,
    with_cause,
    writing_escalations,
)
from recorder.text import counted

_STATUS_EVENTS: dict[Status, EventName] = {
    "open": "reopened",
    "fixed": "fixed",
    "dismissed": "dismissed",
    "regressed": "regressed",
}
_LONGEST_LINE = 500


class Changed(NamedTuple):
    escalation: Escalation
    opened: bool
    problems: list[str]
    """A sentence for each event that the webhook did not take."""
    events: Sequence[EscalationEvent] = ()
    """What was added to its history, which `take_back` undoes."""


class Problem(NamedTuple):
    """What an escalation is about: a cause if `by_why`, and otherwise a symptom."""

    cause: Signature
    by_why: bool = False


class EscalationPreview(NamedTuple):
    """What escalating a problem would do."""

    joins: Escalation | None
    """The escalation that it has already, if any."""
    title: str
    """That escalation's title, or else one to propose."""
    here: int
    elsewhere: int
    """How many trials it would hold in this run, and in the suite's other runs."""

    @property
    def in_words(self) -> str:
        size = f"{counted(self.here, 'trial')} of this run"
        size += f" and {self.elsewhere:,} of other runs" if self.elsewhere else ""
        if self.joins is None:
            return f"This opens an escalation, which takes in {size}."
        again = ", and opens it again" if self.joins.status == "dismissed" else ""
        return f"This joins escalation {self.joins.id}, “{self.title}”{again}. It holds {size}."


def problem_of(
    store: Store,
    run: RunRecord,
    trial: str,
    by_why: bool = False,
    discrepancy: str | None = None,
    step: int | None = None,
) -> Problem:
    """A trial's cause, or its symptom. One that did not fail has no cause, and gives its symptom."""
    if by_why and (blame := causes_in(store, run).get(trial)):
        return Problem(blame.cause, by_why=True)
    return Problem(symptom_meant(store, trial, discrepancy, step))


def preview_escalation(
    store: Store, run: RunRecord, problem: Problem, trial_ids: Sequence[str]
) -> EscalationPreview:
    """Counts by the rule that the escalation itself will follow, and stores nothing."""
    found = with_cause(stored_escalations(store, run.id), *problem)
    stored = (
        found[0]
        if found
        else StoredEscalation(0, suite_names(store)[run.id][0], problem.cause, (), problem.by_why)
    )
    joined = EscalationEvent("joined", RECORDER, trials=trial_ids)
    after = with_failures(store, replace(stored, history=[*stored.history, joined]))
    here = sum(len(rate.trials) for rate in after.rates if rate.run.id == run.id)
    joins = with_failures(store, stored) if found else None
    return EscalationPreview(joins, after.title, here, len(after.trials) - here)


def escalate(
    store: Store,
    run: RunRecord,
    trial_ids: Sequence[str],
    by: str,
    *,
    problem: Problem | None = None,
    title: str | None = None,
    owner: str | None = None,
    severity: Severity | None = None,
    note: str | None = None,
) -> Changed:
    """Opens an escalation, or joins the problem's own, whose title then stays.

    With no `problem`, it is the worst symptom of the first trial.
    """
    title, owner = _line("title", title) or None, _line("owner", owner) or None
    event = EscalationEvent("joined", by, title, owner, severity, note or None, list(trial_ids))
    problem = problem or problem_of(store, run, trial_ids[0])
    with writing_escalations(store) as writer:
        number, events = _open_or_join(writer, run, problem, event, overrule=True)
    return _announced(store, number, events)


def escalate_labels(store: Store, run: RunRecord, labels: Sequence[Label]) -> list[Changed]:
    """Opens or joins an escalation by path for each of these new labels that says `escalate`."""
    if all(label.label != "escalate" for label in labels):
        return []
    with writing_escalations(store) as writer:
        done = [
            _open_or_join(writer, run, Problem(cause), event) for cause, event in writer.events_from(labels)
        ]
    return [_announced(store, number, events) for number, events in done]


def change_escalation(
    store: Store,
    number: int,
    by: str,
    *,
    status: Status | None = None,
    owner: str | None = None,
    title: str | None = None,
    severity: Severity | None = None,
    note: str | None = None,
    take_out: Sequence[str] = (),
) -> Changed:
    """What is None stays as it is. An empty `owner` leaves it without one."""
    title, owner = _line("title", title), _line("owner", owner)
    if title == "":
        raise BadInput("a title cannot be empty")
    members = get_escalation(store, number).trials
    for trial in set(take_out).difference(members):
        raise BadInput(f"trial {trial} does not belong to escalation {number}")
    problems = note_regressions(store)  # or a second fix would hide the regression before it
    with writing_escalations(store) as writer:
        events = list(_changes(writer.escalations[number].state, by, status, owner, title, severity))
        if take_out:
            events.append(EscalationEvent("taken_out", by, trials=list(take_out)))
        if note:
            events[:1] = [replace(events[0] if events else EscalationEvent("noted", by), note=note)]
        _append(writer, number, events)
    changed = _announced(store, number, events)
    return changed._replace(problems=problems + changed.problems)


def take_back(store: Store, changes: Sequence[Changed], by: str) -> list[str]:
    """Undoes changes as if they had never been made. An escalation that they opened is gone again."""
    with writing_escalations(store) as writer:
        for changed in changes:
            for event in reversed(changed.events):
                undone = EscalationEvent("undone", by, note=event.in_words, undoes=event.id)
                writer.append(changed.escalation.id, undone)
    return note_regressions(store)


def note_regressions(store: Store) -> list[str]:
    """Adds to the histories what now follows from the runs. Call it once failures have come or gone."""
    if not (due := due_events(store)):
        return []
    with writing_escalations(store) as writer:
        new = {number: event for number, event in due.items() if _append(writer, number, [event])}
    return _deliver(store, list(new.items()))


def resend(store: Store) -> tuple[int, list[str]]:
    """Sends the events that the webhook is still owed. Returns how many there were, and the failures."""
    if not webhook.is_set():
        raise BadInput(f"set {webhook.VARIABLE} to the URL that should get the events")
    owed = undelivered_events(store)
    events = [
        (each.id, event)
        for each in stored_escalations(store)
        for event in in_force(each.history)
        if event.id in owed
    ]
    return len(events), _deliver(store, events)


def _open_or_join(
    writer: EscalationWriter,
    run: RunRecord,
    problem: Problem,
    event: EscalationEvent,
    *,
    overrule: bool = False,
) -> tuple[int, list[EscalationEvent]]:
    """Joining only ever raises the severity, unless it is to `overrule` what stands."""
    found = writer.find_or_add(run.id, *problem)
    event = replace(event, tasks=writer.tasks_of(event.trials))
    if not found.state.exists:
        events = [replace(event, event="opened")]
    else:
        status: Status | None = "open" if found.state.status == "dismissed" else None
        changes = _changes(
            found.state, event.by, status, event.owner, None, event.severity if overrule else None
        )
        events = [replace(event, title=None, owner=None), *changes]
    _append(writer, found.id, events)
    return found.id, events


def _changes(
    state: EscalationState,
    by: str,
    status: Status | None,
    owner: str | None,
    title: str | None,
    severity: Severity | None,
) -> Iterator[EscalationEvent]:
    if status == "fixed" or (status and status != state.status):  # a second fix moves the time
        yield EscalationEvent(_STATUS_EVENTS[status], by)
    if owner is not None and owner != (state.owner or ""):
        yield EscalationEvent("assigned", by, owner=owner or None)
    title, severity = (
        None if title == state.title else title,
        None if severity == state.severity else severity,
    )
    if title or severity:
        yield EscalationEvent("edited", by, title=title, severity=severity)


def _append(writer: EscalationWriter, number: int, events: Sequence[EscalationEvent]) -> int:
    return sum(writer.append(number, event, announce=webhook.wants(event)) for event in events)


def _announced(store: Store, number: int, events: Sequence[EscalationEvent]) -> Changed:
    problems = _deliver(store, [(number, event) for event in events]) + note_regressions(store)
    return Changed(get_escalation(store, number), any(e.event == "opened" for e in events), problems, events)


def _deliver(store: Store, events: Sequence[tuple[int, EscalationEvent]]) -> list[str]:
    """A POST that failed may still have arrived, so it is sent again only when a person asks."""
    problems = []
    for number, event in events:
        if webhook.wants(event):
            escalation = get_escalation(store, number)
            stored = next(each for each in escalation.history if each.id == event.id)  # with secrets masked
            if failure := webhook.post(escalation, stored):
                problems.append(
                    f"The webhook was not told that escalation {number} was {event.event}: {failure}. "
                    "The change is stored, and `trialscope escalations --resend` sends it again."
                )
            else:
                mark_delivered(store, [event.id])
    return problems


def _line(name: str, text: str | None) -> str | None:
    if text and len(text) > _LONGEST_LINE:
        raise BadInput(f"the {name} is longer than the limit of {_LONGEST_LINE} characters")
    return text and text.strip()
