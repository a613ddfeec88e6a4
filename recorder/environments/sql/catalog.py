"""What reading the state needs from each kind of database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from recorder.state.codec import Json


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    """As it stands in a path."""
    schema: str
    local_name: str
    kind: str
    columns: tuple[tuple[str, str], ...]
    """The name and type of each."""
    key: tuple[str, ...]
    by_default: bool
    """False for a view or an internal table, which is read only where `tables` names it."""

    @property
    def sql(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.local_name)}"


class Catalog(ABC):
    """Reads through the driver: reflection is slow, and SQLAlchemy's types raise on values they dislike."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @abstractmethod
    def version(self) -> Hashable:
        """Changes whenever another connection has committed anything."""

    @abstractmethod
    def tables(self) -> list[Table]: ...

    @abstractmethod
    def rows(self, tables: Sequence[Table]) -> list[list[Any]]:
        """Each table's rows in key order, all from one moment, as hashable values that `converter` reads."""

    @abstractmethod
    def converter(self, table: Table) -> Callable[[Any], dict[str, Json]]: ...

    def query(self, sql: str) -> Sequence[Any]:
        # With no parameters, a `%` in a name is not taken for a placeholder.
        return self.connection.exec_driver_sql(sql, execution_options={"no_parameters": True}).all()


def quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'
