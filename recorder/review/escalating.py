"""Opens and changes escalations. Each change is stored first, and then announced to the webhook."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from recorder.errors import BadInput
from recorder.judging.causes import Cause
from recorder.records.escalations import EscalationEvent, EscalationState, EventName, Status
from recorder.records.labels import Label, Severity
from recorder.records.runs import RunRecord
from recorder.review import webhook
from recorder.review.escalations import Escalation, due_events, get_escalation
from recorder.store.database import Store
from recorder.store.escalations import (
    EscalationWriter,
    mark_delivered,
    stored_escalations,
    undelivered_events,
    writing_escalations,
)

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


def escalate(
    store: Store,
    run: RunRecord,
    trial_ids: Sequence[str],
    by: str,
    *,
    cause: Cause | None = None,
    discrepancy: str | None = None,
    step: int | None = None,
    title: str | None = None,
    owner: str | None = None,
    severity: Severity | None = None,
    note: str | None = None,
) -> Changed:
    """Opens an escalation or joins the one with this cause. With no `cause`, the first trial gives it."""
    title, owner = _line("title", title) or None, _line("owner", owner) or None
    event = EscalationEvent("joined", by, title, owner, severity, note or None, list(trial_ids))
    with writing_escalations(store) as writer:
        cause = cause or writer.cause_meant(trial_ids[0], discrepancy, step)
        number, events = _open_or_join(writer, run, cause, event, overrule=True)
    return _announced(store, number, events)


def escalate_labels(store: Store, run: RunRecord, labels: Sequence[Label]) -> list[Changed]:
    """For those of these new labels that say `escalate`."""
    if all(label.label != "escalate" for label in labels):
        return []
    with writing_escalations(store) as writer:
        done = [_open_or_join(writer, run, cause, event) for cause, event in writer.events_from(labels)]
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
        (each.id, event) for each in stored_escalations(store) for event in each.history if event.id in owed
    ]
    return len(events), _deliver(store, events)


def _open_or_join(
    writer: EscalationWriter, run: RunRecord, cause: Cause, event: EscalationEvent, *, overrule: bool = False
) -> tuple[int, list[EscalationEvent]]:
    """Joining only ever raises the severity, unless it is to `overrule` what stands."""
    found = writer.find_or_add(run.id, cause)
    if not found.history:
        events = [replace(event, event="opened")]
    else:
        status: Status | None = "open" if found.state.status == "dismissed" else None
        changes = _changes(
            found.state, event.by, status, event.owner, event.title, event.severity if overrule else None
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
    return Changed(get_escalation(store, number), any(e.event == "opened" for e in events), problems)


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
