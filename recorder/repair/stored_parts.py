"""Where a suite's system keeps each part of its state, and the `state` or `setup` that writes to it."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from recorder.databases.row_writes import Schema
from recorder.environments.protocol import Environment, Session, Storage
from recorder.environments.registry import create_environment
from recorder.environments.system.settings import TRIAL_DATABASE_URL, TRIAL_DIR
from recorder.environments.system.sources.files import text_of_file
from recorder.errors import TrialFault
from recorder.inputs.secrets import expand
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.links import ForeignKeys
from recorder.state.paths import Path, format_path, starts_with
from recorder.state.values import ABSENT, or_null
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


def task_keys_for(
    environment: Environment,
    wanted: Mapping[Path, Json],
    target: Json,
    parts: Sequence[StoredPart],
    keys: Keys,
) -> dict[str, Json]:
    """`wanted` has ABSENT for a record that must not exist. What cannot be written is left out."""
    wanted = {p: v for p, v in wanted.items() if v is not ABSENT or keys.get(target, p) is not ABSENT}
    if environment.takes_state:
        state = _overrides(wanted, target, keys)
        return {"state": state} if state else {}
    steps: list[dict[str, Json]] = []
    for part in parts:
        own = {
            path[len(part.path) :]: value for path, value in wanted.items() if part_at(path, parts) is part
        }
        if part.schema and (rows := {format_path(p): or_null(v) for p, v in own.items() if _is_rows(p, v)}):
            on = {} if part.source.sql == TRIAL_DATABASE_URL else {"database": part.source.sql}
            written = (
                {"rows": rows} if environment.takes_rows else {"sql": list(part.schema.statements(rows))}
            )
            steps.append(written | on)
        elif (root := part.source.files or "").startswith(TRIAL_DIR) and not part.source.partial:
            for path, value in own.items():
                file = PurePosixPath(root.removeprefix(TRIAL_DIR).lstrip("/"), *path)
                steps += _file_steps(file, value, part.source.as_text)
    return {"setup": setup} if (setup := environment.setup_from(steps)) else {}


def _overrides(wanted: Mapping[Path, Json], target: Json, keys: Keys) -> dict[str, Json]:
    """`state` cannot remove a record, so there it gives the collection without it."""
    state: dict[str, Json] = {}
    for parent in dict.fromkeys(path[:-1] for path, value in wanted.items() if value is ABSENT):
        members = keys.members(collection := keys.get(target, parent), parent) or {}
        kept = {key: member for key, member in members.items() if wanted.get((*parent, key)) is not ABSENT}
        state[format_path(parent)] = kept if isinstance(collection, dict) else list(kept.values())
    return state | {format_path(path): value for path, value in wanted.items() if value is not ABSENT}


def _is_rows(path: Path, value: Json) -> bool:
    """Whether a part of a database is one row, or a whole table without keys."""
    return len(path) == 2 or (len(path) == 1 and isinstance(value, list))


def _file_steps(file: PurePosixPath, value: Json, as_text: bool) -> Iterator[dict[str, Json]]:
    if value is ABSENT or value is None:
        yield {"file": str(file), "text": None}
    elif (text := text_of_file(file.suffix, value, as_text)) is not None:
        yield {"file": str(file), "text": text}
    elif isinstance(value, dict) and value.keys() not in ({"bytes", "sha256"}, {"link"}):
        for name, member in value.items():
            yield from _file_steps(file / name, member, as_text)
