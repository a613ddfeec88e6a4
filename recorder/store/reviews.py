"""Labels, rulings and corrected causes, and the standing of each trial that follows from them."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields, replace
from datetime import datetime, timedelta
from typing import TypeVar

from sqlalchemy import ColumnElement, Connection, Table, bindparam, select, union_all

from recorder.errors import BadInput
from recorder.records.labels import (
    Correction,
    Label,
    ReviewEntry,
    Ruling,
    current_labels,
    dispute_reasons,
    in_force,
    last_ruling,
)
from recorder.records.runs import RunRecord
from recorder.records.verdicts import Judgement
from recorder.store.database import Store
from recorder.store.runs import next_revision
from recorder.store.tables import corrections, labels, rulings, trials
from recorder.store.transcripts import read_judgement

Entry = TypeVar("Entry", Label, Ruling, Correction)
REVIEW_TABLES: dict[type[ReviewEntry], Table] = {Label: labels, Ruling: rulings, Correction: corrections}
_REVIEWED = select(trials.c.id).where(trials.c.labelled | trials.c.ruling.is_not(None))
_REVIEWED_AMONG = _REVIEWED.where(trials.c.id.in_(bindparam("ids", expanding=True)))
_REVIEWED_IN = _REVIEWED.where(
    trials.c.run_id == bindparam("run"), trials.c.revision == bindparam("revision")
)


def label_history(store: Store, run: RunRecord, trial: str | None = None) -> list[Label]:
    """Every label ever given in a run, or on one of its trials, oldest first."""
    with store.reading() as connection:
        return _read(connection, Label, labels.c.trial == trial if trial else labels.c.run_id == run.id)


def read_labels(connection: Connection, run_id: str) -> list[Label]:
    return _read(connection, Label, labels.c.run_id == run_id)


def labelled_by(store: Store, run: RunRecord, reviewer: str) -> set[str]:
    """The trials on which this reviewer has a current label."""
    with store.reading() as connection:
        own = _read(connection, Label, (labels.c.run_id == run.id) & (labels.c.reviewer == reviewer))
    return {label.trial for label in current_labels(own)}


def ruling_history(
    store: Store, run: RunRecord, trial: str | None = None, *, with_undone: bool = False
) -> list[Ruling]:
    """The rulings, oldest first. `with_undone` adds those taken back, and the entries that did so."""
    with store.reading() as connection:
        scope = rulings.c.trial == trial if trial else rulings.c.run_id == run.id
        history = _read(connection, Ruling, scope)
    return history if with_undone else in_force(history)


def correction_history(store: Store, run: RunRecord, trial: str | None = None) -> list[Correction]:
    """Every cause that a reviewer set or took back in a run, or on one of its trials, oldest first."""
    with store.reading() as connection:
        scope = corrections.c.trial == trial if trial else corrections.c.run_id == run.id
        return _read(connection, Correction, scope)


def add_reviews(store: Store, run_id: str, entries: Sequence[ReviewEntry]) -> None:
    """Adds entries, each dated after all that its trial has, whatever this machine's clock says."""
    with store.writing() as connection:
        revision = next_revision(connection, run_id)
        last: dict[str, str] = {}
        dated = []
        for entry in entries:
            if entry.trial not in last:
                last[entry.trial] = _last_review(connection, entry.trial)
            last[entry.trial] = later_than(last[entry.trial], entry.at)
            dated.append(replace(entry, at=last[entry.trial]))
        merge_reviews(store, connection, run_id, revision, dated)


def merge_reviews(
    store: Store, connection: Connection, run_id: str, revision: int, entries: Sequence[ReviewEntry]
) -> None:
    """Entries whose ids are already here are skipped, so merging a copy twice adds nothing."""
    for kind, table in REVIEW_TABLES.items():
        rows = [{**asdict(entry), "run_id": run_id} for entry in entries if isinstance(entry, kind)]
        store.insert_new(connection, table, rows)
    refresh_standing(connection, revision, {entry.trial for entry in entries})


def reviewed_among(connection: Connection, trial_ids: Sequence[str]) -> Sequence[str]:
    return connection.scalars(_REVIEWED_AMONG, {"ids": trial_ids}).all()


def reviewed_in(connection: Connection, run_id: str, revision: int) -> Sequence[str]:
    """The trials that one revision of a run has changed, and that have a label or a ruling."""
    return connection.scalars(_REVIEWED_IN, {"run": run_id, "revision": revision}).all()


def refresh_standing(connection: Connection, revision: int, trial_ids: Iterable[str]) -> None:
    for trial in trial_ids:
        row = connection.execute(
            select(trials.c.verdict, trials.c.source_verdict).where(trials.c.id == trial)
        ).first()
        if row is None:
            raise BadInput(f"there is no trial {trial!r} to label")
        given = _read(connection, Label, labels.c.trial == trial)
        ruled = _read(connection, Ruling, rulings.c.trial == trial)
        judgement = read_judgement(connection, trial) or Judgement(row.verdict)
        ruling = last_ruling(ruled)
        standing = {
            "ruling": ruling and ruling.verdict,
            "disputed": bool(dispute_reasons(judgement, row.source_verdict, given, ruled)),
            "labelled": bool(current_labels(given)),
            "revision": revision,
        }
        connection.execute(trials.update().where(trials.c.id == trial), standing)


def _last_review(connection: Connection, trial: str) -> str:
    """When the trial's latest entry was made. Empty if it has none."""
    times = union_all(*(select(table.c.at).where(table.c.trial == trial) for table in REVIEW_TABLES.values()))
    return max(connection.scalars(times), default="")


def _read(connection: Connection, kind: type[Entry], scope: ColumnElement[bool]) -> list[Entry]:
    table = REVIEW_TABLES[kind]
    query = (
        select(*(table.c[item.name] for item in fields(kind))).where(scope).order_by(table.c.at, table.c.id)
    )
    return [kind(*row) for row in connection.execute(query)]


def later_than(last: str, moment: str) -> str:
    """`moment`, unless a slow clock puts it before the last entry."""
    if moment > last:
        return moment
    return (datetime.fromisoformat(last) + timedelta(microseconds=1)).isoformat(timespec="microseconds")
