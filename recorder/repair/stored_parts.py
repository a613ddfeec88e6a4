"""Where a suite's system keeps each part of its state."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from recorder.environments.observed.environment import ObservedEnvironment
from recorder.environments.observed.settings import TRIAL_DATABASE_URL
from recorder.environments.observing.settings import StateSource, state_path
from recorder.environments.protocol import Environment, Session
from recorder.environments.registry import create_environment
from recorder.errors import TrialFault
from recorder.inputs.secrets import expand
from recorder.repair.sql_rows import Schema
from recorder.state.links import ForeignKeys
from recorder.state.paths import Path, starts_with
from recorder.suite.model import Suite, Task


class StoredPart(NamedTuple):
    path: Path
    source: StateSource
    """As the suite wrote it."""
    schema: Schema | None


@asynccontextmanager
async def looking_at(suite: Suite, task: Task) -> AsyncIterator[tuple[Session, list[StoredPart]]]:
    """The system as a trial of this task finds it. One that is shared is not reset. Deepest parts first."""
    environment = create_environment(suite)
    in_place = is_shared(environment)
    try:
        if not in_place:
            await environment.start(suite)
        async with environment.open_in_place(suite) if in_place else environment.open(task) as session:
            parts = [
                StoredPart(state_path(path), source, _schema_of(source, suite, session))
                for path, source in _sources_of(environment, suite).items()
            ]
            yield session, sorted(parts, key=lambda part: -len(part.path))
    finally:
        await environment.stop()


def is_shared(environment: Environment) -> bool:
    """Whether opening it for a task would reset a system that others may be using."""
    return isinstance(environment, ObservedEnvironment) and not environment.isolated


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
    if any(source.sql for source in _sources_of(create_environment(suite), suite).values()):
        with suppress(TrialFault):
            async with looking_at(suite, task) as (_, parts):
                return foreign_keys_in(parts)
    return {}


def _sources_of(environment: Environment, suite: Suite) -> dict[str, StateSource]:
    if isinstance(environment, ObservedEnvironment):
        return environment.config.sources()
    return {"/": StateSource(sql=TRIAL_DATABASE_URL)} if suite.environment["kind"] == "sql" else {}


def _schema_of(source: StateSource, suite: Suite, session: Session) -> Schema | None:
    if source.sql is None or source.select:
        return None
    return Schema(expand(source.sql, suite.file, session.variables), suite.file)
