"""A database that is not our copy. It is opened read-only, and anew each time: a reset may replace it."""

import logging
import os
import sqlite3
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sqlalchemy import Engine, NullPool, create_engine

from recorder.databases import Keep
from recorder.databases.address import resolve
from recorder.databases.capture import FullRead, Tracker
from recorder.databases.catalog import Catalog
from recorder.databases.copies import driver_error
from recorder.databases.dialects import catalog_of
from recorder.databases.postgres.catalog import HiddenRows
from recorder.databases.sqlite.capture import connect_to_read
from recorder.databases.state import Mask, Reader, read_shared
from recorder.errors import BadInput, TrialFault, describe
from recorder.state.codec import Json

_SLOW_ROWS = 50_000
_log = logging.getLogger("trialscope.setup")


class Database:
    """One trial's reader of such a database. `/$schema` tells the differences from its first read."""

    def __init__(
        self,
        url: str,
        suite_file: Path,
        tables: Sequence[str] | None = None,
        keep: Keep = None,
        mask: Mask | None = None,
    ) -> None:
        """Raises ValueError for a URL that cannot be used."""
        try:
            address = resolve(url.replace("${", "$${"), suite_file)  # its variables are already filled in
        except BadInput as bad:
            raise ValueError(f"sql {bad.cause}") from None
        self._name = address.set(query={}).render_as_string(hide_password=True)
        self._suite_file, self._tables, self._keep, self._mask = suite_file, tables, keep, mask
        self._tracker: Tracker | None = None
        self._last: tuple[object, Json] = None, None
        self._file: str | None = None
        self._kept_open: tuple[object, sqlite3.Connection] | None = None
        self._engine: Engine
        if address.get_backend_name() != "sqlite":
            try:
                engine = create_engine(address, poolclass=NullPool)
            except ImportError:
                raise ValueError("PostgreSQL needs its driver: install trialscope[postgres]") from None
            self._engine = engine.execution_options(postgresql_readonly=True)
        elif address.database:
            self._file = address.database
            creator = partial(connect_to_read, self._file)
            self._engine = create_engine("sqlite://", creator=creator, poolclass=NullPool)
        else:
            raise ValueError("sql must name a file, since a database in memory cannot be shared")

    def read(self) -> Json:
        """It reads the tables only if something has been committed since the last time."""
        try:
            with self._engine.connect() as connection:
                catalog = catalog_of(connection)
                if (version := self._version(catalog)) == self._last[0]:
                    return self._last[1]
                if self._tracker:
                    state = self._tracker.read(FullRead(catalog))
                else:
                    self._tracker, state = self._first_read(catalog)
        except (HiddenRows, BadInput) as refused:
            # Before the agent has acted it is a mistake in the suite. Later it may be the agent's doing.
            cause = f"{self._name}: {refused}"
            raise TrialFault(cause) if self._tracker else BadInput(cause, self._suite_file) from None
        except TrialFault:
            raise
        except Exception as error:  # the drivers' own errors pass through as well
            raise TrialFault(f"{self._name} cannot be read ({describe(driver_error(error))})") from None
        is_stored = all(table.is_stored for table in self._tracker.contents.tables)
        self._last = (version if is_stored else None), state
        return state

    def close(self) -> None:
        if self._kept_open:
            self._kept_open[1].close()
        self._tracker, self._kept_open, self._last = None, None, (None, None)

    def _first_read(self, catalog: Catalog) -> tuple[Tracker, Json]:
        reader = Reader()
        first = read_shared(catalog, self._tables, self._keep, reader, self._mask)
        if (count := sum(map(len, first.values.values()))) > _SLOW_ROWS:
            _log.info(
                f"{self._name} is not a private copy, so all its {count:,} rows are read after each write"
            )
        tracker = Tracker(first, self._tables, self._mask, reader)
        tracker.begin()
        return tracker, first.values

    def _version(self, catalog: Catalog) -> object:
        """A value that differs after any commit. SQLite counts those per connection, so one stays open."""
        if self._file is None:
            return catalog.query("SELECT pg_current_snapshot()::text")
        stat = os.stat(self._file)
        written = stat.st_ino, stat.st_size, stat.st_mtime_ns
        if self._kept_open is None or self._kept_open[0] != written:
            if self._kept_open:
                self._kept_open[1].close()
            self._kept_open = written, connect_to_read(self._file)
        return written, self._kept_open[1].execute("PRAGMA data_version").fetchall()
