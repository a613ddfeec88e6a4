"""Picks the code for a kind of database. PostgreSQL's driver is optional, so it is imported late."""

from sqlalchemy import URL, Connection

from recorder.databases.catalog import Catalog
from recorder.databases.copies import Copies
from recorder.databases.postgres.catalog import PostgresCatalog
from recorder.databases.sqlite.catalog import SqliteCatalog
from recorder.databases.sqlite.copies import SqliteCopies
from recorder.errors import BadInput

_CATALOGS: dict[str, type[Catalog]] = {"sqlite": SqliteCatalog, "postgresql": PostgresCatalog}


def catalog_of(connection: Connection) -> Catalog:
    if connection.dialect.name not in _CATALOGS:
        raise BadInput(f"state can be read from SQLite and PostgreSQL, not {connection.dialect.name}")
    return _CATALOGS[connection.dialect.name](connection.connection.driver_connection)


def copies_of(original: URL, owner: str | None = None) -> Copies:
    if original.get_backend_name() == "sqlite":
        return SqliteCopies(original, owner)
    try:
        from recorder.databases.postgres.copies import PostgresCopies
    except ImportError:
        raise BadInput("PostgreSQL needs its driver: install trialscope[postgres]") from None
    return PostgresCopies(original, owner)
