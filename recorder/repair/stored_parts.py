"""Where a suite's system keeps each part of its state."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from recorder.environments.protocol import Session, Storage
from recorder.environments.registry import create_environment
from recorder.errors import TrialFault
from recorder.inputs.secrets import expand
from recorder.repair.sql_rows import Schema
from recorder.state.links import ForeignKeys
from recorder.state.paths import Path, starts_with
from recorder.suite.model import Suite, Task


class StoredPart(NamedTuple):
    path: Path
    source: Storage
    schema: Schema | None


@asynccontextmanager
async def looking_at(suite: Suite, task: Task) -> AsyncIterator[tuple[Session, list[StoredPart]]]:
    """The system as a trial of this task finds it. One that is shared is not reset. Deepest parts first."""
    environment = create_environment(suite)
    try:
        await environment.start(suite)
        async with environment.open_to_read(task) as session:
            parts = [
                StoredPart(each.path, each, _schema_of(each, suite, session))
                for each in environment.storage()
            ]
            yield session, sorted(parts, key=lambda part: -len(part.path))
    finally:
        await environment.stop()


def part_at(path: Path, parts: Sequence[StoredPart]) -> StoredPart | None:
    return next((part for part in parts if starts_with(path, part.path)), None)


def foreign_keys_in(parts: Sequence[StoredPart]) -> ForeignKeys:
    return {
        ((*part.path, table), column): (*part.path, parent)
        for part in parts
        for (table, column), parent in (part.schema.foreign_keys() if part.schema else {}).items()
    }


async def foreign_keys_of(suite: Suite, task: Task) -> ForeignKeys:
    """None are known where the system has no database, or is down."""
    if any(source.sql for source in create_environment(suite).storage()):
        with suppress(TrialFault):
            async with looking_at(suite, task) as (_, parts):
                return foreign_keys_in(parts)
    return {}


def _schema_of(source: Storage, suite: Suite, session: Session) -> Schema | None:
    if source.sql is None or source.partial:
        return None
    return Schema(expand(source.sql, suite.file, session.variables), suite.file)
