"""The databases that each trial has a copy of: `database`, and the SQLite files of `trial_dir`.

A copy tells what changed in it, so a step does not read it all again. SQLAlchemy is slow to import, and is
loaded only for a suite that has a database.
"""

import getpass
import os
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from recorder.environments.system.observer import Readers
from recorder.environments.system.settings import (
    TRIAL_DATABASE_URL,
    TRIAL_DIR,
    StateSource,
    SystemConfig,
    state_path,
)
from recorder.inputs.secrets import expand
from recorder.state.paths import Path as StatePath

if TYPE_CHECKING:
    from recorder.databases.private import DatabaseCopy, PrivateDatabase, Setup
    from recorder.databases.state import Mask

_IN_TRIAL_DIR = f"sqlite:///{TRIAL_DIR}/"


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
                url, self._suite_file, f"environment, {key}", source.tables, source.keep, script
            )
            self._copied[file] = place, original
            await original.start(() if file else setups)

    async def stop(self) -> None:
        while self._copied:
            await self._copied.popitem()[1][1].stop()

    async def open(
        self, variables: dict[str, str], setup: "Setup", mask: "Mask | None", stack: AsyncExitStack
    ) -> tuple[Readers, "DatabaseCopy | None"]:
        """Gives what reads each copy, and the copy of `database`, whose address it adds to `variables`."""
        readers: Readers = {}
        main = None
        for file, (path, original) in self._copied.items():
            at = Path(variables["TRIAL_DIR"], file) if file else None
            copy = await stack.enter_async_context(original.open(() if file else setup, at, mask))
            if file is None:
                main = copy
                variables |= address_variables(self._with_own_scheme(copy.url))
            if path:
                readers[path] = copy.observe
        return readers, main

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

        url = resolve(str(self._config.database), self._suite_file)
        is_file = url.get_backend_name() == "sqlite"
        return self._with_own_scheme(f"sqlite:///{url.database}" if is_file else url.render_as_string(False))

    def redirected(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Our own variables that lead to the original. A program that inherited one would write there."""
        if not self._config.database:
            return {}
        original = self._as_given(), self.original_url()
        names = [name for name, value in os.environ.items() if value in original]
        return dict.fromkeys(names, variables["TRIAL_DATABASE_URL"])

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
