"""The original is copied once for a run, then once for each task's own setup, then once for each trial."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import Field

from recorder.environments.protocol import Environment, Session
from recorder.environments.python.functions import FunctionTool, load_functions
from recorder.environments.sql.address import redactor_for, resolve
from recorder.environments.sql.blocking import CLEAN_UP_SECONDS, COPY_SECONDS, explained, wait_for
from recorder.environments.sql.cleanup import CleanupProcess
from recorder.environments.sql.copies import Copies
from recorder.environments.sql.dialects import copies_of
from recorder.environments.sql.scripts import Script
from recorder.environments.sql.session import SqlSession
from recorder.environments.sql.state import Reader
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import Redactor
from recorder.inputs.text_files import read_text
from recorder.limits import STATE_BYTES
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


@dataclass(frozen=True, slots=True)
class _Base:
    name: str
    reader: Reader
    """It has read this copy, so a trial converts only the rows that differ."""


class SqlEnvironment(Environment):
    Config = SqlConfig
    config: SqlConfig
    _copies: Copies
    _redact: Redactor
    _functions: dict[str, FunctionTool]
    """`start` sets these three."""

    def __init__(self, config: SqlConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self._cleanup: CleanupProcess | None = None
        self._setup: list[Script] = []
        self._task_setups: dict[str, tuple[Script, ...]] = {}
        self._base: _Base | None = None
        self._templates: dict[tuple[str, ...], str] = {}
        self._preparing = asyncio.Lock()

    async def start(self, suite: Suite) -> None:
        url = resolve(self.config.url, self.suite_file)
        self._redact = redactor_for(self.config.url, url)
        self._functions = load_functions(self.suite_file.parent / self.config.tools, "db")
        self._setup = [self._read(self.config.setup)] if self.config.setup else []
        self._task_setups = {task.id: self._setup_of(task) for task in suite.tasks}
        self._copies = copies_of(url)
        self._cleanup = CleanupProcess(self._copies)
        # A database that is down is each trial's `error`, so every `open` tries again.
        with suppress(TrialFault), explained(self._redact):
            for scripts in [(), *self._task_setups.values()]:
                await self._template(scripts)

    async def stop(self) -> None:
        if cleanup := self._cleanup:
            self._cleanup, self._base, self._templates = None, None, {}
            with suppress(Exception):  # the next run that reaches the database removes them
                await wait_for(self._copies.remove_all, CLEAN_UP_SECONDS)
            cleanup.stop()

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[Session]:
        with explained(self._redact):
            scripts = self._task_setups[task.id] if task.id in self._task_setups else self._setup_of(task)
            template, reader = await self._template(scripts)
            name = await wait_for(partial(self._copies.copy, template), COPY_SECONDS)
            session = SqlSession(self._copies, name, self._functions, reader, self._redact)
        try:
            yield session
        finally:
            await session.close()

    async def _template(self, scripts: tuple[Script, ...]) -> tuple[str, Reader]:
        """A setup runs only once, so that repeats start alike even if it reads the clock."""
        key = tuple(script.text for script in scripts)
        async with self._preparing:
            if self._base is None:
                self._base = await wait_for(self._make_base, COPY_SECONDS)
                self._templates = {(): self._base.name}
            if key not in self._templates:
                self._templates[key] = await wait_for(partial(self._derive, scripts), COPY_SECONDS)
            return self._templates[key], self._base.reader.branch()

    def _make_base(self) -> _Base:
        try:
            self._copies.claim()
            base = _Base(self._copies.copy_original(), Reader(self.config.tables))
        except BadInput as mistake:
            raise (
                mistake if mistake.file else BadInput(mistake.cause, self.suite_file, "environment, url")
            ) from None
        for script in self._setup:
            self._copies.run(base.name, script)
        with self._copies.engine(base.name, lambda: False).connect() as db:
            state = base.reader.read(db)
        if cause := base.reader.unknown_tables():
            raise BadInput(cause, self.suite_file, "environment, tables")
        if self._setup and not state:
            raise BadInput("leaves the database with no table", self._setup[0].file)
        return base

    def _derive(self, scripts: tuple[Script, ...]) -> str:
        name = self._copies.copy(self._templates[()])
        for script in scripts:
            self._copies.run(name, script)
        return name

    def _setup_of(self, task: Task) -> tuple[Script, ...]:
        if task.state:
            cause = "a sql environment takes a task's own rows from `setup`, as SQL"
            raise BadInput(cause, self.suite_file, f"task {task.id}, state")
        place = f"task {task.id}, setup"
        parts = [] if task.setup is None else task.setup if isinstance(task.setup, list) else [task.setup]
        if not all(isinstance(part, str) for part in parts):
            raise BadInput("must be SQL, the name of a .sql file, or a list of these", self.suite_file, place)
        return tuple(
            self._read(part)
            if part.lower().endswith(".sql") and "\n" not in part
            else Script(part, self.suite_file, place)
            for part in parts
        )

    def _read(self, name: str) -> Script:
        file = self.suite_file.parent / name
        return Script(read_text(file, STATE_BYTES), file)
