"""Runs users' functions off the event loop, so that one that hangs cannot hold up the run."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

from recorder.environments.protocol import OutcomeUnknown

T = TypeVar("T")
_Finished: TypeAlias = tuple[Any, BaseException | None]
_CANCEL_GRACE_SECONDS = 1.0


class ToolThread:
    """Runs calls one after another. A daemon, since Python would wait at exit for a pool's hung thread."""

    def __init__(self) -> None:
        self.stuck = False
        """True once a call outlived its wait. Whatever that call can reach must not be used again."""
        self._jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[_Finished]] | None] = SimpleQueue()
        threading.Thread(target=self._work, name="trialscope-tool", daemon=True).start()

    async def run(self, call: Callable[[], T], timeout: float) -> T:
        """Return or raise what `call` does. Raises `OutcomeUnknown` if it is still going at the timeout."""
        finished: asyncio.Future[_Finished] = asyncio.get_running_loop().create_future()
        self._jobs.put((call, finished))
        self.stuck = True
        try:
            async with asyncio.timeout(timeout):
                value, error = await finished
        except TimeoutError:
            raise OutcomeUnknown(f"no reply within {timeout:g} s", still_running=True) from None
        self.stuck = False
        if error:
            raise error if isinstance(error, Exception) else RuntimeError(f"the tool raised {error!r}")
        result: T = value
        return result

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            call, finished = job
            outcome: _Finished
            try:
                outcome = call(), None
            except BaseException as error:
                outcome = None, error
            with contextlib.suppress(RuntimeError):  # the run ended while the call hung
                finished.get_loop().call_soon_threadsafe(_resolve, finished, outcome)
            del job, call, finished, outcome  # a reset counts who holds each part of a state


class ToolLoop:
    """One event loop for all async tools, so that they can share clients and locks."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def wait_for(self, call: Callable[[], Awaitable[T]], timeout: float) -> T:
        """Blocks, so call it on a `ToolThread`, with `patience(timeout)` as that thread's own limit."""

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
    def patience(timeout: float) -> float:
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
                threading.Thread(target=_serve, args=(self._loop,), daemon=True).start()
            return self._loop


def _resolve(finished: "asyncio.Future[_Finished]", outcome: _Finished) -> None:
    if not finished.done():
        finished.set_result(outcome)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.closing(loop):
        loop.run_forever()


async def _stop_when_idle() -> None:
    if others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others)
    asyncio.get_running_loop().stop()
