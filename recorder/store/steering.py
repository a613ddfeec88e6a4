"""How a viewer and a recording run talk: through the store, so they may be on different machines."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from sqlalchemy import Connection, Update, select

from recorder.errors import BadInput, LeaseLost
from recorder.records.runs import RunRecord, RunStatus
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.liveness import is_alive, this_process
from recorder.store.packing import pack
from recorder.store.runs import next_revision, read_run
from recorder.store.tables import approvals, runs

Request: TypeAlias = Literal["pause", "cancel"] | None


@dataclass(frozen=True, slots=True)
class Orders:
    """What viewers want of a run just now."""

    request: Request
    breakpoints: Sequence[str]
    decisions: dict[tuple[str, int], tuple[bool, str]]
    """By trial and step: whether the call may be sent, and who said so."""
    owner: str | None
    """The process that records the run, while it lives."""
    reasons: dict[tuple[str, int], str] = field(default_factory=dict)
    """The reviewer's reason, for each decision that came with one."""


def request(store: Store, run: RunRecord, wanted: Request) -> None:
    """Asks a run to pause or to cancel, or with None to go on. A cancel cannot be taken back."""
    not_cancelled = runs.c.request.is_distinct_from("cancel")
    with store.writing() as connection:
        if not read_run(connection, run.id).live:
            raise BadInput(f"the run {run.name!r} is not recording")
        connection.execute(runs.update().where(runs.c.id == run.id, not_cancelled), {"request": wanted})


def set_breakpoints(store: Store, run: RunRecord, tools: Sequence[str]) -> None:
    with store.writing() as connection:
        connection.execute(runs.update().where(runs.c.id == run.id), {"breakpoints": list(tools)})


def decide(store: Store, trial: str, step: int, approved: bool, reviewer: str, reason: str = "") -> bool:
    """Answer a held call. False if someone else already has."""
    held = (approvals.c.trial == trial, approvals.c.step == step, approvals.c.approved.is_(None))
    with store.writing() as connection:
        answer = {"approved": approved, "reviewer": reviewer, "reason": reason}
        return bool(connection.execute(approvals.update().where(*held), answer).rowcount)


def hold_call(store: Store, run_id: str, trial: str, step: int, tool: str, args: Json) -> None:
    with store.writing() as connection:
        row = {"trial": trial, "step": step, "run_id": run_id, "tool": tool, "args": pack(args)}
        connection.execute(approvals.insert(), row)


def read_orders(store: Store, run_id: str, with_decisions: bool) -> Orders:
    with store.reading() as connection:
        wanted = select(runs.c.request, runs.c.breakpoints, runs.c.owner, runs.c.heartbeat)
        row = connection.execute(wanted.where(runs.c.id == run_id)).first()
        answered = select(approvals).where(approvals.c.run_id == run_id, approvals.c.approved.is_not(None))
        rows = connection.execute(answered).all() if with_decisions else []
    if row is None:
        return Orders("cancel", (), {}, None)
    decisions = {(each.trial, each.step): (each.approved, each.reviewer) for each in rows}
    owner = row.owner if is_alive(row.owner, row.heartbeat) else None
    reasons = {(each.trial, each.step): each.reason for each in rows if each.reason}
    return Orders(row.request, row.breakpoints, decisions, owner, reasons)


def beat(store: Store, run_id: str) -> None:
    with store.writing() as connection:
        connection.execute(_own(run_id), {"heartbeat": time.time()})


def take_over(store: Store, run_id: str) -> RunRecord:
    """Make this process the one that records a run. Refused while another still does."""
    with store.writing() as connection:
        next_revision(connection, run_id)
        if (run := read_run(connection, run_id)).live:
            raise BadInput(f"the run {run.name!r} is still recording in another process")
        ours = {"status": "running", "request": None, "owner": this_process(), "heartbeat": time.time()}
        connection.execute(runs.update().where(runs.c.id == run_id), ours)
        connection.execute(approvals.delete().where(approvals.c.run_id == run_id))
        return read_run(connection, run_id)


def as_owner(store: Store, run_id: str) -> Store:
    """The store, where each write raises `LeaseLost` once another process has taken the run over.

    That takes a heartbeat that was missed, as when a laptop sleeps. On one machine it cannot happen.
    """
    ours = select(runs.c.id).where(runs.c.id == run_id, runs.c.owner == this_process()).with_for_update()

    def check(connection: Connection) -> None:
        if connection.scalar(ours) is None:
            raise LeaseLost

    return store if store.file else store.guarded(check)


def let_go(store: Store, run_id: str, status: RunStatus) -> None:
    with store.writing() as connection:
        connection.execute(
            _own(run_id), {"status": status, "request": None, "owner": None, "heartbeat": None}
        )
        next_revision(connection, run_id)


def _own(run_id: str) -> Update:
    return runs.update().where(runs.c.id == run_id, runs.c.owner == this_process())
