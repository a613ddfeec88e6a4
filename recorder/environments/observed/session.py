"""One trial on an observed system."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass

from recorder.environments.observed.application import Application
from recorder.environments.observed.placeholders import Placeholders
from recorder.environments.observed.settings import SetupStep, SystemConfig
from recorder.environments.observing.observer import Observer
from recorder.environments.protocol import OutcomeUnknown, Session, ToolResult
from recorder.environments.servers.http_client import Site
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import masked_error
from recorder.state.codec import Json

_LONGEST_FAULT = 2400  # room for the end of a program's log
_EXIT_SECONDS = 0.2


@dataclass(frozen=True, slots=True)
class SessionSpec:
    """One trial's settings, with every `${NAME}` filled in."""

    config: SystemConfig
    steps: list[SetupStep]
    site: Site
    observer: Observer
    variables: Mapping[str, str]
    placeholders: Placeholders


class ObservedSession(Session):
    def __init__(self, spec: SessionSpec, application: Application | None) -> None:
        self.tools, self.variables = [], spec.variables
        self.spec, self._application = spec, application

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        raise TrialFault(f"{tool} is one of the agent's own tools, so only the agent can call it")

    async def observe(self) -> Json:
        async with self.explaining_faults():
            state = await self.spec.observer.observe(self.ask)
            await self.check()
        return state

    def masked(self, value: Json) -> Json:
        return self.spec.placeholders.put_back(value)

    async def ask(self, tool: str, args: dict[str, Json], as_text: bool) -> Json:
        """Call a tool of our own, to reset or observe."""
        raise TrialFault(f"{tool!r} is a tool, and only the mcp kind has those")

    async def check(self) -> None:
        """Raise `TrialFault` if the trial can no longer be trusted. The state may not show it."""
        if self._application:
            await self._application.check()

    @contextlib.asynccontextmanager
    async def explaining_faults(self) -> AsyncIterator[None]:
        """If the application has ended, its log says more than a refused connection."""
        with brief_errors(self.spec.placeholders):
            try:
                yield
            except TrialFault:
                if self._application:
                    await self._application.check(wait=_EXIT_SECONDS)
                raise


@contextlib.contextmanager
def brief_errors(placeholders: Placeholders) -> Iterator[None]:
    """A server's reply may be a whole page, so errors are cut to one line."""

    def brief(text: str) -> str:
        whole = masked_error(placeholders.put_back(text))  # cut last, or half a secret might stay
        line = " ".join(whole[: _LONGEST_FAULT * 10].split())
        return line if len(line) <= _LONGEST_FAULT else line[:_LONGEST_FAULT] + "…"

    try:
        yield
    except BadInput as bad:
        raise BadInput(brief(bad.cause), bad.file, bad.place) from None
    except TrialFault as fault:
        raise TrialFault(brief(str(fault))) from None
    except OutcomeUnknown as unknown:
        raise OutcomeUnknown(brief(str(unknown)), still_running=unknown.still_running) from None
