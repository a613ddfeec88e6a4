"""What the kinds whose state is a Python mapping share: a pool of live copies, reset between trials."""

import threading
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

from providers.protocol import ToolSpec
from recorder.environments.protocol import Environment, Session, ToolResult
from recorder.environments.python.live_state import LiveState
from recorder.environments.python.snapshots import OverLimit, Snapshot
from recorder.errors import TrialFault
from recorder.limits import MIB, STATE_BYTES
from recorder.state.codec import Json, NotJson
from recorder.state.patches import apply_patch, make_patch
from recorder.suite.model import Task
from recorder.threads import Caller, ThreadPool

_OUR_THREADS = ("trialscope-", "asyncio_")


class InMemoryEnvironment(Environment):
    shared = False
    tools: Sequence[ToolSpec]
    baseline: Snapshot
    """`start` sets both."""

    def __init__(self, config: Any, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self._idle: list[LiveState] = []
        self._threads = ThreadPool()

    @abstractmethod
    async def invoke(
        self, thread: Caller, state: dict[str, Json], tool: str, args: dict[str, Json], timeout: float
    ) -> ToolResult:
        """Run a tool off the event loop."""

    def has_tasks_running(self) -> bool:
        """Whether an async tool may have left work behind."""
        return False

    def initial_state(self, task: Task) -> Json:
        return self.baseline.value

    def open(self, task: Task) -> AbstractAsyncContextManager[Session]:
        return self._session(self.initial_state(task))

    def open_at(self, task: Task, state: Json) -> AbstractAsyncContextManager[Session]:
        return self._session(apply_patch(self.baseline.value, make_patch(self.baseline.value, state)))

    async def stop(self) -> None:
        self._idle.clear()
        self._threads.close()

    @asynccontextmanager
    async def _session(self, state: Json) -> AsyncIterator[Session]:
        if self._idle:
            live_state = self._idle.pop()
            live_state.reset(untouched_since_snapshot=True)
        else:
            live_state = LiveState(self.baseline)
        if state is not self.baseline.value:
            live_state.become(state)
        session = _InMemorySession(self, live_state, Caller(self._threads.submit))
        try:
            yield session
        finally:
            if not session.cut_off and not session.unobserved:
                self._idle.append(live_state)


class _InMemorySession(Session):
    self_contained = True

    def __init__(self, environment: InMemoryEnvironment, live_state: LiveState, thread: Caller) -> None:
        self.tools = environment.tools
        self.cut_off = False
        """A call that was cut off, or a thread that it left, may yet write, so this copy is not reused."""
        self.unobserved = False
        self._environment, self._live_state, self._thread = environment, live_state, thread
        self._last_tool: str | None = None

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        self._last_tool, was_cut_off, self.cut_off = tool, self.cut_off, True
        self.unobserved = True
        threads = threading.enumerate()
        result = await self._environment.invoke(self._thread, self._live_state.live, tool, args, timeout)
        left_a_thread = (now := threading.enumerate()) != threads and any(
            not thread.name.startswith(_OUR_THREADS) for thread in set(now).difference(threads)
        )
        self.cut_off = was_cut_off or left_a_thread
        if left_a_thread or self._environment.has_tasks_running():
            self.self_contained = False  # the state may now change between calls
        return result

    async def observe(self) -> Json:
        if self._last_tool is None:
            return self._live_state.last
        try:
            state = self._live_state.snapshot()
        except NotJson as error:
            raise TrialFault(f"after {self._last_tool} the state is not JSON: {error}") from None
        except OverLimit as error:
            error.__traceback__ = None  # which holds the serialised state
            raise TrialFault(f"after {self._last_tool}, in the state, {error}") from None
        except RuntimeError:
            if not self._thread.stuck:
                raise
            return self._live_state.last  # a call that is still running changed a mapping as we read it
        self.unobserved = False
        if self._live_state.size > STATE_BYTES:
            raise TrialFault(
                f"after {self._last_tool} the state is over the limit of {STATE_BYTES // MIB} MiB"
            )
        return state
