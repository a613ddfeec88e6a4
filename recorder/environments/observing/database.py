"""A database that is not our copy. It is opened read-only, and anew each time: a reset may replace it."""

import logging
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Engine, NullPool, create_engine

from recorder.environments.sql.address import resolve
from recorder.environments.sql.capture import FullRead
from recorder.environments.sql.copies import driver_error
from recorder.environments.sql.initial import Keep, read_shared
from recorder.environments.sql.postgres_catalog import HiddenRows
from recorder.environments.sql.state import Reader, catalog_of
from recorder.environments.sql.tracking import Mask, Tracker
from recorder.errors import BadInput, TrialFault, describe
from recorder.state.codec import Json

_SLOW_ROWS = 50_000
_log = logging.getLogger("trialscope.setup")


class Database:
    """One for each trial: `/$schema` tells the differences from its first read."""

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

    def read(self, tables: Sequence[str] | None = None) -> Json:
        tables = tables or self._tables
        try:
            with self._engine.connect() as connection:
                catalog = catalog_of(connection)
                if self._tracker:
                    return self._tracker.read(FullRead(catalog))
                reader = Reader()
                first = read_shared(catalog, tables, self._keep, reader, self._mask)
        except (HiddenRows, BadInput) as refused:
            # Before the agent has acted it is a mistake in the suite. Later it may be the agent's doing.
            cause = f"{self._name}: {refused}"
            raise TrialFault(cause) if self._tracker else BadInput(cause, self._suite_file) from None
        except TrialFault:
            raise
        except Exception as error:  # the drivers' own errors pass through as well
            raise TrialFault(f"{self._name} cannot be read ({describe(driver_error(error))})") from None
        if (count := sum(map(len, first.values.values()))) > _SLOW_ROWS:
            _log.info(f"{self._name} is not a private copy, so each step reads all its {count:,} rows")
        self._tracker = Tracker(first, tables, self._mask, reader)
        self._tracker.begin()
        return first.values

    def close(self) -> None:
        self._tracker = None
