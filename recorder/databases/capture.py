"""Change capture: asking a database which rows have changed, instead of reading them all again."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple, TypeAlias

from recorder.databases.catalog import Catalog, Record, Table

Changed: TypeAlias = Literal["nothing", "rows", "schema"]


class CapturedRows(NamedTuple):
    """A row that was edited is in both."""

    went: list[Record]
    came: list[Record]


class Capture(ABC):
    """Follows one database, whichever connection or process writes to it. Every method blocks."""

    catalog: Catalog
    """Reads the database as of the last `advance`, or later."""

    @abstractmethod
    def advance(self) -> Changed:
        """What may have been committed since the last call. Unless nothing, ask about every table next."""

    @abstractmethod
    def changes_in(self, table: Table) -> CapturedRows | None:
        """None on any doubt, and the table must then be read whole."""

    def undo(self) -> bool:
        """Put the copy back as it was made. False if that is not certain, and it must then be removed."""
        return False

    def resume(self) -> bool:
        """Follow a copy that was put back, for another trial. False if it can no longer be trusted."""
        return False

    @abstractmethod
    def close(self) -> None: ...


class FullRead(Capture):
    """For a database that is not our copy, in which nothing may be installed or held open."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def advance(self) -> Changed:
        return "schema"

    def changes_in(self, table: Table) -> None:
        return None

    def close(self) -> None:
        pass
