"""Picks the way to copy a database. PostgreSQL's driver is optional, so it is imported only when needed."""

from sqlalchemy import URL

from recorder.databases.copies import Copies
from recorder.databases.sqlite.copies import SqliteCopies
from recorder.errors import BadInput


def copies_of(original: URL, owner: str | None = None) -> Copies:
    if original.get_backend_name() == "sqlite":
        return SqliteCopies(original, owner)
    try:
        from recorder.databases.postgres.copies import PostgresCopies
    except ImportError:
        raise BadInput("PostgreSQL needs its driver: install trialscope[postgres]") from None
    return PostgresCopies(original, owner)
