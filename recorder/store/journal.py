"""The one writer of a recording process. It commits whatever has queued up, off the event loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from recorder.events import Called, Event, Noted, Said
from recorder.records import Run, Trial, TrialSummary
from recorder.state.codec import Json, dumps
from recorder.state.patches import Patch
from recorder.store.database import Store
from recorder.store.packing import transcript_json
from recorder.store.reviews import refresh_standing, reviewed_among
from recorder.store.runs import next_revision
from recorder.store.tables import chunks
from recorder.store.writing import begin_trials, finish_trials, show_live_texts

_TEXT_SECONDS = 0.1
_SHOWN_CHARACTERS = 200
_STREAMED_CHARACTERS = 4000
_INSERT_CHUNK = chunks.insert()


@dataclass(slots=True)
class _Batch:
    begun: list[TrialSummary] = field(default_factory=list)
    chunks: list[dict[str, Json]] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)
    finished: list[Trial] = field(default_factory=list)
    waiting: list[asyncio.Future[None]] = field(default_factory=list)


class Journal:
    def __init__(self, store: Store, run: Run) -> None:
        self._store, self._run = store, run
        self._thread = ThreadPoolExecutor(1, "trialscope-writer")
        self._batch = _Batch()
        self._touched: dict[TrialEntry, None] = {}
        self._writer: asyncio.Task[None] | None = None
        self._due = False
        self._text_timer: asyncio.TimerHandle | None = None
        self._failure: Exception | None = None

    def begin(self, summary: TrialSummary) -> "TrialEntry":
        self._batch.begun.append(summary)
        self._wake()
        return TrialEntry(self, summary.id)

    def finish(self, entry: "TrialEntry", trial: Trial) -> None:
        self._touched.pop(entry, None)
        self._batch.texts.pop(entry.id, None)
        self._batch.finished.append(trial)
        self._wake()

    def touch(self, entry: "TrialEntry") -> None:
        self._touched[entry] = None
        self._wake()

    def stream(self, trial: str, text: str) -> None:
        """Text arrives token by token, so it waits for the next commit or a short timer."""
        self._batch.texts[trial] = text[-_STREAMED_CHARACTERS:]
        if self._text_timer is None:
            self._text_timer = asyncio.get_running_loop().call_later(_TEXT_SECONDS, self._wake)

    async def committed(self) -> None:
        """Return once all that came before is in the store. After one failed write, nothing more is."""
        future = asyncio.get_running_loop().create_future()
        self._batch.waiting.append(future)
        self._wake()
        await future

    async def close(self) -> None:
        try:
            await self.committed()
        finally:
            self._thread.shutdown(wait=False)

    def _wake(self) -> None:
        self._due = True
        if self._writer is None:
            self._writer = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        while self._due:
            batch, self._batch, self._due = self._batch, _Batch(), False
            batch.chunks = [entry.take_chunk() for entry in self._touched]
            self._touched.clear()
            if self._text_timer:
                self._text_timer.cancel()
                self._text_timer = None
            if not self._failure and (batch.begun or batch.chunks or batch.texts or batch.finished):
                try:
                    await asyncio.get_running_loop().run_in_executor(self._thread, self._write, batch)
                except Exception as error:
                    self._failure = error
            for future in batch.waiting:
                if not future.done():
                    future.set_exception(self._failure) if self._failure else future.set_result(None)
        self._writer = None

    def _write(self, batch: _Batch) -> None:
        with self._store.writing() as connection:
            revision = next_revision(connection, self._run.id) if batch.begun or batch.finished else 0
            begin_trials(connection, revision, batch.begun)
            if batch.chunks:
                connection.execute(_INSERT_CHUNK, batch.chunks)
            show_live_texts(connection, batch.texts)
            if batch.finished:
                finish_trials(connection, self._run, revision, batch.finished)
                ids = [trial.summary.id for trial in batch.finished]
                refresh_standing(connection, revision, reviewed_among(connection, ids))


class TrialEntry:
    """Where one running trial writes."""

    def __init__(self, journal: Journal, trial_id: str) -> None:
        self.id = trial_id
        self._journal = journal
        self._events: list[Event] = []
        self._start: Patch = []
        self._position = self._step = 0
        self._latest: Said | Called | None = None
        self._streaming = False

    def start(self, patch: Patch) -> None:
        self._start = patch

    def add(self, event: Event) -> None:
        self._events.append(event)
        if isinstance(event, Called):
            self._step, self._latest = event.step, event
        elif isinstance(event, Said) and event.text:
            self._latest = event
        if self._streaming:
            self._streaming = False
            self._journal.stream(self.id, "")
        self._journal.touch(self)

    def stream(self, text: str) -> None:
        self._streaming = True
        self._journal.stream(self.id, text)

    async def committed(self) -> None:
        await self._journal.committed()

    def take_chunk(self) -> dict[str, Json]:
        events, start, self._events, self._start = self._events, self._start, [], []
        self._position += 1
        alerts = [event.text for event in events if isinstance(event, Noted) and event.kind == "forbidden"]
        return {
            "trial": self.id,
            "position": self._position,
            "step": self._step,
            "activity": _activity(self._latest),
            "alert": "; ".join(alerts) or None,
            "data": dumps(transcript_json(events, start, [])),
        }


def _activity(event: Said | Called | None) -> str | None:
    if isinstance(event, Called):
        return f"{event.tool} {dumps(event.args)[:_SHOWN_CHARACTERS].decode(errors='ignore')}"
    return f"{event.role}: {event.text[:_SHOWN_CHARACTERS]}" if event else None
