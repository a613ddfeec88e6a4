"""One run's copies of a database: what each kind must provide, who gets one next, and their removal."""

import asyncio
import itertools
import json
import secrets
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from typing import Any, NamedTuple

from sqlalchemy import URL, Engine
from sqlalchemy.exc import StatementError

from recorder.databases.capture import Capture
from recorder.databases.catalog import Catalog
from recorder.databases.scripts import Script
from recorder.errors import describe

LOCK_SECONDS = 30.0
# Its input ends when the run does, however that happens. Until then it imports nothing of weight.
_CLEANUP_PROGRAM = """
import json, sys
sys.path[:], url, owner = json.loads(sys.stdin.read())
from sqlalchemy import make_url
from recorder.databases.dialects import copies_of
copies_of(make_url(url), owner).remove_all()
"""


class Room(NamedTuple):
    place: str
    free: int
    each: int
    """The bytes that one copy of the original takes."""
    per_trial: int = 1
    """How many such copies a running trial needs."""


class Copies(ABC):
    """One run's copies of a database. They carry the name of their `owner`, so that orphans can be found.

    Every method blocks.
    """

    def __init__(self, original: URL, owner: str | None = None) -> None:
        self.original = original
        self.owner = owner or secrets.token_hex(8)
        self.lock_seconds = LOCK_SECONDS
        """How long a read of a copy waits for a lock that its application holds."""
        self._numbers = itertools.count(1)

    @abstractmethod
    def claim(self) -> None:
        """Show this owner as alive, and remove the copies of owners that are not."""

    @abstractmethod
    def copy_original(self) -> str:
        """The name of a new copy. The original is only read."""

    @abstractmethod
    def copy(self, template: str) -> str:
        """The name of a new copy of a copy to which nothing is connected."""

    @abstractmethod
    def original_stamp(self) -> object:
        """A value that differs once the original has been written to."""

    def original_has_changed(self, stamp: object) -> bool:
        return self.original_stamp() != stamp

    @abstractmethod
    def run(self, name: str, script: Script) -> None:
        """Raises `BadInput` with the line of a statement that the database refuses."""

    @abstractmethod
    def engine(self, name: str, revoked: Callable[[], bool]) -> Engine:
        """An engine for a copy, with no pool and with transactions that cover every statement."""

    @abstractmethod
    def url(self, name: str) -> str:
        """The URL of a copy for the user's own programs. It names no driver."""

    @abstractmethod
    def make_template(self, name: str) -> None:
        """Get a copy ready to be copied and followed, once its setup has run."""

    @abstractmethod
    def reading(self, template: str) -> AbstractContextManager[Catalog]: ...

    @abstractmethod
    def follow(self, name: str, template: str) -> Capture:
        """The capture of a new copy of this template. Call its `resume` to start it."""

    @abstractmethod
    def room(self) -> Room | None:
        """The free space on the disk that holds the copies, or None if it cannot be seen from here."""

    def is_restart(self, error: BaseException) -> bool:
        """Whether this error of the driver is that of a server that may soon be back."""
        return False

    @abstractmethod
    def interrupt(self, name: str, drivers: Sequence[Any]) -> None:
        """End the statements of these connections of the driver, whose engine is now revoked."""

    @abstractmethod
    def is_outage(self, error: BaseException) -> bool:
        """Whether this error of the driver is the database's own failure, and not a statement's."""

    @abstractmethod
    def remove(self, name: str) -> None: ...

    @abstractmethod
    def remove_all(self) -> None:
        """Remove all that this owner has made, in this process or another, and give up the claim."""


def driver_error(error: BaseException) -> BaseException:
    """Without the statement, parameters and web link that SQLAlchemy adds."""
    return error.orig if isinstance(error, StatementError) and error.orig else error


def cause_of(error: BaseException) -> str:
    return " ".join(describe(driver_error(error)).split())


class CopyQueue:
    """Decides when a trial waits for another trial's copy, rather than have one more made."""

    def __init__(self) -> None:
        self.most = sys.maxsize
        """How many copies the disk has room for."""
        self.patience = 0.0
        """How long making a copy takes, where that is long enough to matter."""
        self._made = self._in_use = 0
        self._queue, self._returned = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._queue:
            if self._in_use == self._made > 0 and (self.patience or self._made >= self.most):
                self._returned.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self.patience if self._made < self.most else None):
                        await self._returned.wait()
            self._in_use += 1
            self._made = max(self._made, self._in_use)
        try:
            yield
        finally:
            self._in_use -= 1
            self._returned.set()


class CleanupProcess:
    """Outlives a killed run just long enough to remove its copies."""

    def __init__(self, copies: Copies) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-c", _CLEANUP_PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that a signal to the run's whole group spares it
        )
        assert self._process.stdin
        self._stdin = self._process.stdin
        url = copies.original.render_as_string(hide_password=False)
        self._stdin.write(json.dumps([list(map(str, sys.path)), url, copies.owner]).encode())
        self._stdin.flush()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._stdin.close()
