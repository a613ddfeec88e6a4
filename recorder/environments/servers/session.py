"""One trial on a server. Secrets are taken out of all that comes back."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from providers.protocol import ToolSpec
from recorder.environments.observing.observer import Observer
from recorder.environments.protocol import OutcomeUnknown, Session, ToolResult
from recorder.environments.servers.http_client import Site
from recorder.environments.servers.late_calls import LateCalls
from recorder.environments.servers.settings import ServerConfig, SetupStep
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import Redactor, map_texts
from recorder.state.codec import Json
from recorder.suite.model import Suite

TRIAL_DIR = "${TRIAL_DIR}"
_LONGEST_FAULT = 600


class Driver(ABC):
    """How the agent's calls reach the server. What it returns or raises may still hold secrets."""

    tools: Sequence[ToolSpec]

    @abstractmethod
    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult: ...

    async def check(self) -> None:  # noqa: B027
        """Raise `TrialFault` if the trial can no longer be trusted. The state may not show it."""

    async def ask(self, tool: str, args: dict[str, Json], as_text: bool) -> Json:
        """Call a tool of our own, to reset or observe."""
        raise TrialFault(f"{tool!r} is a tool, and only the mcp kind has those")


@dataclass(frozen=True, slots=True)
class SessionSpec:
    """One trial's settings, with every `${NAME}` filled in."""

    config: ServerConfig
    steps: list[SetupStep]
    site: Site
    observer: Observer
    trial_dir: str
    redact: Redactor


class ServerSession(Session):
    def __init__(self, driver: Driver, spec: SessionSpec, suite: Suite, late: LateCalls | None) -> None:
        self._driver, self._spec, self._suite, self._late = driver, spec, suite, late
        self._redact = redact = spec.redact
        self.tools = [ToolSpec(t.name, redact(t.description), redact(t.parameters)) for t in driver.tools]

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        # The agent sees the folder by this name, so it may use it. It can fill in no other variable.
        args = map_texts(args, lambda text: text.replace(TRIAL_DIR, self._spec.trial_dir))
        with masking_errors(self._redact):
            if self._late and self._suite.policy(tool).effect != "read":
                result = await self._late.within(tool, self._driver.call(tool, args, math.inf), timeout)
            else:
                result = await self._driver.call(tool, args, timeout)
        return ToolResult(self._redact(result.value), self._redact(result.error))

    async def observe(self) -> Json:
        with masking_errors(self._redact):
            state = await self._spec.observer.observe(self._driver.ask)
            await self._driver.check()
        if self._late:
            self._late.check()
        return self._redact(state)


@contextlib.contextmanager
def masking_errors(redact: Redactor) -> Iterator[None]:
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
