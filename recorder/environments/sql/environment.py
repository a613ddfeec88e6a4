"""The `sql` kind: Python tools that act on a private copy of a database."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from recorder.databases import Keep
from recorder.databases.private import PrivateDatabase, Setup
from recorder.environments.observed.settings import TRIAL_DATABASE_URL, ObservedConfig, SetupSteps
from recorder.environments.observing.settings import StateSource
from recorder.environments.protocol import Environment, Session
from recorder.environments.python.functions import FunctionTool, load_functions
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
    observe: dict[str, str | StateSource] = {}
    """Further paths of the state, beside the tables, each with where it is read."""
    reset: SetupSteps = None
    """What is done before each trial to put those back."""

    @model_validator(mode="after")
    def _further_paths_are_valid(self) -> Self:
        if "/" in self.observe:
            raise ValueError("observe: the tables are the root of the state, so choose another path than /")
        self.further()
        return self

    def further(self) -> ObservedConfig | None:
        observe = {"/": StateSource(sql=TRIAL_DATABASE_URL), **self.observe}
        return ObservedConfig(observe=observe, reset=self.reset) if self.observe or self.reset else None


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
        self._further = None
        if further := config.further():
            from recorder.environments.observed.environment import ObservedEnvironment  # slow to import

            self._further = ObservedEnvironment(further, suite_file)
            self.isolated = self._further.isolated

    async def start(self, suite: Suite) -> None:
        self._functions = load_functions(self.suite_file.parent / self.config.tools, "db")
        self._setups = {task.id: self.database.scripts_of(task) for task in suite.tasks}
        if self._further:  # a task's setup is SQL here, and not for it to read
            tasks = [task.model_copy(update={"setup": None}) for task in suite.tasks]
            await self._further.start(suite.model_copy(update={"tasks": tasks}))
        await self.database.start(list(self._setups.values()))

    async def stop(self) -> None:
        await self.database.stop()
        if self._further:
            await self._further.stop()

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[Session]:
        setup = self._setups[task.id] if task.id in self._setups else self.database.scripts_of(task)
        async with self.database.open(setup) as copy, AsyncExitStack() as stack:
            opening = self._further and self._further.open_around(
                task.model_copy(update={"setup": None}), copy
            )
            further = await stack.enter_async_context(opening) if opening else None
            session = SqlSession(self.database.copies, copy, self._functions, further)
            try:
                yield session
            finally:
                await session.close()
