"""The suite that `init --agent` writes, for an agent that has its own tools."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from recorder.databases.address import resolve
from recorder.errors import BadInput
from recorder.repair.yaml_edit import flow

TASK = "first"
PASSWORD_VARIABLE = "PGPASSWORD"
_NAMED_PASSWORD = re.compile(r":\$\{\w+\}@|password=\$\{\w+\}(&|$)")
_SQLITE_HEADER = b"SQLite format 3\0"

_WITH_DATABASE = """\
  # Each trial gets a copy of this database. The original is only read.
  database: {url}
  # Use the variable from which your agent reads the address of its database.
  agent_env: {{DATABASE_URL: "${{TRIAL_DATABASE_URL}}"}}
"""
_WITH_FOLDER = """\
  # Each trial gets an empty folder. To start it with files, name a folder to copy.
  # trial_dir: seed
  observe:
    /: {files: "${TRIAL_DIR}"}
  # Use the variable from which your agent learns where to write.
  agent_env: {DATA_DIR: "${TRIAL_DIR}"}
"""
_SUITE = """\
environment:
  kind: observed
{system}\
  # If its tools call your application, start that for each trial too.
  # serve: {{command: "python app.py ${{TRIAL_PORT}}", ready: /health}}

tasks:
  - id: {task}
    prompt: {prompt}
    draft: true  # `trialscope accept` replaces this with what a good trial did
"""


class OwnAgentSuite(NamedTuple):
    text: str
    needs_password: bool
    """The database's password was left out, and is read from `PASSWORD_VARIABLE`."""


def own_agent_suite(folder: Path, database: str | None, prompt: str) -> OwnAgentSuite:
    """`database` is a URL, or the name of a SQLite file. A relative path starts at the current folder."""
    url = None if database is None else _written_url(database.strip(), folder)
    system = _WITH_FOLDER if url is None else _WITH_DATABASE.format(url=flow(url))
    text = _SUITE.format(system=system, task=TASK, prompt=flow(prompt))
    return OwnAgentSuite(text, PASSWORD_VARIABLE in (url or ""))


def _written_url(given: str, folder: Path) -> str:
    if "${" in given and "://" not in given:
        return given
    try:
        url = resolve(given if "://" in given else f"sqlite:///{given}", Path("suite.yaml").absolute())
    except BadInput as bad:
        raise BadInput(f"--database {bad.cause}") from None
    if url.get_backend_name() == "sqlite":
        return f"sqlite:///{_sqlite_file(url, folder)}"
    try:
        typed = make_url(given)
    except (ArgumentError, ValueError):  # a variable stands for its port, say
        typed = url.set("postgresql")
    password = url.password or url.normalized_query.get("password", [""])[-1]
    if not password or _NAMED_PASSWORD.search(given):
        return given
    for name, value in sorted(os.environ.items()):
        if value == given and name.isidentifier():
            return f"${{{name}}}"
    bare = URL.create(
        typed.drivername, typed.username, None, typed.host, typed.port, typed.database, typed.query
    )
    scheme, _, rest = bare.difference_update_query(["password"]).render_as_string().partition("://")
    # With the variable unset, the server may trust us, or ~/.pgpass may hold the password.
    login, at, place = rest.partition("@") if typed.username else ("", "@", rest)
    return f"{scheme}://{login}:${{{PASSWORD_VARIABLE}:-}}{at}{place}"


def _sqlite_file(url: URL, folder: Path) -> str:
    """As the suite names it."""
    if url.database is None:
        raise BadInput("--database must name a file, since a database in memory cannot be copied")
    file = Path(url.database)
    try:
        with file.open("rb") as stream:
            head = stream.read(len(_SQLITE_HEADER))
    except OSError as error:
        raise BadInput(f"cannot be read ({error.strerror})", file) from None
    if head not in (_SQLITE_HEADER, b""):
        raise BadInput("is not a SQLite database", file)
    nearby = file.is_relative_to(Path.cwd().resolve()) or file.is_relative_to(folder.resolve())
    return Path(os.path.relpath(file, folder.resolve()) if nearby else file).as_posix()
