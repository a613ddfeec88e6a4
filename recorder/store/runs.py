"""Finding, creating and deleting runs."""

import time
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from difflib import get_close_matches
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, union

from recorder.errors import BadInput
from recorder.records.runs import RunRecord, TaskRecord, now
from recorder.store import tables
from recorder.store.database import Store
from recorder.store.liveness import is_alive, this_process
from recorder.store.tables import runs
from recorder.store.tasks import put_tasks

_LONGEST_NAME = 200
_NEXT_REVISION = (
    runs.update()
    .where(runs.c.id == bindparam("run_id"))
    .values(revision=runs.c.revision + 1)
    .returning(runs.c.revision)
)


def list_runs(store: Store) -> list[RunRecord]:
    """Every run, newest first."""
    with store.reading() as connection:
        return [_run(row) for row in connection.execute(select(runs).order_by(runs.c.added.desc()))]


def find_run(store: Store, name: str | None = None) -> RunRecord:
    """The run of this name, or the newest."""
    query = select(runs).order_by(runs.c.added.desc()).limit(1)
    with store.reading() as connection:
        if row := connection.execute(query if name is None else query.where(runs.c.name == name)).first():
            return _run(row)
        names = connection.scalars(select(runs.c.name)).all()
    if name is None:
        raise BadInput("holds no run yet; `trialscope demo`, `run` or `import` adds one", store.name)
    close = get_close_matches(name, names, n=1)
    hint = f"did you mean {close[0]!r}?" if close else "`trialscope runs` lists them"
    raise BadInput(f"holds no run called {name!r}; {hint}", store.name)


def read_run(connection: Connection, run_id: str) -> RunRecord:
    row = connection.execute(select(runs).where(runs.c.id == run_id)).first()
    if row is None:
        raise BadInput("the run has been deleted")
    return _run(row)


def get_run(store: Store, run_id: str) -> RunRecord:
    with store.reading() as connection:
        return read_run(connection, run_id)


def check_name(name: str) -> None:
    if not name.strip() or not name.isprintable() or len(name) > _LONGEST_NAME:
        raise BadInput(f"a run's name must be 1 to {_LONGEST_NAME} printable characters")


def insert_run(
    store: Store, connection: Connection, run: RunRecord, tasks: Sequence[TaskRecord], *, exact_name: bool
) -> RunRecord:
    """Unless the name must be exact, one that is taken gets a number. A live run belongs to this process."""
    check_name(run.name)
    if not store.file:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(1953655138)")  # two runs may want one name
    taken = set(connection.scalars(select(runs.c.name)))
    if exact_name and run.name in taken:
        raise BadInput(f"already holds a run called {run.name!r}; choose another --name", store.name)
    candidates = (run.name if number == 1 else f"{run.name}-{number}" for number in range(1, len(taken) + 2))
    run = replace(run, name=next(name for name in candidates if name not in taken))
    owner = {"owner": this_process(), "heartbeat": time.time()} if run.live else {}
    connection.execute(runs.insert(), {**asdict(run), "added": now(), **owner})
    grading = {"run_id": run.id, "number": run.grading, "at": run.created, "suite": run.suite}
    connection.execute(tables.gradings.insert(), grading)
    put_tasks(store, connection, run.id, run.grading, tasks)
    return run


def add_tasks(store: Store, connection: Connection, run: RunRecord, tasks: Sequence[TaskRecord]) -> None:
    """Adds tasks to a run that is being recorded."""
    put_tasks(store, connection, run.id, run.grading, tasks)
    connection.execute(runs.update().where(runs.c.id == run.id).values(tasks=runs.c.tasks + len(tasks)))


def next_revision(connection: Connection, run_id: str) -> int:
    """This holds the run's row until the commit, so a watcher's cursor cannot skip a late commit."""
    revision: int | None = connection.scalar(_NEXT_REVISION, {"run_id": run_id})
    if revision is None:
        raise BadInput("the run has been deleted")
    return revision


def delete_run(store: Store, run_id: str) -> None:
    """Deletes a run with its trials and labels, and gives the space back to the disk."""
    with store.writing() as connection:
        next_revision(connection, run_id)
        if (run := read_run(connection, run_id)).live:
            raise BadInput(f"the run {run.name!r} is still recording; cancel it first")
        own = select(tables.trials.c.id).where(tables.trials.c.run_id == run_id)
        for table in (tables.chunks, tables.transcripts, tables.recordings, tables.judgements):
            connection.execute(table.delete().where(table.c.trial.in_(own)))
        for table in tables.metadata.tables.values():
            if "run_id" in table.c:
                connection.execute(table.delete().where(table.c.run_id == run_id))
        connection.execute(runs.delete().where(runs.c.id == run_id))
        if not store.file:
            # Another run may be about to point at a blob that it has just found here.
            connection.exec_driver_sql("LOCK TABLE blobs IN ACCESS EXCLUSIVE MODE")
        columns = (tables.tasks.c[name] for name in ("system", "tools", "initial", "details"))
        used = union(*(select(column).where(column.is_not(None)) for column in columns))
        connection.execute(tables.blobs.delete().where(tables.blobs.c.digest.not_in(used)))
    with store.connected("written") as connection:
        if store.file:
            script = "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);"
            connection.connection.cursor().executescript(script)  # only a script frees every page
        else:
            vacuum = f"VACUUM (SKIP_LOCKED) {', '.join(tables.metadata.tables)}"
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(vacuum)


def _run(row: Row[Any]) -> RunRecord:
    values = {item.name: getattr(row, item.name) for item in fields(RunRecord)}
    if row.status == "running":
        alive = is_alive(row.owner, row.heartbeat)
        values["status"] = "interrupted" if not alive else "paused" if row.request == "pause" else "running"
    return RunRecord(**values)
