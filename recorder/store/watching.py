"""Follows a run as it is recorded or labelled, reading only what has changed."""

from dataclasses import dataclass, field

from sqlalchemy import Connection, func, select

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
    alerts: tuple[str, ...]
    """Its forbidden changes so far."""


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
        alerts: dict[str, tuple[str, ...]] = {}
        raised = select(chunks.c.trial, chunks.c.alert).where(
            chunks.c.trial.in_(self._running), chunks.c.alert.is_not(None)
        )
        for trial, alert in connection.execute(raised.order_by(chunks.c.position)):
            alerts[trial] = (*alerts.get(trial, ()), alert)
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
