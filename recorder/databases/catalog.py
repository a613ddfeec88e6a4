"""What reading the state needs from each kind of database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from recorder.state.codec import Json
from recorder.state.columns import ColumnType
from recorder.state.keys import key_text
from recorder.state.paths import format_path

Record: TypeAlias = dict[str, Json]
PAGE_ROWS = 4096


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    """The table's name as it stands in a path."""
    schema: str
    local_name: str
    kind: str
    columns: tuple[tuple[str, str], ...]
    """The name and type of each column."""
    key: tuple[str, ...]
    by_default: bool
    """False for a view or an internal table, which is read only where `tables` names it."""

    @property
    def sql(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.local_name)}"

    @property
    def own_rows(self) -> str:
        """The table in a FROM clause, without the rows of PostgreSQL tables that inherit from it."""
        return f"ONLY {self.sql}" if self.kind == "r" else self.sql

    @property
    def is_stored(self) -> bool:
        """False for a view or a foreign table, whose rows can change with no write to it."""
        return self.kind in ("table", "r", "p")

    def key_of(self, record: Record) -> str | None:
        parts = [record[column] for column in self.key]
        return key_text(parts) if parts and None not in parts else None


class Definition(NamedTuple):
    kind: str
    """The name under `/$schema`, such as `tables`, `indexes` or `functions`."""
    name: str
    table: str
    """The table or view that it is or belongs to, if any."""
    text: str
    part_of: tuple[str, str] | None = None
    """The kind and name of an object with which this one comes and goes, without being a change itself."""


class Position(NamedTuple):
    """Where a sequence stands."""

    table: str
    following: int
    """The value that it gives next."""
    step: int = 1


class Catalog(ABC):
    """Reads through the driver: reflection is slow, and SQLAlchemy's types raise on values they dislike."""

    def __init__(self, driver: Any) -> None:
        self.driver = driver

    @abstractmethod
    def tables(self) -> list[Table]: ...

    @abstractmethod
    def definitions(self) -> list[Definition]:
        """The definition of every object in the schema that is the user's."""

    @abstractmethod
    def positions(self) -> dict[str, Position]:
        """Where each sequence stands, by its name."""

    @abstractmethod
    def compared_as(self, declared: str) -> ColumnType | None:
        """How a column of this type is compared. None if its values have only one spelling."""

    @abstractmethod
    def zone(self) -> str:
        """The zone in which the database tells the local time, as a name or an offset such as `-0500`."""

    @abstractmethod
    def rows(self, tables: Sequence[Table]) -> list[list[Any]]:
        """Each table's rows in key order, all from one moment, as hashable values that `converter` reads."""

    @abstractmethod
    def converter(self, table: Table) -> Callable[[Any], Record]: ...

    @abstractmethod
    def pages(self, table: Table) -> Iterator[list[Sequence[Json]]]:
        """The same values as `rows` and `converter` give, a few thousand rows at a time and by column."""

    @abstractmethod
    def candidates(self, table: Table, parts: Sequence[str]) -> list[Any]:
        """Raw rows, among which are all those whose key columns read as these texts."""

    @abstractmethod
    def digest(self, table: Table) -> str:
        """A checksum of a table's rows, made without converting any of them."""

    def has_regular_keys(self, table: Table) -> bool:
        """Whether each row is sure to have a key of its own."""
        return bool(table.key)

    def types(self, tables: Sequence[Table]) -> dict[str, str]:
        """The types of these tables' columns, as `state/columns.py` describes them."""
        found, zone = {}, self.zone()
        for table in tables:
            for column, declared in table.columns:
                if kind := self.compared_as(declared):
                    path = (table.name, "*", column, *(["*"] if declared.endswith("[]") else []))
                    found[format_path(path)] = f"{kind} {zone}" if kind == "timestamp" else kind
        return found

    def counts(self, tables: Sequence[Table]) -> dict[Table, int]:
        return {table: self.query(f"SELECT count(*) FROM {table.own_rows}")[0][0] for table in tables}

    def find(self, table: Table, key: str) -> list[Record]:
        parts = [key] if len(table.key) == 1 else [unquote(part) for part in key.split(",")]
        if len(parts) != len(table.key):
            return []
        records = map(self.converter(table), self.candidates(table, parts))
        return [record for record in records if table.key_of(record) == key]

    def query(self, sql: str, *values: object) -> list[Any]:
        # With no parameters, a `%` in a name is not taken for a placeholder.
        return list(self.driver.execute(sql, values) if values else self.driver.execute(sql))


def quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'
