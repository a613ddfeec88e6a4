"""The whole contract for an environment.

Raise `BadInput` for a mistake in the suite or its files, which stops the command, and `TrialFault` when
the system is down or answers nonsense, which makes one trial an `error`. Neither text may hold a secret.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from providers.protocol import ToolSpec
from recorder.state.codec import Json
from recorder.suite.model import Section, Suite, Task


@dataclass(frozen=True, slots=True)
class ToolResult:
    value: Json = None
    """Any JSON, never changed afterwards. Text reaches the agent as it is, and the rest as JSON."""
    error: str | None = None
    """Set when the tool refused or failed. The agent reads this instead."""
    ends_conversation: bool = False


class OutcomeUnknown(Exception):
    """The call timed out or lost its connection, so its effect may or may not have happened."""

    def __init__(self, cause: str, *, still_running: bool = False) -> None:
        """`still_running`: we know that the call goes on and cannot stop it, so the trial hands off."""
        super().__init__(cause)
        self.still_running = still_running


class Session(ABC):
    """One trial's hold on the system. Its methods are never called at the same time."""

    tools: Sequence[ToolSpec]
    """What the agent may call. Only these names reach `call`."""

    self_contained: bool = False
    """True where nothing but `call` can change the state, which saves a last look at it."""

    @abstractmethod
    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        """Send the call exactly once, and raise `OutcomeUnknown` after `timeout` seconds.

        Whether to send it again is the trial loop's decision. `args` must not be changed.
        """

    @abstractmethod
    async def observe(self) -> Json:
        """Read the state from the system itself. Nothing may change the returned value afterwards."""

    async def golden(self) -> Json | None:
        """The state that a correct trial leaves, where the system knows it. It replaces the reference's."""
        return None


class Environment(ABC):
    Config: ClassVar[type[Section]]
    """The keys under `environment`, without `kind`."""

    isolated: bool = True
    """False for a shared system, on which trials run one at a time."""

    def __init__(self, config: Any, suite_file: Path) -> None:
        """Keep the settings. Start nothing: `config` may only be getting checked."""
        self.config = config
        self.suite_file = suite_file

    def complete(self, suite: Suite) -> Suite:
        """Add what the system itself supplies: tasks, a policy, keys, tool effects. The suite's own win."""
        return suite

    async def start(self, suite: Suite) -> None:  # noqa: B027
        """Load files and get ready, once for a run and before anything is stored."""

    async def stop(self) -> None:  # noqa: B027
        """Release everything, even after a failed `start`."""

    @abstractmethod
    def open(self, task: Task) -> AbstractAsyncContextManager[Session]:
        """A session on a fresh state, entered and left in one asyncio task. Leaving always cleans up."""

    def open_at(self, task: Task, state: Json) -> AbstractAsyncContextManager[Session] | None:
        """A session on a stored snapshot, for a fork. None where calls must be replayed to reach it."""
        return None
