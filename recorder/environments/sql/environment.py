"""The `sql` kind: Python tools that act on a private copy of a database."""

from contextlib import AbstractAsyncContextManager, aclosing
from typing import ClassVar

from pydantic import Field, field_validator

from recorder.databases.private import Setup
from recorder.databases.scripts import scripts_of
from recorder.environments.protocol import Environment, Session
from recorder.environments.python.functions import FunctionTool, load_functions
from recorder.environments.sql.driver import SqlDriver
from recorder.environments.system.driver import Driver
from recorder.environments.system.environment import SystemEnvironment
from recorder.environments.system.settings import SetupStep, SystemConfig
from recorder.environments.system.sources.settings import StateSource, state_path
from recorder.environments.system.spec import SessionSpec
from recorder.state.codec import Json
from recorder.suite.model import Suite, Task


class SqlConfig(SystemConfig):
    names_driver: ClassVar[bool] = False

    database: str = Field(alias="url")
    """The SQLite or PostgreSQL database that is copied. It is never written."""
    tools: str
    """A Python file. Each public function whose first parameter is `db` is a tool."""
    setup: str | None = None
    """A file of SQL, run on the copy from which every trial starts."""
    observe: dict[str, str | StateSource] = {}
    """Further paths of the state, beside the tables, each with where it is read."""

    @field_validator("observe")
    @classmethod
    def _has_paths(cls, observe: Json) -> Json:
        if () in map(state_path, observe):
            raise ValueError("the tables are the root of the state, so choose another path than /")
        return observe

    def first_script(self) -> str | None:
        return self.setup

    def needs_folder(self) -> bool:
        """Making one takes longer than a trial on tables alone."""
        return bool(self.model_fields_set - {"database", "tools", "setup", "tables", "keep"})

    def _database_is_root(self, sources: dict[str, StateSource]) -> bool:
        return True


class SqlEnvironment(SystemEnvironment):
    Config = SqlConfig
    config: SqlConfig
    takes_rows = False
    _functions: dict[str, FunctionTool]
    """`prepare` sets it."""

    def prepare(self, spec: SessionSpec) -> None:
        self._functions = load_functions(self.suite_file.parent / self.config.tools, "db")
        self._scripts: dict[str, Setup] = {}

    def connect(self, spec: SessionSpec) -> AbstractAsyncContextManager[Driver]:
        assert spec.databases.main
        return aclosing(SqlDriver(self.databases.main.copies, spec.databases.main, self._functions))

    def steps_for(self, task: Task) -> list[SetupStep]:
        return []

    def scripts_for(self, task: Task) -> Setup:
        if task.id not in self._scripts:
            self._scripts[task.id] = scripts_of(task, self.suite_file)
        return self._scripts[task.id]

    def open_in_place(self, suite: Suite) -> AbstractAsyncContextManager[Session]:
        return Environment.open_in_place(self, suite)  # its tools and its `setup` exist only in trials

    def setup_from(self, steps: list[dict[str, Json]]) -> Json:
        """Joins the statements into one script, so that the task needs only one template."""
        return "".join(f"{each};\n" for step in steps if step.keys() == {"sql"} for each in step["sql"])
