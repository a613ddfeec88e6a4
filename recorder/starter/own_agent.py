"""The suite that `init` writes for an agent that has its own tools: a program, or a chat service."""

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

_PORT = re.compile(r"(--port[= ]|-p |(?:localhost|[\d.]{7,}| ):|runserver (?:--\S+ )*)\d{2,5}(?= |$)")

_SUITE = """\
environment:
  kind: observed
{system}\
{services}\
  # Use the names of the variables that your agent reads.
  agent_env:
{variables}\
{agent}
tasks:
  - id: {task}
    prompt: {prompt}
    draft: true  # `trialscope accept` replaces this with what a good trial did
"""
_WITH_DATABASE = """\
  # Each trial gets a copy of this database. The original is only read.
  database: {url}
"""
_WITH_FOLDER = """\
  # Each trial gets an empty folder. To start it with files, name a folder to copy.
  # trial_dir: seed
  observe:
    /{at}: {{files: "${{TRIAL_DIR}}"}}
"""
_NO_SERVICES = """\
  # If its tools call your application or send mail, start those for each trial too.
  # services:
  #   app: {command: "python app.py ${TRIAL_APP_PORT}", ready: /health}
  #   mail: {smtp: true}
"""
_SERVICES = """\
  # Each trial gets its own. What the last two receive is judged like rows, and goes no further.
  services:
{commands}\
    mail: {{smtp: true}}
    # payments_api:
    #   http:
    #     POST /v1/refunds: {{json: {{id: "re_${{REQUEST}}", status: succeeded}}}}
"""
_CHAT = """\
agent:
  service: app
  # Write these as your service takes them. Cookies are kept, and `keep` names a value for later requests.
  # start: {path: /sessions, json: {email: ann@example.com}, keep: {SESSION: /id}}
  send: {path: /chat, json: {message: "${TRIALSCOPE_PROMPT}"}, reply: /reply}
"""
_SETTLE = """\
# To end a turn as soon as the worker is done, say how its jobs end.
# settle: {until: {/jobs/*/status: done}}
"""


class OwnAgentSuite(NamedTuple):
    text: str
    needs_password: bool
    """The database's password was left out, and is read from `PASSWORD_VARIABLE`."""


def own_agent_suite(
    folder: Path, database: str | None, prompt: str, service: str | None = None, worker: str | None = None
) -> OwnAgentSuite:
    """`database` is a URL, or the name of a SQLite file. A relative path starts at the current folder."""
    url = None if database is None else _written_url(database.strip(), folder)
    variables = {"DATA_DIR": "TRIAL_DIR"} if url is None else {"DATABASE_URL": "TRIAL_DATABASE_URL"}
    commands = {"worker": worker} if worker else {}
    if service:
        commands = {"app": _PORT.sub(r"\1${TRIAL_APP_PORT}", service), **commands}
        variables |= {} if "${TRIAL_APP_PORT}" in commands["app"] else {"PORT": "TRIAL_APP_PORT"}
    variables |= {"SMTP_PORT": "TRIAL_MAIL_PORT"} if commands else {}
    listed = "".join(f"    {name}: {flow({'command': command})}\n" for name, command in commands.items())
    text = _SUITE.format(
        system=_WITH_DATABASE.format(url=flow(url))
        if url
        else _WITH_FOLDER.format(at="files" if commands else ""),
        services=_SERVICES.format(commands=listed) if commands else _NO_SERVICES,
        variables="".join(f"    {name}: ${{{ours}}}\n" for name, ours in variables.items()),
        agent=(_CHAT if service else "") + (_SETTLE if worker else ""),
        task=TASK,
        prompt=flow(prompt),
    )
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
