"""The databases that each trial has a copy of: `database`, and the SQLite files of `trial_dir`.

A copy tells what changed in it, so a step does not read it all again. SQLAlchemy is slow to import, and is
loaded only for a suite that has a database.
"""

import getpass
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from recorder.environments.scratch import scratch_folder
from recorder.environments.system.observer import Readers
from recorder.environments.system.settings import TRIAL_DATABASE_URL, TRIAL_DIR, SystemConfig
from recorder.environments.system.sources.settings import StateSource, state_path
from recorder.inputs.secrets import expand
from recorder.limits import MIB
from recorder.records.coverage import BlindSpot
from recorder.state.paths import Path as StatePath

if TYPE_CHECKING:
    from recorder.databases.private import DatabaseCopy, PrivateDatabase, Setup
    from recorder.databases.state import Mask

_IN_TRIAL_DIR = f"sqlite:///{TRIAL_DIR}/"
_FULL_BELOW_BYTES = 256 * MIB


def _full_disk() -> BlindSpot:
    """A database says so when it runs out of disk. Vaguer errors count only if the disk is nearly full."""
    symptoms = ["database or disk is full", "disk I/O error", "could not (extend|write to) file"]
    if shutil.disk_usage(tempfile.gettempdir()).free < _FULL_BELOW_BYTES:
        symptoms += ["No space left on device", "unable to open database file"]
    remedy = "free some space, point TMPDIR at a larger disk, or lower `--concurrency`"
    return BlindSpot("the application ran out of disk", remedy, "ending", True, symptom="|".join(symptoms))


class TrialDatabases:
    """One trial's copies."""

    def __init__(self, suite_file: Path, stack: AsyncExitStack | None = None) -> None:
        """`stack` ends with the trial."""
        self.readers: Readers = {}
        self.main: DatabaseCopy | None = None
        """The copy of `database`."""
        self._suite_file, self._stack = suite_file, stack
        self._copies: list[tuple[str | None, DatabaseCopy]] = []

    def add(self, path: str | None, copy: "DatabaseCopy") -> None:
        self._copies.append((path, copy))
        if path:
            self.readers[path] = copy.observe

    def column_types(self) -> dict[str, dict[str, str]]:
        """The types in each copy that is a part of the state, by its path."""
        return {path: copy.types for path, copy in self._copies if path}

    async def blind_spots(self, reads_sql: bool) -> list[BlindSpot]:
        """`reads_sql` says that the state holds a database, though it may not be our copy."""
        spots = [spot for _, copy in self._copies for spot in await copy.blind_spots()]
        return [*spots, _full_disk()] if self._copies or reads_sql else []

    def redirected(
        self, env: Mapping[str, str], cwd: Path | None = None, command: Sequence[str] = ()
    ) -> dict[str, str]:
        """What to add to a program's variables, so that each that leads to an original leads to its copy."""
        cwd = cwd or Path.cwd()
        folders = list(dict.fromkeys([cwd, self._suite_file.parent.absolute()]))
        found: dict[str, str] = {}
        for _, copy in self._copies:
            found |= copy.redirect.variables(env, folders, command)
            if self._stack and (services := copy.redirect.service_file(env)):
                file = self._stack.enter_context(scratch_folder()) / "pg_service.conf"
                file.write_text(services)
                found["PGSERVICEFILE"] = str(file)
        return found


class Databases:
    def __init__(self, config: SystemConfig, suite_file: Path) -> None:
        self._config, self._suite_file = config, suite_file
        self._key = type(config).model_fields["database"].alias or "database"
        self._copied: dict[str | None, tuple[str | None, PrivateDatabase]] = {}
        """By its file in the trial's folder (None for `database`): its path in the state, and itself."""

    @property
    def files(self) -> list[str]:
        """The SQLite files of `trial_dir`, which `open` puts in place."""
        return [name for name in self._copied if name]

    async def start(self, seed: Path | None, setups: "Sequence[Setup]") -> None:
        """`setups` are the SQL that tasks run on `database`."""
        wanted: dict[str | None, tuple[str, str | None]] = {}
        for path, source in self._config.sources().items():
            name = (source.sql or "").removeprefix(_IN_TRIAL_DIR)
            if source.sql == TRIAL_DATABASE_URL and self._config.database:
                wanted.setdefault(None, (self._config.database, path))
            elif seed and source.sql and name != source.sql and (seed / name).is_file():
                wanted.setdefault(os.path.normpath(name), (f"sqlite:///{seed / name}", path))
        if self._config.database:
            wanted.setdefault(None, (self._config.database, None))
        for file, (url, place) in wanted.items():
            from recorder.databases.private import PrivateDatabase

            source = self._config.sources()[place] if place else StateSource(sql=url)
            key, script = (f"observe {place}", None) if file else (self._key, self._config.first_script())
            original = PrivateDatabase(
                url,
                self._suite_file,
                f"environment, {key}",
                source.tables,
                source.keep,
                script,
                self._config.timeout,
            )
            self._copied[file] = place, original
            await original.start(() if file else setups)

    async def stop(self) -> None:
        while self._copied:
            await self._copied.popitem()[1][1].stop()

    async def open(
        self, variables: dict[str, str], setup: "Setup", mask: "Mask | None", stack: AsyncExitStack
    ) -> TrialDatabases:
        """Gives a trial its copies, and adds the address of the copy of `database` to `variables`."""
        copies = TrialDatabases(self._suite_file, stack)
        for file, (path, original) in self._copied.items():
            at = Path(variables["TRIAL_DIR"], file) if file else None
            copy = await stack.enter_async_context(original.open(() if file else setup, at, mask))
            copies.add(path, copy)
            if file is None:
                copies.main = copy
                variables |= address_variables(self._with_own_scheme(copy.url))
        return copies

    def table_paths(self) -> set[StatePath]:
        """Where the tables of the copies stand in the state. None are known of a database that is down."""
        return {
            (*state_path(path), table)
            for path, original in self._copied.values()
            if path
            for table in original.table_names()
        }

    @property
    def main(self) -> "PrivateDatabase":
        return self._copied[None][1]

    def original_url(self) -> str:
        from recorder.databases.address import resolve

        url = resolve(str(self._config.database), self._suite_file, f"environment, {self._key}")
        is_file = url.get_backend_name() == "sqlite"
        return self._with_own_scheme(f"sqlite:///{url.database}" if is_file else url.render_as_string(False))

    def _as_given(self) -> str:
        return str(expand(self._config.database, self._suite_file)).strip()

    def _with_own_scheme(self, url: str) -> str:
        """The application may need its driver's name, as in `postgresql+asyncpg`."""
        scheme = self._as_given() if self._config.names_driver else url
        return f"{scheme.partition('://')[0]}://{url.partition('://')[2]}"


def address_variables(url: str) -> dict[str, str]:
    """A database's URL, and its parts for an application that takes them one by one."""
    from sqlalchemy import make_url

    address = make_url(url)
    if address.get_backend_name() == "sqlite":
        return {"TRIAL_DATABASE_URL": url, "TRIAL_DB_PATH": url.partition(":///")[2]}

    def part(name: str, given: object, default: str) -> str:
        """What the URL leaves out is found as PostgreSQL's own client would find it."""
        in_query = address.normalized_query.get(name, [""])[-1]
        return in_query or str(given or os.environ.get(f"PG{name.upper()}", default))

    return {
        "TRIAL_DATABASE_URL": url,
        "TRIAL_DB_NAME": address.database or "",
        "TRIAL_DB_HOST": part("host", address.host, ""),
        "TRIAL_DB_PORT": part("port", address.port, "5432"),
        "TRIAL_DB_USER": part("user", address.username, "") or getpass.getuser(),
        "TRIAL_DB_PASSWORD": part("password", address.password, ""),
    }
