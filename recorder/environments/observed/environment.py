"""The life of a trial on a system: its private copy, its application, and the reset."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from itertools import takewhile
from pathlib import Path
from typing import ClassVar

from recorder.environments.observed.application import HOST, Application, free_port, serving
from recorder.environments.observed.placeholders import Placeholders
from recorder.environments.observed.reset import run_steps
from recorder.environments.observed.session import ObservedSession, SessionSpec, masking_errors
from recorder.environments.observed.settings import (
    TRIAL_DIR,
    TRIAL_PORT,
    ObservedConfig,
    SetupStep,
    SystemConfig,
    setup_of,
    steps_of,
)
from recorder.environments.observing.observer import Observer
from recorder.environments.processes import locate
from recorder.environments.protocol import Environment, Session
from recorder.environments.scratch import scratch_folder
from recorder.environments.servers.http_client import HttpClient, Site
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import Redactor, expand
from recorder.state.codec import to_text
from recorder.suite.model import Section, Suite, Task

_NO_TASK = Task(id="")


class ObservedEnvironment(Environment):
    Config: ClassVar[type[Section]] = ObservedConfig
    config: SystemConfig
    agent_has_tools = True
    _suite: Suite

    def __init__(self, config: SystemConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self.isolated = config.seems_isolated() if config.isolated is None else config.isolated
        self.web = HttpClient()
        self._written = config.model_dump(by_alias=True, exclude_unset=True)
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

    async def stop(self) -> None:
        await self.web.aclose()

    def open(self, task: Task) -> AbstractAsyncContextManager[Session]:
        return self._open(task, in_place=False)

    def open_in_place(self, suite: Suite) -> AbstractAsyncContextManager[Session]:
        self._check(suite)
        return self._open(_NO_TASK, in_place=True)

    def agent_variables(self, session: Session) -> dict[str, str]:
        return self._program_variables(session.variables)

    def _program_variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {**variables, **self._agent_env(variables)}

    def _check(self, suite: Suite) -> None:
        """Finds the mistakes that show without a trial, by filling in the settings with stand-ins."""
        self._suite = suite
        stand_ins = {"TRIAL_DIR": TRIAL_DIR, "TRIAL_PORT": "1"}
        for task in suite.tasks:
            if task.setup is not None:
                self._spec(task, stand_ins)
        spec = self._spec(_NO_TASK, stand_ins)
        with masking_errors(spec.redact), self._as_bad_input():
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
    async def _open(self, task: Task, in_place: bool) -> AsyncIterator[Session]:
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(scratch_folder())
            variables = {"TRIAL_DIR": str(folder)}
            if self.config.serve or TRIAL_PORT in to_text(self._written):
                variables["TRIAL_PORT"] = str(stack.enter_context(free_port()))
            await self._copy_seed(folder)
            spec = self._spec(task, variables)
            steps = [] if in_place else spec.steps
            env = {**os.environ, **self._program_variables(variables)}
            # Commands that come first may make what a server needs in order to start.
            early = list(takewhile(lambda step: step.command, steps))
            bare, folder = ObservedSession(spec, None), self.suite_file.parent
            await run_steps(early, bare, self.web, folder, env)
            async with self._starting, bare.explaining_faults():
                application = None
                if serve := spec.config.application():
                    started = serving(serve, folder, env, self.web, spec.site, spec.config.timeout)
                    application = await stack.enter_async_context(started)
                session = await self.new_session(spec, application, stack)
            await run_steps(steps[len(early) :], session, self.web, folder, env)
            yield session

    async def _copy_seed(self, target: Path) -> None:
        if name := expand(self.config.trial_dir, self.suite_file):
            try:
                seed = self.suite_file.parent / name
                await asyncio.to_thread(shutil.copytree, seed, target, dirs_exist_ok=True)
            except OSError as error:
                raise TrialFault(f"{name} cannot be copied ({error})") from None

    def _spec(self, task: Task, variables: Mapping[str, str]) -> SessionSpec:
        setup = [
            step.model_dump(by_alias=True, exclude_unset=True) for step in setup_of(task, self.suite_file)
        ]
        written = [self._written, setup]
        settings, setup = expand(written, self.suite_file, variables)
        with masking_errors(Redactor(written)), self._as_bad_input():
            config = type(self.config).model_validate(settings)
            steps = [*steps_of(config.reset), *map(SetupStep.model_validate, setup)]
            served = f"http://{HOST}:{variables['TRIAL_PORT']}" if config.serve else None
            site = Site(config.server_url() or served, config.all_headers())
            for step in steps:
                if step.path is not None:
                    site.headers(site.url(step.path), step.headers)
            observer = Observer(config.sources(), self._suite, task, self.web, site, config.timeout)
        redact = Redactor(written, {config.basic_token(): "${basic_auth}"} if config.basic_auth else {})
        return SessionSpec(config, steps, site, observer, variables, Placeholders(variables), redact)

    @contextlib.contextmanager
    def _as_bad_input(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise BadInput(str(error), self.suite_file, "environment") from None
