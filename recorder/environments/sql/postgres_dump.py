"""Copies a PostgreSQL database that cannot be a template, because it is in use or has another owner."""

import os
import shutil
import subprocess
import tempfile

from psycopg.conninfo import make_conninfo
from sqlalchemy import URL, create_engine

from recorder.errors import BadInput

# The options of CREATE DATABASE that make a new one sort text as this one does. Through JSON, since the
# columns differ between versions of the server.
LOCALE = """
SELECT format('ENCODING %%s LC_COLLATE %%L LC_CTYPE %%L', encoding, datcollate, datctype)
    || CASE j->>'datlocprovider'
       WHEN 'i' THEN format(' LOCALE_PROVIDER icu ICU_LOCALE %%L',
                            coalesce(j->>'datlocale', j->>'daticulocale'))
       WHEN 'b' THEN format(' LOCALE_PROVIDER builtin BUILTIN_LOCALE %%L', j->>'datlocale')
       WHEN 'c' THEN ' LOCALE_PROVIDER libc' ELSE '' END
FROM pg_database d, to_jsonb(d) j WHERE datname = %s
"""


def is_installed() -> bool:
    return all(map(shutil.which, ("pg_dump", "pg_restore")))


def copy(original: URL, empty: URL) -> None:
    with tempfile.TemporaryFile() as dump:  # it has no name, so a crash leaves nothing
        _run(
            ["pg_dump", "--format=custom", "--compress=0", "--no-subscriptions"],
            original,
            None,
            dump.fileno(),
        )
        dump.seek(0)
        _run(["pg_restore", "--exit-on-error", "--no-owner", "--no-privileges"], empty, dump.fileno(), None)


def _run(command: list[str], url: URL, source: int | None, target: int | None) -> None:
    _, settings = create_engine(url).dialect.create_connect_args(url)
    public = {name: value for name, value in settings.items() if name not in ("password", "context")}
    # Other users can read a command line, but not its variables.
    secret = {"PGPASSWORD": settings["password"]} if "password" in settings else {}
    done = subprocess.run(
        [*command, "--no-password", "--dbname", make_conninfo(**public)],
        env=os.environ | secret,
        stdin=subprocess.DEVNULL if source is None else source,
        stdout=subprocess.DEVNULL if target is None else target,
        stderr=subprocess.PIPE,
    )
    if done.returncode:
        raise BadInput(
            f"the database cannot be copied: {' '.join(done.stderr.decode(errors='replace').split())}"
        )
