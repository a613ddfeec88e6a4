"""Threads that the trials of a run share.

Waking a thread costs more than most in-memory tools do. So the calls that arrive together go to one
thread, and more threads join only if one of those calls turns out to be slow.
"""

import asyncio
import contextlib
import threading
from collections import deque
from queue import SimpleQueue

from recorder.environments.threads import Finished, Job, attempt, resolve

_PATIENCE_SECONDS = 0.01


class _Batch:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.jobs: deque[Job] = deque()
        self._done: deque[tuple[asyncio.Future[Finished | None], Finished]] = deque()

    def work(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                call, finished = self.jobs.popleft()
                if not finished.done():  # a call that nobody waits for any more is never started
                    self._done.append((finished, attempt(call)))

    def deliver(self) -> None:
        while self._done:
            resolve(*self._done.popleft())


class ThreadPool:
    """Its threads are daemons, and one that hangs is simply never given another batch."""

    def __init__(self) -> None:
        self._gathering: _Batch | None = None
        self._batches: SimpleQueue[_Batch | None] = SimpleQueue()
        self._idle: deque[None] = deque()
        self._threads = 0

    def submit(self, job: Job) -> None:
        if self._gathering is None:
            self._gathering = _Batch()
            self._gathering.loop.call_soon(self._dispatch, self._gathering)
        self._gathering.jobs.append(job)

    def close(self) -> None:
        for _ in range(self._threads):
            self._batches.put(None)

    def _dispatch(self, batch: _Batch) -> None:
        self._gathering = None
        if len(batch.jobs) > 1:
            batch.loop.call_later(_PATIENCE_SECONDS, self._reinforce, batch)
        self._wake_one(batch)

    def _reinforce(self, batch: _Batch) -> None:
        waiting = len(batch.jobs)
        batch.deliver()
        for _ in range(waiting):
            self._wake_one(batch)
        if waiting:
            batch.loop.call_later(_PATIENCE_SECONDS, self._reinforce, batch)

    def _wake_one(self, batch: _Batch) -> None:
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
