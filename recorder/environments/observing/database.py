"""A server's own database as state. It is opened read-only, and anew each time: a reset may replace it."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from recorder.environments.sql.reading import read_tables
from recorder.errors import TrialFault, describe
from recorder.state.codec import Json


class Database:
    def __init__(self, url: str, folder: Path) -> None:
        """Raises ValueError for a URL that cannot be used."""
        try:
            address = make_url(url)
        except (ArgumentError, ValueError):
            raise ValueError("sql must be a URL such as sqlite:///app.db or postgresql://host/app") from None
        self._name = address.set(query={}).render_as_string(hide_password=True)
        self._engine: Engine
        if address.get_backend_name() == "sqlite" and address.database not in (None, "", ":memory:"):
            uri = f"{(folder / str(address.database)).absolute().as_uri()}?mode=ro"
            self._engine = create_engine(
                "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool
            )
        elif address.get_backend_name() in ("postgresql", "postgres"):
            try:
                engine = create_engine(address.set(drivername="postgresql+psycopg"), poolclass=NullPool)
            except ImportError:
                raise ValueError("PostgreSQL needs its driver: install trialscope[postgres]") from None
            self._engine = engine.execution_options(postgresql_readonly=True)
        else:
            raise ValueError("sql must name a SQLite file or a PostgreSQL database")

    def read(self, tables: Sequence[str] | None) -> Json:
        try:
            with self._engine.connect() as connection:
                return read_tables(connection, tables)
        except TrialFault:
            raise
        except Exception as error:  # the drivers' own errors pass through as well
            cause = getattr(error, "orig", None) if isinstance(error, SQLAlchemyError) else None
            raise TrialFault(f"{self._name} cannot be read ({describe(cause or error)})") from None
