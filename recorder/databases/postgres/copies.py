"""Copies of a PostgreSQL database, on its own server. An owner is alive while a session has its name."""

import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import URL, Engine, NullPool, create_engine, event
from sqlalchemy.exc import DBAPIError

from recorder.databases.catalog import quoted
from recorder.databases.copies import Copies, Room, cause_of
from recorder.databases.postgres import dump
from recorder.databases.postgres.capture import PostgresCapture, install
from recorder.databases.postgres.catalog import PostgresCatalog, lock_timeout
from recorder.databases.postgres.original import OriginalStamp, has_changed, original_stamp
from recorder.databases.scripts import Script, postgres_statements
from recorder.errors import BadInput, TrialFault

_PREFIX = "trialscope_copy_"
_CONNECT_SECONDS = "10"
# Connections, resources, shutdowns, the operating system, and corruption.
_OUTAGES = ("08", "53", "57P", "58", "XX")

_ORPHANS = f"""
SELECT d.datname FROM pg_database d
WHERE d.datname ~ '^{_PREFIX}[0-9a-f]{{16}}_[0-9]+$' AND pg_has_role(datdba, 'USAGE')
AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = substring(d.datname, '^(.*)_'))
"""
_IN_USE = """
SELECT EXISTS (
    SELECT FROM pg_stat_activity WHERE datid = d.oid AND pid <> pg_backend_pid() AND usesysid IS NOT NULL)
FROM pg_database d WHERE datname = %s
"""
# What ALTER DATABASE ... SET has stored, which no copy inherits. Only the original is to be read-only.
_SETTINGS = """
SELECT setting FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) AS setting
WHERE datname = %s AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
AND split_part(setting, '=', 1) NOT IN (
    SELECT name FROM pg_settings WHERE context <> 'user' OR name = 'default_transaction_read_only')
AND setting !~ '^[a-z]+_preload_libraries='
ORDER BY setrole
"""
_IS_LARGE = """
SELECT pg_database_size(oid) > 32 * 1024 * 1024 FROM pg_database
WHERE datname = %s AND current_setting('server_version_num')::int >= 150000
AND has_database_privilege(oid, 'CONNECT')
"""
_FOLDER = """
SELECT current_setting('data_directory'), pg_database_size(%s::name),
       extract(epoch FROM pg_postmaster_start_time())::bigint
"""
_MAY_CREATE = "SELECT rolcreatedb OR rolsuper FROM pg_roles WHERE rolname = current_user"
_NEVER_IDLE_OUT = "SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'"


class PostgresCopies(Copies):
    def __init__(self, original: URL, owner: str | None = None) -> None:
        super().__init__(original, owner)
        self._label = _PREFIX + self.owner
        self._url = original.update_query_dict({"connect_timeout": _CONNECT_SECONDS, **original.query})
        self._settings: list[str] = []
        self._readers = Counter[str]()
        self._server: Engine | None = None

    def claim(self) -> None:
        for (name,) in self._query(_ORPHANS):
            with suppress(DBAPIError):  # another run may be removing it too
                self.remove(name)

    def copy_original(self) -> str:
        original = self.original.database
        if not original:
            return self._clone("template0")
        if not (in_use := self._query(_IN_USE, original)):
            raise BadInput(f"the server has no database {original!r}")
        self._settings = [setting for (setting,) in self._query(_SETTINGS, original)]
        # A template must have no other session, and those of the user's application are not ours to end.
        if not (in_use[0][0] and dump.is_installed()):
            try:
                return self._clone(original)
            except DBAPIError as error:
                if not isinstance(
                    error.orig, psycopg.errors.ObjectInUse | psycopg.errors.InsufficientPrivilege
                ):
                    raise
                if not dump.is_installed():
                    advice = (
                        "With pg_dump and pg_restore on PATH, one that is in use or not yours can be copied"
                    )
                    raise BadInput(f"the database cannot be copied: {cause_of(error)}. {advice}") from None
        name = self._create_like(original)
        dump.copy(self._url, self._url.set(database=name))
        return name

    def copy(self, template: str) -> str:
        while True:
            try:
                return self._clone(template)
            except DBAPIError as error:
                # We look up rows in a template, and the server waits only five seconds for that to end.
                if not (isinstance(error.orig, psycopg.errors.ObjectInUse) and self._readers[template]):
                    raise

    def url(self, name: str) -> str:
        return self.original.set("postgresql", database=name).render_as_string(hide_password=False)

    def make_template(self, name: str) -> None:
        with closing(self._connect(name)) as driver:
            install(driver)
        self._apply_settings(name)  # so that its definitions are those of its copies

    @contextmanager
    def reading(self, template: str) -> Iterator[PostgresCatalog]:
        self._readers[template] += 1
        try:
            with closing(self._connect(template)) as driver:
                yield PostgresCatalog(driver)
        finally:
            self._readers[template] -= 1

    def follow(self, name: str, template: str) -> PostgresCapture:
        self._apply_settings(name)
        driver = self._connect(name)
        driver.execute(lock_timeout(self.lock_seconds))
        return PostgresCapture(driver)

    def original_stamp(self) -> object:
        return original_stamp(self._connect_to_original) if self.original.database else None

    def original_has_changed(self, stamp: object) -> bool:
        return isinstance(stamp, OriginalStamp) and has_changed(stamp, self._connect_to_original)

    def room(self) -> Room | None:
        with suppress(DBAPIError, OSError, ValueError):  # few roles may see the server's folder
            [(folder, size, started)] = self._query(_FOLDER, self.original.database or "template0")
            # The server may be in a container, where this path is another folder.
            if abs(int(Path(folder, "postmaster.pid").read_text().splitlines()[2]) - started) <= 1:
                return Room(folder, shutil.disk_usage(folder).free, size)
        return None

    def is_restart(self, error: BaseException) -> bool:
        state = getattr(error, "sqlstate", None)
        return state.startswith(("08", "57P")) if state else isinstance(error, psycopg.OperationalError)

    def run(self, name: str, script: Script) -> None:
        with self.engine(name, lambda: False).connect() as db:
            driver: Any = db.connection.driver_connection
            driver.autocommit, offset = True, 0
            try:
                for statement in postgres_statements(script.text):
                    offset = statement.offset
                    if statement.rows is None:
                        driver.execute(statement.sql, prepare=False)
                    else:
                        with driver.cursor().copy(statement.sql) as rows:
                            rows.write(statement.rows)
                driver.commit()
            except psycopg.Error as error:
                if driver.broken or self.is_outage(error):
                    db.invalidate()
                    raise
                said = error.diag
                cause = ": ".join(filter(None, [said.message_primary or str(error), said.message_detail]))
                raise script.mistake(cause, offset + int(said.statement_position or 1) - 1) from None

    def engine(self, name: str, revoked: Callable[[], bool]) -> Engine:
        engine = create_engine(self._url_of(name), poolclass=NullPool)
        event.listen(engine, "connect", lambda driver, _: _refuse_another_database(driver, name))
        return engine

    def interrupt(self, name: str, drivers: Sequence[Any]) -> None:
        for driver in drivers:
            with suppress(psycopg.Error):  # it is closed already
                self._end_sessions("datname = %s AND pid = %s", name, driver.info.backend_pid)

    def is_outage(self, error: BaseException) -> bool:
        state = getattr(error, "sqlstate", None)
        return state.startswith(_OUTAGES) if state else isinstance(error, psycopg.OperationalError)

    def remove(self, name: str) -> None:
        self._query(f"DROP DATABASE IF EXISTS {quoted(name)} WITH (FORCE)")

    def remove_all(self) -> None:
        try:
            self._end_sessions("application_name = %s", self._label)  # one may still be making a copy
            for (name,) in self._query(
                "SELECT datname FROM pg_database WHERE starts_with(datname, %s)", self._label
            ):
                self.remove(name)
        finally:
            if self._server:
                self._server.dispose()

    def _apply_settings(self, name: str) -> None:
        """As the copy's own settings, they reach the connections of the user's application too."""
        with self._connected().connect() as db:
            driver: Any = db.connection.driver_connection
            for setting, _, value in (each.partition("=") for each in self._settings_of_a_copy()):
                with suppress(psycopg.errors.InsufficientPrivilege), driver.transaction():
                    driver.execute("SELECT set_config(%s, %s, true)", (setting, value))
                    driver.execute(f"ALTER DATABASE {name} SET {quoted(setting)} FROM CURRENT")

    def _connect_to_original(self) -> Any:
        return _connect(self._url.update_query_dict({"application_name": self._label}))

    def _settings_of_a_copy(self) -> list[str]:
        return [*self._settings, "synchronous_commit=off"]

    def _url_of(self, name: str) -> URL:
        options = ["-c" + re.sub(r"[\\\s]", r"\\\g<0>", setting) for setting in self._settings_of_a_copy()]
        options += self._url.normalized_query.get("options", ())
        return self._url.set(database=name).update_query_dict({"options": " ".join(options)})

    def _connect(self, name: str) -> Any:
        driver = _connect(self._url_of(name))
        _refuse_another_database(driver, name)
        driver.execute(_NEVER_IDLE_OUT)
        return driver

    def _clone(self, template: str) -> str:
        # By default each page goes through the write-ahead log, which is slow for a large database.
        by_file = any(large for (large,) in self._query(_IS_LARGE, template))
        return self._create(f"TEMPLATE {quoted(template)}" + (" STRATEGY FILE_COPY" if by_file else ""))

    def _create(self, options: str) -> str:
        name = f"{self._label}_{next(self._numbers)}"
        try:
            self._query(f"CREATE DATABASE {name} {options}")
        except DBAPIError:
            if not self._query(_MAY_CREATE)[0][0]:
                raise BadInput("the role needs CREATEDB, since each trial gets its own database") from None
            raise
        return name

    def _create_like(self, original: str) -> str:
        [(options,)] = self._query(dump.LOCALE, original)
        return self._create(f"TEMPLATE template0 {options}")

    def _end_sessions(self, condition: str, *values: object) -> None:
        sessions = f"pg_stat_activity WHERE {condition} AND pid <> pg_backend_pid()"
        with self._connected().connect() as db:
            while db.exec_driver_sql(f"SELECT pg_terminate_backend(pid) FROM {sessions}", values).all():
                time.sleep(0.01)

    def _query(self, sql: str, *values: object) -> Sequence[Any]:
        with self._connected().connect() as db:
            result = db.exec_driver_sql(sql, values, {"no_parameters": not values})
            return result.all() if result.returns_rows else []

    def _connected(self) -> Engine:
        if self._server is None:
            try:
                # Not the original where we can help it: our session would keep other runs from copying it.
                self._server = self._stay_connected("postgres")
            except DBAPIError:
                if not self.original.database:
                    raise
                self._server = self._stay_connected(self.original.database)
        return self._server

    def _stay_connected(self, database: str) -> Engine:
        """The one session that the pool keeps is what shows other runs that this one is alive."""
        url = self._url.set(database=database).update_query_dict({"application_name": self._label})
        engine = create_engine(
            url, isolation_level="AUTOCOMMIT", pool_size=1, max_overflow=-1, pool_pre_ping=True
        )
        event.listen(engine, "connect", lambda driver, _: driver.execute(_NEVER_IDLE_OUT))
        engine.connect().close()
        return engine


def _connect(url: URL) -> Any:
    """A connection of the driver, in autocommit mode, which the caller closes."""
    _, settings = url.get_dialect()().create_connect_args(url)
    return psycopg.connect(**settings, autocommit=True)


def _refuse_another_database(driver: Any, name: str) -> None:
    [(reached,)] = driver.execute("SELECT current_database()")
    driver.rollback()
    if reached != name:
        raise TrialFault(f"a connection to the copy reached {reached}; connect without a pooler")
