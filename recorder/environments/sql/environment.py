"""The `sql` kind: Python tools that act on a private copy of a database."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import Field

from recorder.environments.protocol import Environment, Session
from recorder.environments.python.functions import FunctionTool, load_functions
from recorder.environments.sql.initial import Keep
from recorder.environments.sql.private import PrivateDatabase, Setup
from recorder.environments.sql.session import SqlSession
from recorder.suite.model import Section, Suite, Task


class SqlConfig(Section):
    url: str
    """The SQLite or PostgreSQL database that is copied. It is never written."""
    tools: str
    """A Python file. Each public function whose first parameter is `db` is a tool."""
    setup: str | None = None
    """A file of SQL, run on the copy from which every trial starts."""
    tables: list[str] | None = Field(default=None, min_length=1)
    """The tables and views that make up the state. Left out, every table."""
    keep: Keep = None
    """Store all of the initial state, or only the rows that a trial changed or a check names."""


class SqlEnvironment(Environment):
    Config = SqlConfig
    config: SqlConfig
    _functions: dict[str, FunctionTool]
    """`start` sets it."""

    def __init__(self, config: SqlConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self.database = PrivateDatabase(
            config.url, suite_file, tables=config.tables, keep=config.keep, setup=config.setup
        )
        self._setups: dict[str, Setup] = {}

    async def start(self, suite: Suite) -> None:
        self._functions = load_functions(self.suite_file.parent / self.config.tools, "db")
        self._setups = {task.id: self.database.scripts_of(task) for task in suite.tasks}
        await self.database.start(list(self._setups.values()))

    async def stop(self) -> None:
        await self.database.stop()

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[Session]:
        setup = self._setups[task.id] if task.id in self._setups else self.database.scripts_of(task)
        async with self.database.open(setup) as copy:
            session = SqlSession(self.database.copies, copy, self._functions)
            try:
                yield session
            finally:
                await session.close()
