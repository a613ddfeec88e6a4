"""The tasks of a run under each grading: all that is needed to read and judge it without its suite."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import ColumnElement, Connection, func, select

from providers.protocol import ToolSpec
from recorder.records.checks import CallRule, Checks
from recorder.records.runs import RunRecord, TaskRecord
from recorder.state.codec import Json
from recorder.state.tables import from_stored_form, stored_form
from recorder.store.database import Store
from recorder.store.tables import blobs, tasks


def task_ids(store: Store, run: RunRecord) -> list[str]:
    """The ids of the run's tasks, in the suite's order."""
    query = select(tasks.c.id).where(_of(run.id, run.grading)).order_by(tasks.c.position)
    with store.reading() as connection:
        return list(connection.scalars(query))


def task_tags(store: Store, run: RunRecord) -> dict[str, list[str]]:
    """The ids of the tasks that have each tag, in the suite's order."""
    query = select(tasks.c.id, tasks.c.tags).where(_of(run.id, run.grading), tasks.c.tags.is_not(None))
    tagged: dict[str, list[str]] = {}
    with store.reading() as connection:
        for task, listed in connection.execute(query.order_by(tasks.c.position)):
            for tag in dict.fromkeys(json.loads(listed)):
                tagged.setdefault(tag, []).append(task)
    return tagged


def get_task(store: Store, run: RunRecord, task: str, grading: int | None = None) -> TaskRecord:
    with store.reading() as connection:
        return read_task(store, connection, run.id, grading or run.grading, task)


def known_tools(store: Store, run: RunRecord) -> list[str]:
    """A task's tools are stored once it is ready to run, so early in a run some may be missing."""
    query = select(tasks.c.tools).where(_of(run.id, run.grading)).distinct()
    with store.reading() as connection:
        keys = connection.scalars(query).all()
        return sorted({tool["name"] for key in keys for tool in store.blobs.get(connection, key)})


def rules_by_task(store: Store, run: RunRecord) -> dict[str, list[CallRule]]:
    """The rules about calls of each task that has any. It reads no state."""
    query = select(tasks.c.id, tasks.c.details).where(_of(run.id, run.grading))
    with store.reading() as connection:
        checks = (
            (task, store.blobs.get(connection, key)["checks"])
            for task, key in connection.execute(query).all()
        )
        return {
            task: [CallRule(**rule) for rule in each["rules"]]
            for task, each in checks
            if each and each.get("rules")
        }


def read_task(store: Store, connection: Connection, run_id: str, grading: int, task: str) -> TaskRecord:
    row = connection.execute(select(tasks).where(_of(run_id, grading), tasks.c.id == task)).first()
    if row is None:
        return TaskRecord(task)
    details = store.blobs.get(connection, row.details)
    return TaskRecord(
        task,
        details["prompt"],
        store.blobs.get(connection, row.system),
        [ToolSpec(**tool) for tool in store.blobs.get(connection, row.tools)],
        from_stored_form(store.blobs.get(connection, row.initial), details.get("rows", []))
        if row.initial
        else None,
        Checks.from_json(details["checks"]) if details["checks"] else None,
        details["instructions"],
        tags=json.loads(row.tags) if row.tags else (),
    )


def put_tasks(
    store: Store, connection: Connection, run_id: str, grading: int, records: Sequence[TaskRecord]
) -> None:
    """Add tasks after those that are there. One that is already there is left as it is."""
    count = connection.scalar(select(func.count()).select_from(tasks).where(_of(run_id, grading))) or 0
    rows = [
        {"run_id": run_id, "grading": grading, "id": record.id, "position": position}
        | _stored_parts(store, connection, record)
        for position, record in enumerate(records, count)
    ]
    store.insert_new(connection, tasks, rows)


def complete_task(store: Store, run: RunRecord, record: TaskRecord) -> TaskRecord:
    """Keep what a task's first trial found out. If another process was first, its record is returned."""
    with store.writing() as connection:
        unset = tasks.update().where(
            _of(run.id, run.grading), tasks.c.id == record.id, tasks.c.initial.is_(None)
        )
        if connection.execute(unset, _stored_parts(store, connection, record)).rowcount:
            return record
        return read_task(store, connection, run.id, run.grading, record.id)


def _stored_parts(store: Store, connection: Connection, record: TaskRecord) -> dict[str, Json]:
    def stored(value: Json) -> str:
        key, rows = store.blobs.row_for(connection, value)
        store.insert_new(connection, blobs, rows)
        return key

    checks = record.checks.to_json() if record.checks else None
    details = {"prompt": record.prompt, "instructions": record.instructions, "checks": checks}
    shared, own_rows = stored_form(record.initial)
    return {
        "initial": None if shared is None else stored(shared),
        "tags": json.dumps(list(record.tags)) if record.tags else None,
        "system": stored(record.system),
        "tools": stored([asdict(tool) for tool in record.tools]),
        "details": stored(details | {"rows": own_rows} if own_rows else details),
    }


def _of(run_id: str, grading: int) -> ColumnElement[bool]:
    return (tasks.c.run_id == run_id) & (tasks.c.grading == grading)
