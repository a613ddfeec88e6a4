"""The life of a trial on a system: its private copies, its services, the reset and its tools."""

import asyncio
import contextlib
import os
import re
import shutil
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from recorder.environments.processes import free_port, locate
from recorder.environments.protocol import Environment, Session, Storage
from recorder.environments.scratch import scratch_folder
from recorder.environments.system.databases import Databases, TrialDatabases, address_variables
from recorder.environments.system.driver import Driver, LateCalls
from recorder.environments.system.services.processes import STARTS_AT_FULL_SPEED
from recorder.environments.system.services.settings import SERVE, check_places, port_variable, url_variable
from recorder.environments.system.session import SystemSession, run_steps
from recorder.environments.system.settings import (
    TRIAL_DIR,
    ObservedConfig,
    SetupStep,
    SystemConfig,
    setup_of,
)
from recorder.environments.system.sources.files import SQLITE_SUFFIXES
from recorder.environments.system.sources.settings import state_path
from recorder.environments.system.spec import SessionSpec, WrittenSettings
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import expand, map_texts, masked_error
from recorder.state.codec import Json
from recorder.state.paths import format_path
from recorder.suite.model import ChatService, Suite, Task

if TYPE_CHECKING:
    from recorder.databases.private import Setup
    from recorder.environments.system.http_client import HttpClient

_NO_TASK = Task(id="")
_FOREIGN_VARIABLE = re.compile(r"\$\{(?!TRIAL_(DIR|(\w+_)?PORT)\})")


class SystemEnvironment(Environment):
    """A kind adds its `Config`, and a `Driver` for its tools."""

    config: SystemConfig
    _suite: Suite

    takes_rows = True

    def __init__(self, config: SystemConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self.isolated = config.seems_isolated() if config.isolated is None else config.isolated
        self.shared = not self.isolated
        self.databases = Databases(config, suite_file)
        self._written = WrittenSettings(config, suite_file)
        self._late = LateCalls()
        self._web: HttpClient | None = None
        self._connecting = asyncio.Semaphore(STARTS_AT_FULL_SPEED)

    def prepare(self, spec: SessionSpec) -> None:
        """Loads and checks whatever needs no trial. Raises ValueError for a mistake."""

    def connect(self, spec: SessionSpec) -> AbstractAsyncContextManager[Driver]:
        return contextlib.nullcontext(Driver())

    def steps_for(self, task: Task) -> list[SetupStep]:
        """The part of a task's `setup` that is run in each trial."""
        return setup_of(task, self.suite_file)

    def scripts_for(self, task: Task) -> "Setup":
        """The part of a task's `setup` that is run once, on a template of `database`."""
        return ()

    def web(self) -> "HttpClient":
        from recorder.environments.system.http_client import HttpClient  # httpx is slow to import

        self._web = self._web or HttpClient()
        return self._web

    def complete(self, suite: Suite) -> Suite:
        for task in suite.tasks:
            self.steps_for(task)
        numbered = [*map(format_path, self.config.stand_in_paths().values())]
        return suite.model_copy(update={"generated": [*suite.generated, *numbered]}) if numbered else suite

    async def start(self, suite: Suite) -> None:
        self._check(suite)
        await self.databases.start(self._seed(), [self.scripts_for(task) for task in suite.tasks])
        if paths := self.config.stand_in_paths():
            with self._as_bad_input():
                check_places(paths, dict.fromkeys(self.databases.table_paths(), "a table"))

    async def stop(self) -> None:
        await self._late.abandon()
        if self._web:
            await self._web.aclose()
        await self.databases.stop()

    def open(self, task: Task) -> AbstractAsyncContextManager[Session]:
        return self._open(task)

    def open_to_read(self, task: Task) -> AbstractAsyncContextManager[Session]:
        return self._open(task, resets=self.isolated)

    def open_in_place(self, suite: Suite) -> AbstractAsyncContextManager[Session]:
        self._check(suite)
        return self._open(_NO_TASK, resets=False, in_place=True)

    def storage(self) -> list[Storage]:
        return [
            Storage(state_path(path), source.sql, source.files, source.form == "text", bool(source.select))
            for path, source in self.config.sources().items()
        ]

    def setup_from(self, steps: list[dict[str, Json]]) -> Json:
        def literal(text: str) -> str:  # recorded text stays text, so a `${NAME}` in it is not filled in
            return _FOREIGN_VARIABLE.sub("$${", text)

        return [
            {k: v if k == "database" else map_texts(v, literal) for k, v in step.items()} for step in steps
        ]

    def agent_variables(self, session: Session) -> dict[str, str]:
        return _leading_to_copies(super().agent_variables(session), session)

    def variables_for(self, task: Task, session: Session) -> dict[str, str]:
        variables = super().variables_for(task, session)
        return _leading_to_copies(variables, session) if task.env else variables

    def _check(self, suite: Suite) -> None:
        """Finds the mistakes that show without a trial, by filling in the settings with made-up values."""
        self._suite = suite
        made_up = {
            "TRIAL_DIR": TRIAL_DIR,
            **self._written.addresses(dict.fromkeys(self._written.with_ports, 1)),
        }
        if self.config.database:
            made_up |= address_variables(self.databases.original_url()) | {
                "TRIAL_DATABASE_URL": "sqlite:///copy.db"
            }
        # Thousands of tasks may differ only in the values of their `env`, and one stands for them all.
        examples = {(*task.env, bool(self.steps_for(task)) and task.id): task for task in suite.tasks}
        specs = [
            self._spec(task, made_up, TrialDatabases(self.suite_file))
            for task in examples.values() or [_NO_TASK]
        ]
        with self._as_bad_input():
            spec = specs[0]
            self.require_folder("trial_dir", spec.config.trial_dir)
            for name, service in spec.config.processes().items():
                self.require_folder(f"{name if name == SERVE else f'services, {name}'}, cwd", service.cwd)
                self.require_program(str(service.command and service.command[0]), service.env)
                if service.ready:
                    spec.site_of(name).url(service.ready)
            self.prepare(spec)

    def require_folder(self, key: str, name: str | None) -> None:
        if name and TRIAL_DIR not in name and not (self.suite_file.parent / name).is_dir():
            raise ValueError(f"{key}: there is no folder {name!r}")

    def require_program(self, name: str, env: Mapping[str, str]) -> None:
        if TRIAL_DIR not in name:
            locate(name, self.suite_file.parent, env.get("PATH"))

    @contextlib.asynccontextmanager
    async def _open(self, task: Task, resets: bool = True, in_place: bool = False) -> AsyncIterator[Session]:
        await self._late.before_reset()
        async with AsyncExitStack() as stack:
            variables: dict[str, str] = {}
            if self.config.needs_folder():
                variables["TRIAL_DIR"] = str(stack.enter_context(scratch_folder()))
                await self._copy_seed(variables["TRIAL_DIR"])
            variables |= self._written.addresses(
                {name: stack.enter_context(free_port()) for name in self._written.with_ports}
            )
            mask = self._written.placeholders(variables).put_back if variables else None
            databases = await self.databases.open(variables, self.scripts_for(task), mask, stack)
            if in_place and self.config.database:
                variables |= address_variables(self.databases.original_url())
            spec = self._spec(task, variables, databases)
            stack.callback(spec.observer.close)
            late = self._late if self.shared and spec.config.server_url() is not None else None
            session = SystemSession(spec, self._suite, late)
            await self._set_up(session, task, spec.steps if resets else [], stack)
            try:
                yield session
            finally:
                self._late.end_trial(stack)

    async def _set_up(
        self, session: SystemSession, task: Task, steps: list[SetupStep], stack: AsyncExitStack
    ) -> None:
        spec, processes = session.spec, session.spec.config.processes()
        env = {**os.environ, **self.variables_for(task, session)} if steps or processes else {}
        for stand_in in spec.stand_ins:
            await stack.enter_async_context(
                stand_in.serving(int(spec.variables[port_variable(stand_in.name)]))
            )
        # Commands and files that come first may make what a server needs in order to start.
        early = list(takewhile(lambda step: step.command or step.file, steps))
        await run_steps(early, session, self.suite_file, env)
        async with session.explaining_faults():
            if processes:
                await stack.enter_async_context(
                    session.processes.started(
                        processes, self.suite_file.parent, env, spec.databases.redirected
                    )
                )
                await session.wait_until_ready([name for name in processes if self._listens(name, task)])
            async with self._connecting:
                session.drive(await stack.enter_async_context(self.connect(spec)))
        await run_steps(steps[len(early) :], session, self.suite_file, env)
        for stand_in in spec.stand_ins:
            stand_in.clear()

    def _listens(self, name: str, task: Task) -> bool:
        """Whether a service is one to wait for. A worker opens no port, and so is only started."""
        is_agent = isinstance(agent := self._suite.agent, ChatService) and agent.service == name
        if name == SERVE or is_agent or self.config.services[name].ready:
            return True
        uses = f"{self._written.text} {agent} {task.env} {task.setup}"
        return port_variable(name) in uses or url_variable(name) in uses

    def _seed(self) -> Path | None:
        name = expand(self.config.trial_dir, self.suite_file)
        return self.suite_file.parent / name if name else None

    async def _copy_seed(self, target: str) -> None:
        if seed := self._seed():
            placed = {seed / f"{name}{suffix}" for name in self.databases.files for suffix in SQLITE_SUFFIXES}

            def left_out(folder: str, names: list[str]) -> list[str]:
                return [name for name in names if Path(folder, name) in placed]

            try:
                await asyncio.to_thread(shutil.copytree, seed, target, ignore=left_out, dirs_exist_ok=True)
            except OSError as error:
                raise TrialFault(f"{self.config.trial_dir} cannot be copied ({error})") from None

    def _spec(self, task: Task, variables: Mapping[str, str], databases: TrialDatabases) -> SessionSpec:
        variables, setup = {**variables, **self._filled(task.env, variables)}, self.steps_for(task)
        with self._as_bad_input():
            return SessionSpec(self._written, self._suite, task, setup, variables, databases, self.web)

    @contextlib.contextmanager
    def _as_bad_input(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise BadInput(masked_error(str(error)), self.suite_file, "environment") from None


class ObservedEnvironment(SystemEnvironment):
    """The `observed` kind, whose agent brings its own tools."""

    Config = ObservedConfig
    agent_has_tools = True


def _leading_to_copies(variables: dict[str, str], session: Session) -> dict[str, str]:
    """Adds a new value for each variable, ours or inherited, that leads to an original database."""
    return variables | session.redirected({**os.environ, **variables})
