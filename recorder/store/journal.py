"""The one writer of a recording process. It commits whatever has queued up, in order."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from recorder.errors import StoreFailure
from recorder.inputs.secrets import masked_so_far
from recorder.records.events import ALERT_KINDS, Called, Event, Noted, Said
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary
from recorder.state.codec import Json, dumps
from recorder.state.patches import Patch
from recorder.store.database import Store
from recorder.store.packing import serialised_transcript, storable
from recorder.store.reviews import refresh_standing, reviewed_in
from recorder.store.runs import add_tasks, next_revision
from recorder.store.trial_writes import add_chunks, begin_trials, finish_trials, show_live_texts
from recorder.trial.hooks import Log

_BATCHING_SECONDS = 0.005
_TEXT_SECONDS = 0.1
_SHOWN_CHARACTERS = 240
_STREAMED_CHARACTERS = 4000
# Only the thread's connection folds the log into the database, so it must get a turn now and then.
_INLINE_COMMITS_IN_A_ROW = 100


class _InlineWriter:
    """Commits to SQLite on the event loop, and leaves whatever would wait for a lock to the writer's thread.

    With every commit on that thread, one trial at a time on a small state takes 1.5 times the CPU.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._cleanup = ExitStack()
        self._connection: Connection | None = None
        self._commits = 0

    def attempt(self, write: Callable[[Connection], None]) -> bool:
        """Returns whether `write` was committed. Its first statement must be one that writes."""
        self._commits += 1
        if self._commits % _INLINE_COMMITS_IN_A_ROW == 0:
            return False
        try:
            connection = self._connection or self._connect()
            try:
                write(connection)
                connection.commit()
            except BaseException:
                connection.rollback()
                raise
        except (DBAPIError, StoreFailure):
            return False
        return True

    def close(self) -> None:
        with suppress(StoreFailure):
            self._cleanup.close()

    def _connect(self) -> Connection:
        connection = self._cleanup.enter_context(self._store.connected("written"))
        driver = connection.connection.driver_connection
        connection.detach()  # its settings must not reach the pool
        connection.exec_driver_sql("PRAGMA busy_timeout=0")
        connection.exec_driver_sql("PRAGMA wal_autocheckpoint=0")
        assert driver is not None
        driver.isolation_level = "IMMEDIATE"
        self._connection = connection
        return connection


@dataclass(slots=True)
class _Batch:
    tasks: list[TaskRecord] = field(default_factory=list)
    begun: list[TrialSummary] = field(default_factory=list)
    chunks: list[dict[str, Json]] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)
    finished: list[TrialRecord] = field(default_factory=list)
    converted: dict[str, list[Json]] = field(default_factory=dict)
    waiting: list[asyncio.Future[None]] = field(default_factory=list)


class Journal:
    """A commit starts at once when someone waits for it. Other events wait a moment, to share one."""

    def __init__(self, store: Store, run: RunRecord) -> None:
        self._store, self._run = store, run
        self._thread = ThreadPoolExecutor(1, "trialscope-writer")
        self._inline = _InlineWriter(store) if store.file and not store.is_guarded else None
        self._batch = _Batch()
        self._touched: dict[TrialEntry, None] = {}
        self._streams: dict[str, str] = {}
        self._showing_text: set[str] = set()
        self._writer: asyncio.Task[None] | None = None
        self._due = False
        self._timer: asyncio.TimerHandle | None = None
        self._failure: Exception | None = None

    def begin(self, summary: TrialSummary, new_task: TaskRecord | None = None) -> "TrialEntry":
        """`new_task` is for a run whose tasks are not known at its start."""
        if new_task:
            self._batch.tasks.append(new_task)
        self._batch.begun.append(summary)
        self._wake_soon()
        return TrialEntry(self, summary.id)

    def finish(self, entry: "TrialEntry", trial: TrialRecord) -> None:
        self._touched.pop(entry, None)
        self._streams.pop(entry.id, None)
        self._showing_text.discard(entry.id)
        self._batch.finished.append(trial)
        self._batch.converted[entry.id] = entry.converted
        self._wake()

    def touch(self, entry: "TrialEntry") -> None:
        """A new event ends the text that the trial was streaming."""
        self._touched[entry] = None
        self._streams.pop(entry.id, None)
        if entry.id in self._showing_text:
            self._showing_text.remove(entry.id)
            self._batch.texts[entry.id] = ""
        self._wake_soon()

    def stream(self, trial: str, text: str) -> None:
        """Text arrives token by token, and is written a few times a second."""
        if not self._streams:
            asyncio.get_running_loop().call_later(_TEXT_SECONDS, self._show_texts)
        self._streams[trial] = text

    def committed(self) -> asyncio.Future[None]:
        """Done once all that came before is in the store. After one failed write, nothing more is."""
        future = asyncio.get_running_loop().create_future()
        self._batch.waiting.append(future)
        self._wake()
        return future

    async def close(self) -> None:
        self._streams.clear()
        task = asyncio.current_task()
        if interrupted := bool(task and task.cancelling()):
            self._store.stop_waiting()
        try:
            await self.committed()
        except StoreFailure:
            if not interrupted:
                raise
        finally:
            self._thread.shutdown(wait=False)
            if self._inline:
                self._inline.close()

    def _show_texts(self) -> None:
        if self._streams:
            for trial, text in self._streams.items():
                self._batch.texts[trial] = masked_so_far(text)[-_STREAMED_CHARACTERS:]
            self._showing_text.update(self._streams)
            self._streams.clear()
            self._wake()

    def _wake_soon(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_BATCHING_SECONDS, self._wake)

    def _wake(self) -> None:
        self._due = True
        if self._writer is None:
            self._writer = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        while self._due:
            batch, self._batch, self._due = self._batch, _Batch(), False
            batch.chunks = [entry.take_chunk() for entry in self._touched]
            self._touched.clear()
            if self._timer:
                self._timer.cancel()
                self._timer = None
            if not self._failure:
                try:
                    await self._commit(batch)
                except Exception as error:
                    self._failure = error
            for future in batch.waiting:
                if not future.done():
                    future.set_exception(self._failure) if self._failure else future.set_result(None)
        self._writer = None

    async def _commit(self, batch: _Batch) -> None:
        if not (batch.begun or batch.chunks or batch.texts or batch.finished):
            return
        if not (self._inline and self._inline.attempt(partial(self._write, batch))):
            await asyncio.get_running_loop().run_in_executor(self._thread, self._write_on_thread, batch)

    def _write_on_thread(self, batch: _Batch) -> None:
        with self._store.writing() as connection:
            self._write(batch, connection)

    def _write(self, batch: _Batch, connection: Connection) -> None:
        revision = next_revision(connection, self._run.id) if batch.begun or batch.finished else 0
        if batch.tasks:
            add_tasks(self._store, connection, self._run, batch.tasks)
        begin_trials(connection, revision, batch.begun)
        add_chunks(connection, batch.chunks)
        show_live_texts(connection, batch.texts)
        if batch.finished:
            finish_trials(connection, self._run, revision, batch.finished, batch.converted)
            refresh_standing(connection, revision, reviewed_in(connection, self._run.id, revision))


class TrialEntry(Log):
    """Where one running trial writes."""

    def __init__(self, journal: Journal, trial_id: str) -> None:
        self.id = trial_id
        self.converted: list[Json] = []
        """The events of its chunks as JSON, which the transcript need not make again."""
        self._journal = journal
        self._events: list[Event] = []
        self._start: Patch = []
        self._position = self._step = 0
        self._latest: Said | Called | None = None
        self._is_streaming = False

    def start(self, patch: Patch) -> None:
        self._start = patch

    def add(self, event: Event) -> None:
        self._events.append(event)
        if len(self._events) == 1 or self._is_streaming:
            self._is_streaming = False
            self._journal.touch(self)

    def stream(self, text: str) -> None:
        self._is_streaming = True
        self._journal.stream(self.id, text)

    def committed(self) -> Awaitable[None]:
        return self._journal.committed()

    def take_chunk(self) -> dict[str, Json]:
        events, start, self._events, self._start = self._events, self._start, [], []
        self._position += 1
        alerts = []
        for event in events:
            if type(event) is Called:
                self._step, self._latest = event.step, event
            elif type(event) is Said and event.text:
                self._latest = event
            elif type(event) is Noted and event.kind in ALERT_KINDS:
                alerts.append(event.text)
        chunk, data = serialised_transcript(events, start, [])
        activity = _activity(self._latest)
        self.converted += chunk["events"]
        return {
            "trial": self.id,
            "position": self._position,
            "step": self._step,
            "activity": activity
            if len(activity) <= _SHOWN_CHARACTERS
            else storable(activity)[:_SHOWN_CHARACTERS],
            "alert": "; ".join(alerts) or None,
            "data": data,
        }


def _activity(event: Said | Called | None) -> str:
    """A line for an event. It is much longer than is shown, so that a secret is masked before it is cut."""
    if isinstance(event, Called):
        return f"{event.tool} {dumps(event.args)[:_STREAMED_CHARACTERS].decode(errors='ignore')}"
    return f"{event.role}: {event.text[:_STREAMED_CHARACTERS]}" if event else ""
