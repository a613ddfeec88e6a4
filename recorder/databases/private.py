"""A private copy of a database for each trial.

The original is copied once for a run, and that template once for each task's own setup. A trial gets a
copy of a template. When it ends, its changes are undone and the next trial gets the same copy.
"""

import asyncio
import errno
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias, TypeVar

from recorder.databases import Keep
from recorder.databases.address import resolve
from recorder.databases.blocking import (
    CLEAN_UP_SECONDS,
    COPY_SECONDS,
    READ_SECONDS,
    explained,
    wait_for,
    wait_on,
)
from recorder.databases.capture import Capture, Tracker
from recorder.databases.catalog import Catalog, Table
from recorder.databases.copies import LOCK_SECONDS, CleanupProcess, Copies, CopyQueue, cause_of, driver_error
from recorder.databases.dialects import copies_of
from recorder.databases.postgres.catalog import HiddenRows
from recorder.databases.redirect import Redirect
from recorder.databases.scripts import Script, read_script, scripts_of
from recorder.databases.state import Contents, Mask, UnknownTable, read_template
from recorder.errors import BadInput, TrialFault
from recorder.limits import MIB
from recorder.records.coverage import BlindSpot
from recorder.state.codec import Json
from recorder.state.rows import NotKept, Rows
from recorder.suite.model import Task
from recorder.threads import ToolThread

T = TypeVar("T")
Setup: TypeAlias = tuple[Script, ...]
RESTART_SECONDS = 60.0
_USABLE_DISK_SHARE = 0.9
_WORTH_WAITING_ROWS = 100_000
_RETRY_SECONDS = 0.25
_PROGRESS_SECONDS = 2.0
_ORIGINAL_CHANGED = BlindSpot(
    "the original database changed during the trial and its copy did not, so the agent may be writing to it",
    "have the application take its address from TRIAL_DATABASE_URL, or name a database that is idle",
    hides="changes",
    resumable=True,
)
_log = logging.getLogger("trialscope.setup")


@dataclass(frozen=True, slots=True)
class _Template:
    name: str
    contents: Contents


class DatabaseCopy:
    """One trial's copy. Its state is read through our own connections, so it is what was committed."""

    def __init__(self, name: str, copies: Copies, capture: Capture, tracker: Tracker, stamp: object) -> None:
        """`stamp` is that of the original as the trial begins."""
        self.name, self.url, self.redirect = name, copies.url(name), Redirect(copies.original, name)
        self.types = tracker.contents.types
        self.reusable = True
        """Clear it if something that was given the copy may still be running."""
        self.thread = ToolThread()
        self._copies, self._capture, self._tracker, self._stamp = copies, capture, tracker, stamp

    async def observe(self) -> Json:
        with explained():
            return await wait_on(self.thread, partial(self._tracker.read, self._capture), READ_SECONDS)

    async def blind_spots(self) -> list[BlindSpot]:
        """What may have been missed or disturbed. Ask after the last read of the trial."""
        spots = self._capture.blind_spots()
        if not self._tracker.changed:
            with explained():
                spots += await wait_on(self.thread, self._writes_elsewhere, READ_SECONDS)
        return spots

    def _writes_elsewhere(self) -> list[BlindSpot]:
        if not self._copies.original_has_changed(self._stamp):
            return []
        before = self._tracker.contents.values
        self._tracker.read(self._capture)  # a copy that is no part of the state has not been read yet
        return [_ORIGINAL_CHANGED] if self._tracker.contents.values is before else []


class PrivateDatabase:
    copies: Copies
    """`start` sets it."""

    def __init__(
        self,
        url: str,
        suite_file: Path,
        place: str = "environment, url",
        tables: Sequence[str] | None = None,
        keep: Keep = None,
        setup: str | None = None,
        timeout: float = LOCK_SECONDS,
    ) -> None:
        """`url` is as the suite has it, at `place`. `setup` names a file of SQL."""
        self._timeout = timeout
        self._url, self._suite_file, self._place = url, suite_file, place
        self._tables, self._keep, self._setup = tables, keep, setup
        self._cleanup: CleanupProcess | None = None
        self._first_scripts: Setup = ()
        self._templates: dict[tuple[str, ...], _Template] = {}
        self._idle: list[tuple[_Template, str, Capture]] = []
        self._queue = CopyQueue()
        self._preparing = asyncio.Lock()
        self._copies_needed = 2
        self._down_since: float | None = None
        self._doing = ""

    def scripts_of(self, task: Task) -> Setup:
        return scripts_of(task, self._suite_file)

    async def start(self, setups: Sequence[Setup] = ()) -> None:
        """Runs every setup, so that a mistake shows before the first trial."""
        self.copies = copies_of(resolve(self._url, self._suite_file, self._place))
        self.copies.lock_seconds = self._timeout
        self._first_scripts = (read_script(self._suite_file.parent / self._setup),) if self._setup else ()
        self._copies_needed += len({_key(setup) for setup in setups if setup})
        self._cleanup = CleanupProcess(self.copies)
        # A database that is down is each trial's `error`, so every `open` tries again.
        with suppress(TrialFault), explained():
            for setup in [(), *setups]:
                await self._template(setup)

    def table_names(self) -> list[str]:
        return [name for template in self._templates.values() for name in template.contents.values]

    async def stop(self) -> None:
        if cleanup := self._cleanup:
            self._cleanup, self._templates = None, {}
            with suppress(Exception):  # the next run that reaches the database removes them
                await wait_for(self._remove_all, CLEAN_UP_SECONDS)
            cleanup.stop()

    @asynccontextmanager
    async def open(
        self, scripts: Setup = (), at: Path | None = None, mask: Mask | None = None
    ) -> AsyncIterator[DatabaseCopy]:
        """`at` is where a SQLite copy must be. All that writes to it must have ended before leaving."""
        async with self._queue.turn(), self._lent(scripts, at, mask) as copy:
            yield copy

    @asynccontextmanager
    async def _lent(self, scripts: Setup, at: Path | None, mask: Mask | None) -> AsyncIterator[DatabaseCopy]:
        with explained():
            template, name, capture, stamp = await self._acquire_with_retry(scripts, at)
        tracker = Tracker(template.contents, self._tables, mask)
        copy = DatabaseCopy(str(at or name), self.copies, capture, tracker, stamp)
        try:
            yield copy
        finally:
            copy.thread.close()
            # A connection that another thread may still be using is left to the garbage collector.
            release = partial(self._release, name, None if copy.thread.stuck else capture, copy.reusable)
            with suppress(Exception):  # what cannot be removed now is tried again when the run ends
                if await wait_for(release, CLEAN_UP_SECONDS):
                    self._idle.append((template, name, capture))

    async def _acquire_with_retry(
        self, scripts: Setup, at: Path | None
    ) -> tuple[_Template, str, Capture, object]:
        """A server that has answered before may be restarting. All trials share one wait for it."""
        while True:
            try:
                template = await self._template(scripts)
                # An idle copy of another template is removed, so copies never outnumber trials at once.
                self._idle.sort(key=lambda idle: idle[0] is template)
                idle = self._idle.pop() if self._idle else None
                taken = await self._with_progress(partial(self._take, template, idle, at))
            except Exception as error:
                if not (self._templates and self.copies.is_restart(driver_error(error))):
                    raise
                self._down_since = self._down_since or time.monotonic()
                if time.monotonic() - self._down_since > RESTART_SECONDS:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._down_since = None
                return template, *taken

    def _take(
        self, template: _Template, idle: tuple[_Template, str, Capture] | None, at: Path | None
    ) -> tuple[str, Capture, object]:
        stamp = self.copies.original_stamp()
        if idle:
            if idle[0] is template and idle[2].resume(at):
                return *idle[1:], stamp
            self._release(*idle[1:], reusable=False)
        self._doing = "copying the database for a trial"
        name = self.copies.copy(template.name)
        if not (capture := self.copies.follow(name, template.name)).resume(at):
            self._release(name, capture, reusable=False)
            raise TrialFault("a new copy of the database was written to before its trial began")
        return name, capture, stamp

    def _release(self, name: str, capture: Capture | None, reusable: bool) -> bool:
        """Undo a trial in its copy and return True, or else remove the copy."""
        undone = False
        try:
            undone = bool(capture and reusable and capture.undo())
        finally:
            if not undone:
                if capture:
                    capture.close()
                self.copies.remove(name)
        return undone

    def _remove_all(self) -> None:
        while self._idle:
            self._idle.pop()[2].close()
        self.copies.remove_all()

    async def _template(self, scripts: Setup) -> _Template:
        """A setup runs only once, so that repeats start alike even if it reads the clock."""
        async with self._preparing:
            with self._as_bad_input():
                if () not in self._templates:
                    self._templates[()] = await self._with_progress(self._first_template)
                if _key(scripts) not in self._templates:
                    self._templates[_key(scripts)] = await self._with_progress(partial(self._derive, scripts))
            return self._templates[_key(scripts)]

    def _first_template(self) -> _Template:
        self.copies.claim()
        if (room := self.copies.room()) and room.free < room.each * self._copies_needed:
            raise BadInput(
                f"too little disk: {self._copies_needed} copies of the database need "
                f"{room.each * self._copies_needed / MIB:,.0f} MiB, and {room.place} has "
                f"{room.free / MIB:,.0f} MiB free"
            )
        if room and room.each:
            spare = int(room.free / room.each * _USABLE_DISK_SHARE) - self._copies_needed + 1
            self._queue.most = max(1, spare // room.per_trial)
        self._doing, began = "copying the database", time.monotonic()
        name = self.copies.copy_original()
        took = time.monotonic() - began
        self._run(name, self._first_scripts)
        template = self._read(name)
        if sum(map(len, template.contents.values.values())) > _WORTH_WAITING_ROWS:
            self._queue.patience = took
        if self._first_scripts and not template.contents.tables:
            raise BadInput("leaves the database with no table", self._first_scripts[0].file)
        return template

    def _derive(self, scripts: Setup) -> _Template:
        """A large database is not read again: the setup's changes are captured, as a trial's are."""
        first = self._templates[()]
        name = self.copies.copy(first.name)
        if not any(isinstance(value, Rows) for value in first.contents.values.values()):
            self._run(name, scripts)
            return self._read(name)
        tracker = Tracker(first.contents, self._tables)
        with closing(self.copies.follow(name, first.name)) as capture:
            capture.resume()
            self._run(name, scripts)
            tracker.read(capture)
        self.copies.make_template(name)
        with self.copies.reading(name) as catalog:
            return _Template(name, replace(tracker.contents, types=catalog.types(tracker.contents.tables)))

    def _run(self, name: str, scripts: Setup) -> None:
        for script in scripts:
            self._doing = f"running {script.place or script.file.name}"
            self.copies.run(name, script)

    def _read(self, name: str) -> _Template:
        self.copies.make_template(name)
        reopen, report = partial(self._reopen, name), partial(setattr, self, "_doing")
        with self.copies.reading(name) as catalog:
            return _Template(name, read_template(catalog, self._tables, self._keep, reopen, report))

    @contextmanager
    def _reopen(self, template: str, table: Table) -> Iterator[Catalog]:
        if self._cleanup is None:
            raise NotKept(table.name)
        with explained(), self.copies.reading(template) as catalog:
            yield catalog

    async def _with_progress(self, work: Callable[[], T]) -> T:
        async def report() -> None:
            while True:
                await asyncio.sleep(_PROGRESS_SECONDS)
                _log.info("Setting up: %s", self._doing)

        reporting = asyncio.create_task(report())
        try:
            return await wait_for(work, COPY_SECONDS)
        finally:
            reporting.cancel()

    @contextmanager
    def _as_bad_input(self) -> Iterator[None]:
        """What no later trial would find any different."""
        try:
            yield
        except UnknownTable as unknown:
            raise BadInput(str(unknown), self._suite_file, "environment, tables") from None
        except HiddenRows as hidden:
            raise BadInput(str(hidden), self._suite_file, self._place) from None
        except BadInput as mistake:
            raise (
                mistake if mistake.file else BadInput(mistake.cause, self._suite_file, self._place)
            ) from None
        except Exception as error:
            if not _is_full_disk(driver_error(error)):
                raise
            cause = f"too little disk for a copy of the database ({cause_of(error)})"
            raise BadInput(cause, self._suite_file, self._place) from None


def _key(setup: Setup) -> tuple[str, ...]:
    return tuple(script.text for script in setup)


def _is_full_disk(error: BaseException) -> bool:
    codes = (getattr(error, name, None) for name in ("errno", "sqlite_errorname", "sqlstate"))
    return any(code in (errno.ENOSPC, errno.EDQUOT, "SQLITE_FULL", "53100") for code in codes)
