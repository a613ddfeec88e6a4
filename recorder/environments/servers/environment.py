"""The life of a trial on a server: reset, connect, observe, and hide secrets in all that comes back."""

import contextlib
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import httpx

from providers.protocol import ToolSpec
from recorder.environments.observing.observer import Observer
from recorder.environments.protocol import Environment, OutcomeUnknown, Session, ToolResult
from recorder.environments.servers.processes import run_command
from recorder.environments.servers.settings import ServerConfig, Step, steps_of
from recorder.environments.servers.tasks import setup_of
from recorder.environments.web import Site, Web, shown
from recorder.errors import BadInput, TrialFault
from recorder.limits import TOOL_RESULT_BYTES
from recorder.secrets import Redactor, expand, map_texts
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.suite.model import Suite, Task

TRIAL_DIR = "${TRIAL_DIR}"
_LONGEST_FAULT = 600


class Driver(ABC):
    """How the agent's calls reach the server. What it returns or raises may still hold secrets."""

    tools: Sequence[ToolSpec]

    @abstractmethod
    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult: ...

    @abstractmethod
    async def check(self) -> None:
        """Raise `TrialFault` if the trial can no longer be trusted. The state may not show it."""

    async def ask(self, tool: str, args: dict[str, Json], as_text: bool) -> Json:
        """Call a tool of our own, to reset or observe."""
        raise TrialFault(f"{tool!r} is a tool, and only the mcp kind has those")


@dataclass(frozen=True, slots=True)
class Plan:
    """One trial's settings, with every `${NAME}` filled in."""

    config: ServerConfig
    steps: list[Step]
    site: Site
    observer: Observer
    trial_dir: str


class ServerEnvironment(Environment):
    config: ServerConfig

    def __init__(self, config: ServerConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self.web = Web()
        self.written = config.model_dump(by_alias=True, exclude_unset=True)
        self._keys: dict[str, str | list[str]] = {}

    @abstractmethod
    def prepare(self, plan: Plan, suite: Suite) -> None:
        """Load and check what does not need the server. Raise ValueError for a mistake."""

    @abstractmethod
    def connect(self, plan: Plan) -> AbstractAsyncContextManager[Driver]: ...

    async def before_reset(self, plan: Plan) -> None:
        """The trial's folder exists, and nothing has been started."""

    def complete(self, suite: Suite) -> Suite:
        for task in suite.tasks:
            setup_of(task, self.suite_file)
        return suite

    async def start(self, suite: Suite) -> None:
        self._keys = suite.keys
        for number, task in enumerate(suite.tasks):
            if number == 0 or task.setup is not None:
                plan, redact = self._plan(task, TRIAL_DIR)
                if number == 0:
                    with _hidden(redact), self._as_bad_input():
                        self.prepare(plan, suite)

    async def stop(self) -> None:
        await self.web.aclose()

    @contextlib.asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[Session]:
        async with contextlib.AsyncExitStack() as stack:
            folder = tempfile.TemporaryDirectory(prefix="trialscope-", ignore_cleanup_errors=True)
            plan, redact = self._plan(task, os.path.realpath(stack.enter_context(folder)))
            # Commands that come first may make what the server needs in order to start.
            early = list(takewhile(lambda step: step.command, plan.steps))
            with _hidden(redact):
                await self.before_reset(plan)
                await self._reset(early, plan, None)
                driver = await stack.enter_async_context(self.connect(plan))
                await self._reset(plan.steps[len(early) :], plan, driver)
            yield _ServerSession(driver, plan, redact)

    def _plan(self, task: Task, trial_dir: str) -> tuple[Plan, Redactor]:
        setup = [
            step.model_dump(by_alias=True, exclude_unset=True) for step in setup_of(task, self.suite_file)
        ]
        written = [self.written, setup]
        settings, setup = expand(written, self.suite_file, {"TRIAL_DIR": trial_dir})
        with _hidden(Redactor(written)), self._as_bad_input():
            config = type(self.config).model_validate(settings)
            steps = [*steps_of(config.reset), *map(Step.model_validate, setup)]
            site = Site(config.server_url(), config.all_headers())
            for step in steps:
                if step.path is not None:
                    site.headers(site.url(step.path), step.headers)
            keys = Keys(self._keys | task.keys)
            observer = Observer(config.sources(), keys, self.web, site, self.suite_file, config.timeout)
        # With its folder's name masked, each trial starts from an equal state.
        masks = {trial_dir: TRIAL_DIR} | (
            {config.basic_token(): "${basic_auth}"} if config.basic_auth else {}
        )
        return Plan(config, steps, site, observer, trial_dir), Redactor(written, masks)

    async def _reset(self, steps: Sequence[Step], plan: Plan, driver: Driver | None) -> None:
        timeout = plan.config.timeout
        for step in steps:
            try:
                if step.command:
                    env = {**os.environ, "TRIAL_DIR": plan.trial_dir}
                    await run_command(step.command, self.suite_file.parent, env, timeout)
                elif step.path is not None:
                    url = plan.site.url(step.path)
                    headers = plan.site.headers(url, step.headers)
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


class _ServerSession(Session):
    def __init__(self, driver: Driver, plan: Plan, redact: Redactor) -> None:
        self._driver, self._plan, self._redact = driver, plan, redact
        self.tools = [ToolSpec(t.name, redact(t.description), redact(t.parameters)) for t in driver.tools]

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        # The agent sees the folder by this name, so it may use it. It can fill in no other variable.
        args = map_texts(args, lambda text: text.replace(TRIAL_DIR, self._plan.trial_dir))
        with _hidden(self._redact):
            result = await self._driver.call(tool, args, timeout)
        return ToolResult(self._redact(result.value), self._redact(result.error))

    async def observe(self) -> Json:
        with _hidden(self._redact):
            state = await self._plan.observer.observe(self._driver.ask)
            await self._driver.check()
        return self._redact(state)


@contextlib.contextmanager
def _hidden(redact: Redactor) -> Iterator[None]:
    def brief(text: str) -> str:
        line = " ".join(redact(text)[: _LONGEST_FAULT * 10].split())  # cut last, or half a secret might stay
        return line if len(line) <= _LONGEST_FAULT else line[:_LONGEST_FAULT] + "…"

    try:
        yield
    except BadInput as bad:
        raise BadInput(brief(bad.cause), bad.file and redact(str(bad.file)), bad.place) from None
    except TrialFault as fault:
        raise TrialFault(brief(str(fault))) from None
    except OutcomeUnknown as unknown:
        raise OutcomeUnknown(brief(str(unknown)), still_running=unknown.still_running) from None
