"""The life of a trial on a server: fill in its settings, reset the server and connect."""

import contextlib
import os
import tempfile
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import takewhile
from pathlib import Path

import httpx

from recorder.environments.observing.observer import Observer
from recorder.environments.protocol import Environment, OutcomeUnknown, Session
from recorder.environments.servers.http_client import HttpClient, Site, shown
from recorder.environments.servers.late_calls import LateCalls
from recorder.environments.servers.processes import run_command
from recorder.environments.servers.session import (
    TRIAL_DIR,
    Driver,
    ServerSession,
    SessionSpec,
    masking_errors,
)
from recorder.environments.servers.settings import ServerConfig, SetupStep, setup_of, steps_of
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import Redactor, expand
from recorder.limits import TOOL_RESULT_BYTES
from recorder.state.keys import Keys
from recorder.suite.model import Suite, Task


class ServerEnvironment(Environment):
    config: ServerConfig
    _suite: Suite

    def __init__(self, config: ServerConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self.web = HttpClient()
        self._written = config.model_dump(by_alias=True, exclude_unset=True)
        self._late = LateCalls()

    @abstractmethod
    def prepare(self, spec: SessionSpec) -> None:
        """Load and check what does not need the server. Raise ValueError for a mistake."""

    @abstractmethod
    def connect(self, spec: SessionSpec) -> AbstractAsyncContextManager[Driver]: ...

    async def before_reset(self, spec: SessionSpec) -> None:
        """The trial's folder exists, and nothing has been started."""

    def complete(self, suite: Suite) -> Suite:
        for task in suite.tasks:
            setup_of(task, self.suite_file)
        return suite

    async def start(self, suite: Suite) -> None:
        self._suite = suite
        for number, task in enumerate(suite.tasks):
            if number == 0 or task.setup is not None:
                spec = self._spec(task, TRIAL_DIR)
                if number == 0:
                    with masking_errors(spec.redact), self._as_bad_input():
                        self.prepare(spec)

    async def stop(self) -> None:
        await self._late.abandon()
        await self.web.aclose()

    @contextlib.asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[Session]:
        async with contextlib.AsyncExitStack() as stack:
            folder = tempfile.TemporaryDirectory(prefix="trialscope-", ignore_cleanup_errors=True)
            spec = self._spec(task, os.path.realpath(stack.enter_context(folder)))
            # Commands that come first may make what the server needs in order to start.
            early = list(takewhile(lambda step: step.command, spec.steps))
            with masking_errors(spec.redact):
                await self._late.before_reset()
                await self.before_reset(spec)
                await self._reset(early, spec, None)
                driver = await stack.enter_async_context(self.connect(spec))
                await self._reset(spec.steps[len(early) :], spec, driver)
            shared = spec.config.server_url() is not None and not self.isolated
            try:
                yield ServerSession(driver, spec, self._suite, self._late if shared else None)
            finally:
                self._late.end_trial(stack)

    def _spec(self, task: Task, trial_dir: str) -> SessionSpec:
        setup = [
            step.model_dump(by_alias=True, exclude_unset=True) for step in setup_of(task, self.suite_file)
        ]
        written = [self._written, setup]
        settings, setup = expand(written, self.suite_file, {"TRIAL_DIR": trial_dir})
        with masking_errors(Redactor(written)), self._as_bad_input():
            config = type(self.config).model_validate(settings)
            steps = [*steps_of(config.reset), *map(SetupStep.model_validate, setup)]
            site = Site(config.server_url(), config.all_headers())
            for step in steps:
                if step.path is not None:
                    site.headers(site.url(step.path), step.headers)
            keys = Keys(self._suite.keys | task.keys)
            observer = Observer(config.sources(), keys, self.web, site, self.suite_file, config.timeout)
        # With its folder's name masked, each trial starts from an equal state.
        masks = {trial_dir: TRIAL_DIR} | (
            {config.basic_token(): "${basic_auth}"} if config.basic_auth else {}
        )
        return SessionSpec(config, steps, site, observer, trial_dir, Redactor(written, masks))

    async def _reset(self, steps: Sequence[SetupStep], spec: SessionSpec, driver: Driver | None) -> None:
        timeout = spec.config.timeout
        for step in steps:
            try:
                if step.command:
                    env = {**os.environ, "TRIAL_DIR": spec.trial_dir}
                    await run_command(step.command, self.suite_file.parent, env, timeout)
                elif step.path is not None:
                    url = spec.site.url(step.path)
                    headers = spec.site.headers(url, step.headers)
                    request = httpx.Request(step.method, url, json=step.body, headers=headers)
                    reply = await self.web.ask(request, timeout, TOOL_RESULT_BYTES)
                    if not reply.head.is_success and reply.head.status_code not in step.accept:
                        raise TrialFault(f"{shown(request)} gave {reply.summary}")
                elif driver:
                    await driver.ask(str(step.tool), step.args, as_text=True)
            except (TrialFault, OutcomeUnknown) as fault:
                raise TrialFault(f"the reset failed: {fault}") from None

    @contextlib.contextmanager
    def _as_bad_input(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise BadInput(str(error), self.suite_file, "environment") from None
