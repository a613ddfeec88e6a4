"""Picks the code for a kind of database, and runs the `sql` step of a reset or a setup on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection
from sqlalchemy.exc import SQLAlchemyError

from recorder.databases.address import resolve
from recorder.databases.catalog import Catalog
from recorder.databases.copies import Copies, cause_of
from recorder.databases.postgres.catalog import PostgresCatalog
from recorder.databases.scripts import postgres_statements, sqlite_statements
from recorder.databases.sqlite.catalog import SqliteCatalog
from recorder.databases.sqlite.copies import SqliteCopies
from recorder.errors import BadInput, TrialFault


def catalog_of(connection: Connection) -> Catalog:
    kind = SqliteCatalog if connection.dialect.name == "sqlite" else PostgresCatalog
    return kind(connection.connection.driver_connection)


def copies_of(original: URL, owner: str | None = None) -> Copies:
    if original.get_backend_name() == "sqlite":
        return SqliteCopies(original, owner)
    try:  # its driver is optional
        from recorder.databases.postgres.copies import PostgresCopies
    except ImportError:
        raise BadInput("PostgreSQL needs its driver: install trialscope[postgres]") from None
    return PostgresCopies(original, owner)


@contextmanager
def transaction(url: str, suite_file: Path) -> Iterator[Connection]:
    """`url` has its variables filled in already. Raises `TrialFault` for what the database refuses."""
    address = resolve(url.replace("${", "$${"), suite_file)
    try:
        with copies_of(address).engine(address.database or "", lambda: False).begin() as db:
            yield db
    except SQLAlchemyError as error:
        raise TrialFault(cause_of(error)) from None


def run_sql(texts: Sequence[str], url: str, suite_file: Path) -> None:
    with transaction(url, suite_file) as db:
        split = sqlite_statements if db.dialect.name == "sqlite" else postgres_statements
        for statement in (statement for text in texts for statement in split(text)):
            db.exec_driver_sql(statement.sql, execution_options={"no_parameters": True})
