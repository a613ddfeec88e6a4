"""What a trial needs from its run, and how it is stopped. The defaults serve a trial that nobody stores."""

from collections.abc import Awaitable

from providers.protocol import Usage
from recorder.records.events import Called, Event
from recorder.records.verdicts import End
from recorder.state.patches import Patch


class TrialEnded(Exception):
    """The trial is over, and is judged as it stands."""

    def __init__(self, end: End, cause: str | None = None) -> None:
        super().__init__(cause or end)
        self.end, self.cause = end, cause


class RunStopped(Exception):
    """The run may not go on, so the trial is left `interrupted`."""


class Log:
    """Where a trial is written as it runs. This one keeps nothing."""

    def start(self, patch: Patch) -> None:
        """Record how this trial's initial state differs from its task's."""

    def add(self, event: Event) -> None:
        """Record an event, as it happens."""

    def stream(self, text: str) -> None:
        """Show the agent's reply so far."""

    def committed(self) -> Awaitable[None]:
        """Done once all that was added is safe from a crash."""
        return _nothing()


class Control:
    def must_wait(self) -> bool:
        return False

    async def wait(self) -> None:
        """Return when the run is no longer paused. Raises `RunStopped` if it may not go on."""

    def holds(self, tool: str) -> bool:
        """Whether a call to this tool must wait for a person."""
        return False

    async def ask(self, trial: str, call: Called) -> tuple[bool, str, str]:
        """Whether the call may be sent, who said so, and why."""
        raise NotImplementedError

    def alert(self, task: str, repeat: int, text: str) -> None:
        """Tell a person at once of something such as a forbidden change."""

    def spend(self, usage: Usage) -> None:
        pass


async def _nothing() -> None:
    pass
