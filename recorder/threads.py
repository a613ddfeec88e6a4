"""Runs users' functions off the event loop, so that one that hangs cannot hold up the run."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar, cast

from recorder.errors import OutcomeUnknown

T = TypeVar("T")
Finished: TypeAlias = tuple[Any, BaseException | None]
Job: TypeAlias = tuple[Callable[[], Any], asyncio.Future[Finished | None], float]
"""A call, where its outcome goes, and the seconds after which that is None instead."""
_CANCEL_GRACE_SECONDS = 1.0
_SLOW_CALL_SECONDS = 0.01


class Caller:
    """Hands calls to some thread, one after another, and gives up on one that takes too long."""

    def __init__(self, submit: Callable[[Job], None]) -> None:
        self.stuck = False
        """True once a call outlived its wait. Whatever that call can reach must not be used again."""
        self._submit = submit

    async def run(self, call: Callable[[], T], timeout: float) -> T:
        """Return or raise what `call` does. Raises `OutcomeUnknown` if it is still going at the timeout."""
        finished: asyncio.Future[Finished | None] = asyncio.Future()
        self._submit((call, finished, timeout))
        self.stuck = True
        if (outcome := await finished) is None:
            raise OutcomeUnknown(f"no reply within {timeout:g} s", still_running=True)
        self.stuck = False
        value, error = outcome
        if error:
            raise error if isinstance(error, Exception) else RuntimeError(f"the tool raised {error!r}")
        return cast(T, value)


class ToolThread(Caller):
    """A thread of its own. A daemon, since Python would wait at exit for a pool's hung thread."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        super().__init__(self._start)
        threading.Thread(target=self._work, name="trialscope-tool", daemon=True).start()

    def close(self) -> None:
        self._jobs.put(None)

    def _start(self, job: Job) -> None:
        self._jobs.put(job)
        _time_out(*job[1:])

    def _work(self) -> None:
        while job := self._jobs.get():
            call, finished, _ = job
            outcome = _attempt(call)
            with contextlib.suppress(RuntimeError):  # the run ended while the call hung
                finished.get_loop().call_soon_threadsafe(_resolve, finished, outcome)


class _JobBatch:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.jobs: deque[Job] = deque()
        """Those that no thread has taken yet."""
        self.all_jobs: list[Job] = []
        self._done: deque[tuple[asyncio.Future[Finished | None], Finished]] = deque()

    def work(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                call, finished, _ = self.jobs.popleft()
                if not finished.done():  # a call that nobody waits for any more is never started
                    self._done.append((finished, _attempt(call)))

    def deliver(self) -> None:
        while self._done:
            _resolve(*self._done.popleft())


class ThreadPool:
    """Calls that arrive together share one thread, unless one is slow: waking a thread outlasts most tools.

    With `ThreadPoolExecutor`, 16 trials at once on a small state take 1.5 times the CPU.
    """

    def __init__(self) -> None:
        self._next_batch: _JobBatch | None = None
        self._batches: SimpleQueue[_JobBatch | None] = SimpleQueue()
        self._idle: deque[None] = deque()
        self._threads = 0

    def submit(self, job: Job) -> None:
        if self._next_batch is None:
            self._next_batch = _JobBatch()
            self._next_batch.loop.call_soon(self._dispatch, self._next_batch)
        self._next_batch.jobs.append(job)

    def close(self) -> None:
        for _ in range(self._threads):
            self._batches.put(None)

    def _dispatch(self, batch: _JobBatch) -> None:
        self._next_batch = None
        batch.all_jobs = list(batch.jobs)
        batch.loop.call_later(_SLOW_CALL_SECONDS, self._time_slow_calls, batch)
        self._wake_one(batch)

    def _time_slow_calls(self, batch: _JobBatch) -> None:
        """Gives a timer to each call that is still going. One for every call costs more than most tools."""
        self._add_threads(batch)
        for _, finished, timeout in batch.all_jobs:
            if not finished.done():
                _time_out(finished, timeout - _SLOW_CALL_SECONDS)

    def _add_threads(self, batch: _JobBatch) -> None:
        waiting = len(batch.jobs)
        batch.deliver()
        for _ in range(waiting):
            self._wake_one(batch)
        if waiting:
            batch.loop.call_later(_SLOW_CALL_SECONDS, self._add_threads, batch)

    def _wake_one(self, batch: _JobBatch) -> None:
        if self._idle:
            self._idle.pop()
        else:
            self._threads += 1
            threading.Thread(target=self._serve, name="trialscope-tool", daemon=True).start()
        self._batches.put(batch)

    def _serve(self) -> None:
        while batch := self._batches.get():
            batch.work()
            self._idle.append(None)
            with contextlib.suppress(RuntimeError):  # the run ended while a call hung
                batch.loop.call_soon_threadsafe(batch.deliver)


class ToolLoop:
    """One event loop for all async tools, so that they can share clients and locks."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        return self._loop is not None and bool(asyncio.all_tasks(self._loop))

    def wait_for(self, call: Callable[[], Awaitable[T]], timeout: float) -> T:
        """Blocks, so call it through a `Caller`, with `with_grace(timeout)` as that caller's limit."""

        async def bounded() -> T:
            try:
                async with asyncio.timeout(timeout) as limit:
                    return await call()
            except TimeoutError:
                if limit.expired():
                    raise OutcomeUnknown(f"no reply within {timeout:g} s") from None
                raise
            except SystemExit as error:
                raise RuntimeError(f"the tool raised {error!r}") from None

        return asyncio.run_coroutine_threadsafe(bounded(), self._running()).result()

    @staticmethod
    def with_grace(timeout: float) -> float:
        return timeout + _CANCEL_GRACE_SECONDS

    def close(self) -> None:
        """Also used to leave behind a loop that a tool has blocked: the next call gets a new one."""
        with self._lock:
            loop, self._loop = self._loop, None
        if loop:
            loop.call_soon_threadsafe(lambda: loop.create_task(_stop_when_idle()))

    def _running(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(
                    target=_run_loop, args=(self._loop,), name="trialscope-loop", daemon=True
                ).start()
            return self._loop


def _attempt(call: Callable[[], Any]) -> Finished:
    try:
        return call(), None
    except BaseException as error:
        return None, error


def _time_out(finished: asyncio.Future[Finished | None], seconds: float) -> None:
    timer = finished.get_loop().call_later(seconds, _resolve, finished, None)
    finished.add_done_callback(lambda _: timer.cancel())


def _resolve(finished: asyncio.Future[Finished | None], outcome: Finished | None) -> None:
    if not finished.done():
        finished.set_result(outcome)


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.closing(loop):
        loop.run_forever()


async def _stop_when_idle() -> None:
    if others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others)
    asyncio.get_running_loop().stop()
