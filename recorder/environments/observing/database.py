"""A server's own database as state. It is opened read-only, and anew each time: a reset may replace it."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Engine, NullPool, create_engine
from sqlalchemy.exc import SQLAlchemyError

from recorder.environments.sql.address import resolve
from recorder.environments.sql.state import read_tables
from recorder.errors import BadInput, TrialFault, describe
from recorder.state.codec import Json


class Database:
    def __init__(self, url: str, suite_file: Path) -> None:
        """Raises ValueError for a URL that cannot be used."""
        try:
            address = resolve(url.replace("${", "$${"), suite_file)  # its variables are already filled in
        except BadInput as bad:
            raise ValueError(f"sql {bad.cause}") from None
        self._name = address.set(query={}).render_as_string(hide_password=True)
        self._engine: Engine
        if address.get_backend_name() != "sqlite":
            try:
                engine = create_engine(address, poolclass=NullPool)
            except ImportError:
                raise ValueError("PostgreSQL needs its driver: install trialscope[postgres]") from None
            self._engine = engine.execution_options(postgresql_readonly=True)
        elif address.database:
            uri = f"{Path(address.database).as_uri()}?mode=ro"
            self._engine = create_engine(
                "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool
            )
        else:
            raise ValueError("sql must name a file, since a database in memory cannot be shared")

    def read(self, tables: Sequence[str] | None) -> Json:
        try:
            with self._engine.connect() as connection:
                return read_tables(connection, tables)
        except TrialFault:
            raise
        except Exception as error:  # the drivers' own errors pass through as well
            cause = getattr(error, "orig", None) if isinstance(error, SQLAlchemyError) else None
            raise TrialFault(f"{self._name} cannot be read ({describe(cause or error)})") from None
