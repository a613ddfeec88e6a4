"""What the environment needs from each kind of database. Every method blocks."""

import itertools
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from sqlalchemy import URL, Engine
from sqlalchemy.exc import StatementError

from recorder.databases.capture import Capture
from recorder.databases.catalog import Catalog
from recorder.databases.scripts import Script
from recorder.errors import describe


class Room(NamedTuple):
    place: str
    free: int
    each: int
    """The bytes that one copy of the original takes."""


class Copies(ABC):
    """One run's copies of a database. They carry the name of their `owner`, so that orphans can be found."""

    def __init__(self, original: URL, owner: str | None = None) -> None:
        self.original = original
        self.owner = owner or secrets.token_hex(8)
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
    def run(self, name: str, script: Script) -> None:
        """Raises `BadInput` with the line of a statement that the database refuses."""

    @abstractmethod
    def engine(self, name: str, revoked: Callable[[], bool]) -> Engine:
        """With no pool, and with transactions that cover every statement."""

    @abstractmethod
    def url(self, name: str) -> str:
        """For the user's own programs, with no driver named."""

    @abstractmethod
    def make_template(self, name: str) -> None:
        """Get a copy ready to be copied and followed, once its setup has run."""

    @abstractmethod
    def reading(self, template: str) -> AbstractContextManager[Catalog]: ...

    @abstractmethod
    def follow(self, name: str, template: str) -> Capture:
        """For a new copy of this template. It starts with `resume`."""

    @abstractmethod
    def room(self) -> Room | None:
        """None where the disk that holds the copies cannot be seen from here."""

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
