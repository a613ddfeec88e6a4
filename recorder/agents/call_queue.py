"""Passes calls to the trial from an agent that runs by itself, in another process, task or thread."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar, assert_never

from recorder.records.events import Called, ChangedOutside, Event, Noted, Returned, Said
from recorder.state.codec import Json

T = TypeVar("T")
_Job: TypeAlias = tuple[Callable[[], Awaitable[Any]], Future[Any]]


class TurnOver(Exception):
    """The turn ended before this job gave a result."""


class CallQueue:
    """Jobs run in order, in the trial's task: its timeout stops one, and an agent that gives up does not."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: asyncio.Queue[_Job | None] = asyncio.Queue()
        self._unanswered: set[Future[Any]] = set()
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, job: Callable[[], Awaitable[T]]) -> Future[T]:
        """From any thread."""
        answer: Future[T] = Future()
        answer.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                answer.set_exception(TurnOver())
            else:
                self._unanswered.add(answer)
                self._loop.call_soon_threadsafe(self._jobs.put_nowait, (job, answer))
        return answer

    async def ask(self, job: Callable[[], Awaitable[T]]) -> T:
        return await asyncio.wrap_future(self.submit(job))

    async def serve(self, until: asyncio.Future[Any]) -> None:
        """Returns when all that was handed in before `until` is done. Raises what a job raises."""
        until.add_done_callback(lambda _: self._jobs.put_nowait(None))
        while entry := await self._jobs.get():
            job, answer = entry
            answer.set_result(await job())
            with self._lock:
                self._unanswered.discard(answer)

    def close(self) -> None:
        with self._lock:
            self._closed, unanswered, self._unanswered = True, self._unanswered, set()
        for answer in unanswered:
            answer.set_exception(TurnOver())


def messages_so_far(events: Iterable[Event]) -> list[dict[str, Json]]:
    """What the user and the agent told each other. An agent's message holds the steps that led to it."""
    messages: list[dict[str, Json]] = []
    steps: list[dict[str, Json]] = []

    def agent_said(text: str) -> None:
        if text or steps:
            messages.append({"role": "assistant", "text": text, "steps": steps.copy()})
            steps.clear()

    for event in events:
        match event:
            case Called():
                steps.append({"step": event.step, "tool": event.tool, "args": event.args})
            case Returned() if steps:
                steps[-1] |= {"result": event.result, "error": event.error}
            case Said(role="user", relayed=False):
                agent_said("")
                messages.append({"role": "user", "text": event.text})
            case Said(is_reply=True):
                agent_said(event.text)
            case Said() | Returned() | Noted() | ChangedOutside():
                pass
            case _:
                assert_never(event)
    agent_said("")
    return messages


def newest_prompt(messages: list[dict[str, Json]]) -> str:
    return next((message["text"] for message in reversed(messages) if message["role"] == "user"), "")
