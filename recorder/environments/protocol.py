"""The whole contract for an environment.

Raise `BadInput` for a mistake in the suite or its files, which stops the command, and `TrialFault` when
the system is down or answers nonsense, which makes one trial an `error`. Neither text may hold a secret.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar

from providers.protocol import ToolSpec
from recorder.errors import BadInput, TrialFault
from recorder.errors import OutcomeUnknown as OutcomeUnknown
from recorder.inputs.secrets import expand
from recorder.records.coverage import BlindSpot
from recorder.state.codec import Json, to_text
from recorder.suite.model import Fault, Section, Suite, Task

through_relay: ContextVar[Callable[[Mapping[str, str], Path, Sequence[str]], dict[str, str]]] = ContextVar(
    "through_relay", default=lambda env, cwd, command: dict(env)
)
"""Given a service's environment, folder and command, this returns the environment with the relay in it."""


class AgentEnv(Section):
    """The key that every kind takes. The registry adds it to a `Config` that lacks it."""

    agent_env: dict[str, str | int | float | bool] = {}
    """Variables for an `--agent` program. They may name `${TRIAL_DIR}` and the trial's other variables."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    value: Json = None
    """Any JSON, never changed afterwards. Text reaches the agent as it is, and the rest as JSON."""
    error: str | None = None
    """Set when the tool refused or failed. The agent reads this instead."""
    ends_conversation: bool = False


@dataclass(frozen=True, slots=True)
class Storage:
    """Where a part of the state is kept, as the suite wrote it. A part on a server has neither place."""

    path: tuple[str, ...]
    sql: str | None = None
    """The URL of a database."""
    files: str | None = None
    as_text: bool = False
    """Files stand in the state as their text, whatever their names."""
    partial: bool = False
    """The state holds only a selection of what is kept there."""


class FaultAfterRead(TrialFault):
    """`observe` read the state well, but the trial cannot go on. The state may show a forbidden change."""

    def __init__(self, cause: str, state: Json) -> None:
        super().__init__(cause)
        self.state = state


class RunningService(ABC):
    """A process that the trial started."""

    url: str

    @abstractmethod
    def stderr(self) -> str:
        """The end of its stderr, or of its stdout if that is all it wrote."""

    @abstractmethod
    async def exit_code(self, wait: float = 0.3) -> int | None:
        """Gives its exit code, negative for a signal, or None if it still runs after `wait` seconds."""


class Session(ABC):
    """One trial's hold on the system. Its methods are never called at the same time."""

    tools: Sequence[ToolSpec]
    """What the agent may call. Only these names reach `call`, which may change the list."""

    instructions: str = ""
    """What the system says about using its tools. The agent gets it."""

    variables: Mapping[str, str] = MappingProxyType({})
    """Where the trial's own copy of the system is, such as `TRIAL_DIR`."""

    self_contained: bool = False
    """True where nothing but `call` can change the state, which saves a last look at it."""

    works_in_background: bool = False
    """True where a process of the trial may go on changing the state after the agent has answered."""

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

    def redirected(
        self, env: Mapping[str, str], cwd: Path | None = None, command: Sequence[str] = ()
    ) -> dict[str, str]:
        """New values for those of a program's variables that would lead it past the trial's own system."""
        return {}

    def column_types(self) -> dict[str, str]:
        """The types of the state's values, as `state/columns.py` describes them. Ask after `observe`."""
        return {}

    async def blind_spots(self) -> Sequence[BlindSpot]:
        """What `observe` may have missed. It is asked after the last read of a trial."""
        return ()

    def inject(self, faults: Sequence[Fault], on_fault: Callable[[str], None]) -> None:  # noqa: B027
        """Arms the faults that name a service. `on_fault` is told of each as it strikes."""

    def speak_to(self, service: str) -> RunningService:
        """Makes a service the agent under test, so that its end is no longer a fault of the environment."""
        raise TrialFault(f"the environment starts no service {service!r}")

    def generated_values(self) -> Set[str]:
        """Ids that the trial's stand-ins gave in their replies. The state does not hold them."""
        return frozenset()

    def masked(self, value: Json) -> Json:
        """Takes secrets, and names that differ in each trial, out of what the agent saw by its own means."""
        return value


class Environment(ABC):
    Config: ClassVar[type[Section]]
    """The keys under `environment`, without `kind`."""

    isolated: bool = True
    """False for a shared system, on which trials run one at a time."""

    shared: bool | None = None
    """Whether `open` resets a system that others may be using. None where that is not known."""

    takes_state: bool = False
    """True where a task gives its own records as `state`. Other kinds take a `setup`."""

    takes_rows: bool = False
    """True where `setup_from` takes `rows` steps, which are easier to read than `sql`."""

    agent_has_tools: bool = False
    """True where the agent brings its own tools, so a session has none and the relay finds the steps."""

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

    def open_to_read(self, task: Task) -> AbstractAsyncContextManager[Session]:
        """A session on the state that a trial would find, except that a `shared` system is not reset."""
        return self.open(task)

    def open_in_place(self, suite: Suite) -> AbstractAsyncContextManager[Session]:
        """A session on the system itself, with no copy and no reset, for `watch`. It needs no `start`."""
        cause = "only a system that exists apart from a trial can be watched; use `kind: observed`"
        raise BadInput(cause, self.suite_file, "environment")

    def storage(self) -> list[Storage]:
        """Where each part of the state is kept, so that `promote` can write a task's records there."""
        return []

    def setup_from(self, steps: list[dict[str, Json]]) -> Json:
        """A task's `setup` that takes these `sql` and `file` steps, or those of them that it can."""
        return None

    def agent_variables(self, session: Session) -> dict[str, str]:
        """What an agent program gets besides our own environment."""
        return {**session.variables, **self._agent_env(session.variables)}

    def variables_for(self, task: Task, session: Session) -> dict[str, str]:
        """Adds a task's `env` to `agent_variables`. It outranks `agent_env`, which may name it."""
        if own := self._filled(task.env, session.variables):
            session.variables = {**session.variables, **own}
        return self.agent_variables(session) | own

    def _agent_env(self, variables: Mapping[str, str]) -> dict[str, str]:
        return self._filled(self.config.agent_env if isinstance(self.config, AgentEnv) else {}, variables)

    def _filled(
        self, written: dict[str, str | int | float | bool], variables: Mapping[str, str]
    ) -> dict[str, str]:
        filled = expand(written, self.suite_file, variables)
        return {name: value if isinstance(value, str) else to_text(value) for name, value in filled.items()}
