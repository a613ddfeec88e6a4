"""A database that is not our copy. It is only read, and nothing is held open: a reset may replace it."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Engine, NullPool, create_engine

from recorder.databases import Keep
from recorder.databases.address import resolve
from recorder.databases.blocking import explained
from recorder.databases.capture import FullRead, Tracker
from recorder.databases.catalog import Catalog
from recorder.databases.copies import LOCK_SECONDS
from recorder.databases.dialects import catalog_of
from recorder.databases.postgres.catalog import HiddenRows, lock_timeout
from recorder.databases.sqlite.capture import SqliteCapture, parents_in
from recorder.databases.sqlite.snapshots import FileSnapshot, LiveFiles
from recorder.databases.state import Mask, Reader, read_shared
from recorder.errors import BadInput, TrialFault
from recorder.state.codec import Json

_SLOW_ROWS = 50_000
_LOCK_SHARE = 0.9
"""A read gives up on a lock a little before its caller gives up on the read, so that it can say why."""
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
        timeout: float = LOCK_SECONDS,
    ) -> None:
        """Raises ValueError for a URL that cannot be used."""
        try:
            address = resolve(url.replace("${", "$${"), suite_file)  # its variables are already filled in
        except BadInput as bad:
            raise ValueError(f"sql {bad.cause}") from None
        self._name = address.set(query={}).render_as_string(hide_password=True)
        self._suite_file, self._tables, self._keep, self._mask = suite_file, tables, keep, mask
        self._timeout = timeout
        self.types: dict[str, str] = {}
        """The types of its columns, once it has been read."""
        self._tracker: Tracker | None = None
        self._last: tuple[object, Json] = None, None
        self._capture: SqliteCapture | None = None
        self._source: Engine | LiveFiles
        if address.get_backend_name() != "sqlite":
            try:
                engine = create_engine(address, poolclass=NullPool)
            except ImportError:
                raise ValueError("PostgreSQL needs its driver: install trialscope[postgres]") from None
            self._source = engine.execution_options(postgresql_readonly=True)
        elif address.database:
            self._source = LiveFiles(address.database)
        else:
            raise ValueError("sql must name a file, since a database in memory cannot be shared")

    def read(self) -> Json:
        try:
            with explained(f"{self._name} cannot be read"):
                source = self._source
                return self._read_file(source) if isinstance(source, LiveFiles) else self._read_server(source)
        except (HiddenRows, BadInput) as refused:
            # Before the agent has acted it is a mistake in the suite. Later it may be the agent's doing.
            cause = f"{self._name}: {refused}"
            raise TrialFault(cause) if self._tracker else BadInput(cause, self._suite_file) from None

    def close(self) -> None:
        if self._capture:
            self._capture.close()
        if isinstance(self._source, LiveFiles):
            self._source.close()
        self._tracker, self._capture, self._last = None, None, (None, None)

    def _read_file(self, files: LiveFiles) -> Json:
        """It reads the rows on the pages that differ from the last snapshot."""
        capture, self._capture = self._capture, None  # after a read that fails, the next one starts afresh
        if self._tracker is None:
            os.stat(files.path)  # later, a file that is missing has been deleted
        is_new = capture is None
        if capture is None:
            start = FileSnapshot.of(files, None)
            capture = SqliteCapture(files, start, parents_in(start))
        try:
            tracker = None if is_new else self._tracker
            state = tracker.read(capture) if tracker else self._read_whole(capture.catalog)
        except BaseException:
            capture.close()
            raise
        self._capture = capture
        return state

    def _read_server(self, engine: Engine) -> Json:
        """It reads the tables only if something has been committed since the last time."""
        with engine.connect() as connection:
            catalog = catalog_of(connection)
            if (version := catalog.query("SELECT pg_current_snapshot()::text")) == self._last[0]:
                return self._last[1]
            catalog.driver.execute(lock_timeout(self._timeout * _LOCK_SHARE))
            state = self._read_whole(catalog)
        assert self._tracker
        is_stored = all(table.is_stored for table in self._tracker.contents.tables)
        self._last = (version if is_stored else None), state
        return state

    def _read_whole(self, catalog: Catalog) -> Json:
        if self._tracker:
            return self._tracker.read(FullRead(catalog))
        reader = Reader()
        first = read_shared(catalog, self._tables, self._keep, reader, self._mask)
        count = sum(map(len, first.values.values()))
        if count > _SLOW_ROWS and isinstance(self._source, Engine):
            _log.info(
                f"{self._name} is not a private copy, so all its {count:,} rows are read after each write"
            )
        tracker = Tracker(first, self._tables, self._mask, reader)
        tracker.begin(catalog)
        self._tracker, self.types = tracker, first.types
        return first.values
