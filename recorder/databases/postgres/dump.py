"""Copies a PostgreSQL database that cannot be a template, because it is in use or has another owner."""

import os
import re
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
# A setting that an older server lacks, and what only a superuser may do. The role then owns those objects.
_HARMLESS = re.compile(
    r"Command was: (SET transaction_timeout|ALTER [^;]* OWNER TO |ALTER DEFAULT PRIVILEGES|COMMENT ON )"
)


def is_installed() -> bool:
    return all(map(shutil.which, ("pg_dump", "pg_restore")))


def copy(original: URL, empty: URL) -> None:
    """Dump a database into an empty one, with its owners and grants, as a template would give them."""
    with tempfile.TemporaryFile() as dump:  # it has no name, so a crash leaves nothing
        dumping = ["pg_dump", "--format=custom", "--compress=0", "--no-subscriptions"]
        if failure := _run(dumping, original, None, dump.fileno()):
            raise _cannot_copy(failure)
        dump.seek(0)
        if failure := _run(["pg_restore"], empty, dump.fileno(), None):
            errors = failure.split("pg_restore: error: ")[1:]
            for error in errors or [failure]:
                if not _HARMLESS.search(error):
                    raise _cannot_copy(error)


def _cannot_copy(failure: str) -> BadInput:
    return BadInput(f"the database cannot be copied: {' '.join(failure.split())[:1000]}")


def _run(command: list[str], url: URL, source: int | None, target: int | None) -> str | None:
    """What the program said, if it failed."""
    _, settings = create_engine(url).dialect.create_connect_args(url)
    public = {name: value for name, value in settings.items() if name not in ("password", "context")}
    # Other users can read a command line, but not its variables.
    secret = {"PGPASSWORD": settings["password"]} if "password" in settings else {}
    done = subprocess.run(
        [*command, "--no-password", "--dbname", make_conninfo(**public)],
        env=os.environ | secret | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL if source is None else source,
        stdout=subprocess.DEVNULL if target is None else target,
        stderr=subprocess.PIPE,
    )
    return (done.stderr.decode(errors="replace") or f"{command[0]} was stopped") if done.returncode else None
