"""Follows a run as it is recorded or labelled, reading only what has changed."""

from dataclasses import dataclass, field

from sqlalchemy import Connection, func, select

from recorder.records.events import ALERT_KINDS, Noted, event_from_json
from recorder.records.runs import RunRecord, TrialSummary
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.packing import unpack
from recorder.store.runs import read_run
from recorder.store.tables import approvals, chunks, escalation_events, trials
from recorder.store.trials import read_summaries

_ESCALATION_EVENTS = select(func.count()).select_from(escalation_events)


@dataclass(frozen=True, slots=True)
class Activity:
    """What a running trial is doing."""

    trial: str
    position: int
    """A number that grows whenever the trial has new events."""
    step: int
    latest: str
    streamed: str
    alerts: tuple[Noted, ...]
    """Its notes so far of which a person is told at once."""


@dataclass(frozen=True, slots=True)
class HeldCall:
    trial: str
    step: int
    tool: str
    args: Json


@dataclass(frozen=True, slots=True)
class Update:
    run: RunRecord
    changed: list[TrialSummary]
    """All attempts, in no order. An attempt that has been replaced comes again, with `newest` false."""
    activity: dict[str, Activity] = field(default_factory=dict)
    held: list[HeldCall] = field(default_factory=list)
    escalation_events: int = 0
    """How many the store holds, so it grows whenever any escalation changes."""


class Watcher:
    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._run_id = store, run_id
        self._revision = -1
        self._running: set[str] = set()
        self._alerts: dict[tuple[str, int], list[Noted]] = {}
        """By trial and position, so that each chunk is unpacked once."""

    def poll(self) -> Update:
        """The first poll gives every trial."""
        with self._store.reading() as connection:
            run = read_run(connection, self._run_id)
            events = connection.scalar(_ESCALATION_EVENTS) or 0
            changed = []
            if run.revision != self._revision:
                changed = read_summaries(connection, run, trials.c.revision > self._revision)
                self._revision = run.revision
            self._running -= {trial.id for trial in changed}
            if not run.live:
                if self._running:  # the run died, and so nothing wrote that these were interrupted
                    changed += read_summaries(connection, run, trials.c.id.in_(self._running))
                    self._running = set()
                return Update(run, changed, escalation_events=events)
            self._running |= {trial.id for trial in changed if trial.verdict == "running"}
            waiting = select(approvals).where(approvals.c.run_id == run.id, approvals.c.approved.is_(None))
            held = [
                HeldCall(row.trial, row.step, row.tool, unpack(row.args))
                for row in connection.execute(waiting)
            ]
            return Update(run, changed, self._activity(connection), held, events)

    def _activity(self, connection: Connection) -> dict[str, Activity]:
        if not self._running:
            return {}
        raised = select(chunks.c.trial, chunks.c.position).where(
            chunks.c.trial.in_(self._running), chunks.c.alert.is_not(None)
        )
        self._alerts = {
            (trial, position): self._alerts.get((trial, position)) or _alerts_in(connection, trial, position)
            for trial, position in connection.execute(raised.order_by(chunks.c.position)).all()
        }
        alerts: dict[str, tuple[Noted, ...]] = {}
        for (trial, _), notes in self._alerts.items():
            alerts[trial] = (*alerts.get(trial, ()), *notes)
        others = chunks.alias()
        last = select(func.max(others.c.position)).where(others.c.trial == trials.c.id).scalar_subquery()
        query = (
            select(trials.c.id, chunks.c.position, chunks.c.step, chunks.c.activity, trials.c.live_text)
            .join_from(trials, chunks, (chunks.c.trial == trials.c.id) & (chunks.c.position == last))
            .where(trials.c.id.in_(self._running))
        )
        return {
            trial: Activity(trial, position, step, latest or "", streamed or "", alerts.get(trial, ()))
            for trial, position, step, latest, streamed in connection.execute(query)
        }


def _alerts_in(connection: Connection, trial: str, position: int) -> list[Noted]:
    data = connection.scalar(
        select(chunks.c.data).where(chunks.c.trial == trial, chunks.c.position == position)
    )
    events = map(event_from_json, unpack(data)["events"] if data else ())  # the trial may have just ended
    return [event for event in events if isinstance(event, Noted) and event.kind in ALERT_KINDS]
