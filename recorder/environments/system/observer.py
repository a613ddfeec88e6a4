"""Puts the state together from its sources."""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from recorder.environments.protocol import OutcomeUnknown
from recorder.environments.system.sources.files import SQLITE_SUFFIXES, read_files
from recorder.environments.system.sources.pages import selected
from recorder.environments.system.sources.settings import StateSource, state_path
from recorder.errors import TrialFault
from recorder.records.coverage import Unseen
from recorder.state.codec import Json
from recorder.state.paths import Path as StatePath
from recorder.threads import ToolThread

if TYPE_CHECKING:
    from recorder.databases.shared import Database
    from recorder.environments.system.sources.server import AskTool, ServerReader

Readers = dict[str, Callable[[], Awaitable[Json]]]
"""What reads each path of the state that is ours, which is the copy of a database or a stand-in."""


class Observer:
    def __init__(
        self,
        sources: Mapping[str, StateSource],
        suite_file: Path,
        timeout: float,
        mask: Callable[[Json], Json],
        ours: Readers,
        server: "ServerReader | None",
    ) -> None:
        """Raises ValueError for a source that cannot be used. It reads nothing yet."""
        sources = dict.fromkeys(ours, StateSource.model_construct()) | dict(
            sources
        )  # a stand-in has no settings
        # A parent is read before its parts, and a collection before the `each` that names it.
        direct = sorted((path for path in sources if not sources[path].each), key=state_path)
        self._sources = {path: sources[path] for path in (*direct, *sources)}
        self._suite_file, self._server = suite_file, server
        self._mask, self._readers, self._databases = mask, dict(ours), ExitStack()
        self._shared: dict[str, Database] = {}
        for path, source in sources.items():
            if not source.asks_server and path not in ours:
                self._readers[path] = partial(off_loop, self._blocking_reader(path, source, timeout), timeout)

    async def observe(self, ask_tool: "AskTool") -> Json:
        state: Json = {}
        if self._server:
            self._server.begin(ask_tool)
        for path, source in self._sources.items():
            try:
                if self._server and source.asks_server:
                    value = await self._server.read(source, state_path(path), state)
                else:
                    value = selected(await self._readers[path](), source.select)
                # A database masks the rows that changed. Going through all of it would cost what it holds.
                state = _placed(state, state_path(path), value if source.sql else self._mask(value))
            except Unseen:
                raise
            except (TrialFault, OutcomeUnknown) as fault:
                raise TrialFault(f"observing {path}: {fault}") from None
        return state

    def column_types(self) -> dict[str, dict[str, str]]:
        """The types in each database that is not our copy, by its path."""
        return {path: database.types for path, database in self._shared.items()}

    def close(self) -> None:
        self._databases.close()

    def _blocking_reader(self, path: str, source: StateSource, timeout: float) -> Callable[[], Json]:
        folder = self._suite_file.parent
        if source.sql is not None:
            from recorder.databases.shared import Database  # SQLAlchemy is slow to import

            database = Database(source.sql, self._suite_file, source.tables, source.keep, self._mask, timeout)
            self._shared[path] = database
            self._databases.callback(database.close)
            return database.read
        # A SQLite file that is read as tables is not a file as well: its bytes change when its rows do not.
        urls = [each.sql.partition("?")[0] for each in self._sources.values() if each.sql]
        files = [folder / url.removeprefix("sqlite:///") for url in urls if url.startswith("sqlite:///")]
        skipped = {os.path.abspath(f"{file}{suffix}") for file in files for suffix in SQLITE_SUFFIXES}
        return partial(read_files, folder / str(source.files), source.exclude, source.form == "text", skipped)


async def off_loop(call: Callable[[], Json], timeout: float) -> Json:
    with closing(ToolThread()) as thread:
        return await thread.run(call, timeout)


def _placed(state: Json, path: StatePath, value: Json) -> Json:
    if not path:
        return value
    if not isinstance(state, dict) or (len(path) == 1 and path[0] in state):
        raise TrialFault("another source, such as a table, has already filled this path")
    return {**state, path[0]: _placed(state.get(path[0], {}), path[1:], value)}
