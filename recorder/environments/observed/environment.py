"""The life of a trial on a system: its private copy, its application, and the reset."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from recorder.environments.observed.application import HOST, Application, free_port, serving
from recorder.environments.observed.databases import Databases
from recorder.environments.observed.placeholders import Placeholders
from recorder.environments.observed.reset import run_steps
from recorder.environments.observed.session import ObservedSession, SessionSpec
from recorder.environments.observed.settings import (
    TRIAL_DIR,
    TRIAL_PORT,
    ObservedConfig,
    SetupStep,
    SystemConfig,
    setup_of,
    steps_of,
)
from recorder.environments.observing.files import SQLITE_SUFFIXES
from recorder.environments.observing.observer import Observer, Readers
from recorder.environments.processes import locate
from recorder.environments.protocol import Environment, Session
from recorder.environments.scratch import scratch_folder
from recorder.environments.servers.http_client import HttpClient, Site
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import expand, learn, masked_error
from recorder.state.codec import to_text
from recorder.suite.model import Section, Suite, Task

if TYPE_CHECKING:
    from recorder.databases.private import DatabaseCopy

_NO_TASK = Task(id="")


class ObservedEnvironment(Environment):
    Config: ClassVar[type[Section]] = ObservedConfig
    config: SystemConfig
    agent_has_tools = True
    _suite: Suite

    def __init__(self, config: SystemConfig, suite_file: Path) -> None:
        super().__init__(config := config.with_database_observed(), suite_file)
        self.isolated = config.seems_isolated() if config.isolated is None else config.isolated
        self.web = HttpClient()
        self._written = config.model_dump(by_alias=True, exclude_unset=True)
        self._databases = Databases(config, suite_file)
        # Starting takes CPU: sixteen servers at once on a small machine would all miss their timeout.
        self._starting = asyncio.Semaphore(2 * (os.cpu_count() or 1))

    def prepare(self, spec: SessionSpec) -> None:
        """For a kind with tools: load and check what needs no server. Raise ValueError for a mistake."""

    async def new_session(
        self, spec: SessionSpec, application: Application | None, stack: AsyncExitStack
    ) -> ObservedSession:
        return ObservedSession(spec, application)

    def complete(self, suite: Suite) -> Suite:
        for task in suite.tasks:
            setup_of(task, self.suite_file)
        return suite

    async def start(self, suite: Suite) -> None:
        self._check(suite)
        await self._databases.start(self._seed())

    async def stop(self) -> None:
        await self.web.aclose()
        await self._databases.stop()

    def open(self, task: Task) -> AbstractAsyncContextManager[Session]:
        return self._open(task, in_place=False)

    def open_in_place(self, suite: Suite) -> AbstractAsyncContextManager[Session]:
        self._check(suite)
        return self._open(_NO_TASK, in_place=True)

    def open_around(self, task: Task, copy: "DatabaseCopy") -> AbstractAsyncContextManager[Session]:
        """For a kind that makes its own copy of a database, which is then the root of the state."""
        return self._open(task, in_place=False, copy=copy)

    def agent_variables(self, session: Session) -> dict[str, str]:
        return self._program_variables(session.variables)

    def _program_variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {**self._databases.redirected(variables), **variables, **self._agent_env(variables)}

    def _check(self, suite: Suite) -> None:
        """Finds the mistakes that show without a trial, by filling in the settings with stand-ins."""
        self._suite = suite
        stand_ins = {"TRIAL_DIR": TRIAL_DIR, "TRIAL_PORT": "1"}
        if self.config.database or suite.environment["kind"] == "sql":
            stand_ins["TRIAL_DATABASE_URL"] = "sqlite:///copy.db"
        for task in suite.tasks:
            if task.setup is not None:
                self._spec(task, stand_ins, {})
        spec = self._spec(_NO_TASK, stand_ins, {})
        with self._as_bad_input():
            self.require_folder("trial_dir", spec.config.trial_dir)
            if serve := spec.config.application():
                self.require_folder("serve, cwd", serve.cwd)
                self.require_program(serve.command[0], serve.env)
                spec.site.url(serve.ready or "/")
            self.prepare(spec)

    def require_folder(self, key: str, name: str | None) -> None:
        if name and TRIAL_DIR not in name and not (self.suite_file.parent / name).is_dir():
            raise ValueError(f"{key}: there is no folder {name!r}")

    def require_program(self, name: str, env: Mapping[str, str]) -> None:
        if TRIAL_DIR not in name:
            locate(name, self.suite_file.parent, env.get("PATH"))

    @contextlib.asynccontextmanager
    async def _open(
        self, task: Task, in_place: bool, copy: "DatabaseCopy | None" = None
    ) -> AsyncIterator[Session]:
        async with AsyncExitStack() as stack:
            variables = {"TRIAL_DIR": str(stack.enter_context(scratch_folder()))}
            if self.config.serve or TRIAL_PORT in to_text(self._written):
                variables["TRIAL_PORT"] = str(stack.enter_context(free_port()))
            await self._copy_seed(variables["TRIAL_DIR"])
            readers = await self._databases.open(variables, stack)
            if copy:
                variables["TRIAL_DATABASE_URL"], readers["/"] = copy.url, copy.observe
            elif in_place and self.config.database:
                variables["TRIAL_DATABASE_URL"] = self._databases.original_url()
            spec = self._spec(task, variables, readers)
            stack.callback(spec.observer.close)
            steps = [] if in_place else spec.steps
            env = {**os.environ, **self._program_variables(variables)}
            # Commands and files that come first may make what a server needs in order to start.
            early = list(takewhile(lambda step: step.command or step.file, steps))
            bare, folder = ObservedSession(spec, None), self.suite_file.parent
            await run_steps(early, bare, self.web, self.suite_file, env)
            async with self._starting, bare.explaining_faults():
                application = None
                if serve := spec.config.application():
                    started = serving(serve, folder, env, self.web, spec.site, spec.config.timeout)
                    application = await stack.enter_async_context(started)
                session = await self.new_session(spec, application, stack)
            await run_steps(steps[len(early) :], session, self.web, self.suite_file, env)
            yield session

    def _seed(self) -> Path | None:
        name = expand(self.config.trial_dir, self.suite_file)
        return self.suite_file.parent / name if name else None

    async def _copy_seed(self, target: str) -> None:
        if seed := self._seed():
            placed = {
                seed / f"{name}{suffix}" for name in self._databases.files for suffix in SQLITE_SUFFIXES
            }

            def left_out(folder: str, names: list[str]) -> list[str]:
                return [name for name in names if Path(folder, name) in placed]

            try:
                await asyncio.to_thread(shutil.copytree, seed, target, ignore=left_out, dirs_exist_ok=True)
            except OSError as error:
                raise TrialFault(f"{self.config.trial_dir} cannot be copied ({error})") from None

    def _spec(self, task: Task, variables: Mapping[str, str], readers: Readers) -> SessionSpec:
        setup = [
            step.model_dump(by_alias=True, exclude_unset=True) for step in setup_of(task, self.suite_file)
        ]
        written = [self._written, setup]
        settings, setup = expand(written, self.suite_file, variables)
        placeholders = Placeholders(variables)
        with self._as_bad_input():
            config = type(self.config).model_validate(settings)
            steps = [*steps_of(config.reset), *map(SetupStep.model_validate, setup)]
            served = f"http://{HOST}:{variables['TRIAL_PORT']}" if config.serve else None
            site = Site(config.server_url() or served, config.all_headers())
            for step in steps:
                if step.path is not None:
                    site.headers(site.url(step.path), step.headers)
                if step.sql is not None and not (step.database or "TRIAL_DATABASE_URL" in variables):
                    raise ValueError("a step with sql needs a database, its own or the environment's")
            observer = Observer(
                config.sources(),
                self._suite,
                task,
                self.web,
                site,
                config.timeout,
                placeholders.put_back,
                readers,
            )
        if config.basic_auth:
            learn(config.basic_token(), "${basic_auth}", withheld=True)
        return SessionSpec(config, steps, site, observer, variables, placeholders)

    @contextlib.contextmanager
    def _as_bad_input(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise BadInput(masked_error(str(error)), self.suite_file, "environment") from None
