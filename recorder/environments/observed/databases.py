"""The databases that each trial has a copy of: `database`, and the SQLite files of `trial_dir`.

A copy tells what changed in it, so a step does not read it all again. SQLAlchemy is slow to import, and is
loaded only for a suite that has a database.
"""

import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from recorder.environments.observed.placeholders import Placeholders
from recorder.environments.observed.settings import TRIAL_DATABASE_URL, TRIAL_DIR, SystemConfig
from recorder.environments.observing.observer import Readers
from recorder.environments.observing.settings import StateSource
from recorder.inputs.secrets import expand

if TYPE_CHECKING:
    from recorder.databases.private import PrivateDatabase

_IN_TRIAL_DIR = f"sqlite:///{TRIAL_DIR}/"


class Databases:
    def __init__(self, config: SystemConfig, suite_file: Path) -> None:
        self._config, self._suite_file = config, suite_file
        self._copied: dict[str | None, tuple[str | None, PrivateDatabase]] = {}
        """By its file in the trial's folder (None for `database`): its path in the state, and itself."""

    @property
    def files(self) -> list[str]:
        """Those of `trial_dir` that `open` puts in place."""
        return [name for name in self._copied if name]

    async def start(self, seed: Path | None) -> None:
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
            key = f"environment, {f'observe {place}' if file else 'database'}"
            original = PrivateDatabase(url, self._suite_file, key, source.tables, source.keep)
            self._copied[file] = place, original
            await original.start()

    async def stop(self) -> None:
        while self._copied:
            await self._copied.popitem()[1][1].stop()

    async def open(self, variables: dict[str, str], stack: AsyncExitStack) -> Readers:
        """Adds `TRIAL_DATABASE_URL` to `variables`."""
        readers: Readers = {}
        mask = Placeholders(variables).put_back
        for file, (path, original) in self._copied.items():
            at = Path(variables["TRIAL_DIR"], file) if file else None
            copy = await stack.enter_async_context(original.open(at=at, mask=mask))
            if file is None:
                variables["TRIAL_DATABASE_URL"] = self._with_own_scheme(copy.url)
            if path:
                readers[path] = copy.observe
        return readers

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
        return f"{self._as_given().partition('://')[0]}://{url.partition('://')[2]}"
