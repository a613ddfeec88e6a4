"""Leads a program to its trial's copy, however its variables spell the original database.

Only the name of the database or its file is replaced, so a value keeps its own scheme, user and options.
"""

import os
import re
import socket
from collections.abc import Mapping, Sequence
from configparser import ConfigParser
from configparser import Error as ConfigError
from contextlib import suppress
from functools import cache, lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from sqlalchemy import URL

from recorder.inputs.env_files import env_files_of, read_env_file

_SQLITE_FILE = re.compile(
    r"""(?ix)
    (?P<start> (?:jdbc:)? (?:sqlite3?|spatialite)(?:\+\w+)? : /{0,3} (?:file:)?
             | file:(?://(?:localhost)?)? )
    (?P<path> [^?]+ )
    | (?:.*;\s*)? (?:data\ ?source|filename) \s*=\s* (?P<setting> [^;]+ )"""
)
_POSTGRES_URL = re.compile(
    r"""(?ix) (?:jdbc:|r2dbc:)? (?:postg|pg|psql|asyncpg|ecto|timescale)[\w+.-]* ://
    (?: (?P<user>[^:/?@]*) (?::[^/]*)? @ )? (?P<hosts>[^/?@]*)
    (?P<path>/[^?\#]*)? (?: \? (?P<query>[^\#]*) )?"""
)
_DBNAME_IN_QUERY = re.compile(r"(?<=[?&])(dbname|database)=[^&]*")
_HOST_AND_PORT = re.compile(r"\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")
# libpq's `host=db dbname=app`, and the `Host=db;Database=app` of .NET and PHP.
_SETTING = re.compile(r"(?P<key>\w+)\s*=\s*(?P<value>'(?:[^'\\]|\\.)*'|[^\s;]*)")
_DATABASE_WORD = "DB|DATABASE|POSTGRES|POSTGRESQL|PG|SQL"
_NAME_VARIABLE = re.compile(
    rf"(?i)(?P<prefix>(?:.*_)?)(?P<word>{_DATABASE_WORD})(?:_?(?:DB|DATABASE))?(?:_?NAME)?"
)
_OTHER_SYSTEM = re.compile(r"(?i)mongo|mysql|maria|redis|influx|clickhouse|mssql|oracle|neo4j|snowflake")
_DEFAULT_PORT = "5432"


class Redirect(NamedTuple):
    original: URL
    copy: str
    """The name of the copy on the original's server, or the path of its file."""

    def variables(
        self, given: Mapping[str, str], folders: Sequence[Path], command: Sequence[str] = ()
    ) -> dict[str, str]:
        """What to add to the `given` variables of a program that runs in one of these folders.

        A variable of a `.env` file is set as well, since a loader leaves alone one that is set already.
        """
        if not self.original.database:
            return {}
        found, taken = self._changed(given, folders), set(given)
        nearby = [file for folder in folders for file in env_files_of(command, folder)]
        below = [file for folder in folders for file in sorted(folder.glob("*/.env")) if file.is_file()]
        for file in dict.fromkeys([*nearby, *below]):
            loaded = read_env_file(file)
            changed = self._changed({**loaded, **given}, [*folders, file.parent])
            found |= {name: value for name, value in changed.items() if name not in taken}
            taken |= loaded.keys()
        return found

    def service_file(self, given: Mapping[str, str]) -> str | None:
        """libpq's service file with the copy in the original's place, or None if it does not name that."""
        if self.original.get_backend_name() == "sqlite" or not self.original.database:
            return None
        services, server, found = ConfigParser(interpolation=None, strict=False), _Server(self, given), False
        with suppress(ConfigError, UnicodeError):
            services.read(os.path.expanduser(given.get("PGSERVICEFILE") or "~/.pg_service.conf"))
        lines = []
        for name in services.sections():
            settings = dict(services[name])
            if server.is_original(settings):
                settings["dbname"], found = self.copy, True
            lines += [f"[{name}]", *map("=".join, settings.items())]
        return "\n".join([*lines, ""]) if found else None

    def _changed(self, given: Mapping[str, str], folders: Sequence[Path]) -> dict[str, str]:
        if self.original.get_backend_name() == "sqlite":
            found = {name: _with_file(value, self, folders) for name, value in given.items()}
        else:
            server = _Server(self, given)
            found = {name: server.leading_to_copy(name, value) for name, value in given.items()}
            found |= server.default_database()
        return {name: value for name, value in found.items() if value is not None}


def _with_file(value: str, to: Redirect, folders: Sequence[Path]) -> str | None:
    def is_original(*spellings: str) -> bool:
        return any(_names_file(each, str(to.original.database), *map(str, folders)) for each in spellings)

    if not (found := _SQLITE_FILE.match(value)):
        return to.copy if is_original(value) else None
    if found["setting"]:
        before, after = value[: found.start("setting")], value[found.end() :]
        return before + to.copy + after if is_original(found["setting"].strip(" '\"")) else None
    start, path = found["start"], unquote(found["path"])
    if is_original(found["path"], path):
        return start + to.copy + value[found.end() :]
    # To some libraries `sqlite:///srv/app.db` is an absolute path, and so the copy must be written that way.
    if start.endswith("/") and is_original(f"/{path}"):
        return start + to.copy.lstrip("/") + value[found.end() :]
    return None


@lru_cache(4096)
def _names_file(spelling: str, file: str, *folders: str) -> bool:
    """Every variable is tried for each program of each trial, and nearly all of them stay the same."""
    for path in {os.path.join(folder, os.path.expanduser(spelling)) for folder in folders}:
        with suppress(OSError, ValueError):
            if os.path.samefile(path, file):
                return True
    return False


class _Server:
    """Reads a program's settings as libpq would, which fills the gaps from the `PG*` variables."""

    def __init__(self, to: Redirect, variables: Mapping[str, str]) -> None:
        self._variables, self._copy, self._name = variables, to.copy, to.original.database
        given = {key: values[-1] for key, values in to.original.normalized_query.items()}
        given |= {"host": given.get("host") or to.original.host or ""}
        given |= {"port": given.get("port") or str(to.original.port or "")}
        self._places = _places(given, os.environ)

    def leading_to_copy(self, name: str, value: str) -> str | None:
        if url := _POSTGRES_URL.fullmatch(value.strip()):
            return self._url(url)
        if value == self._name:
            return self._copy if self._names_original(name) else None
        return self._settings(value)

    def default_database(self) -> dict[str, str]:
        """With no database named, libpq takes the one that has the user's name."""
        given = self._variables
        is_default = not given.get("PGDATABASE") and given.get("PGUSER") == self._name
        return {"PGDATABASE": self._copy} if is_default and self._names_original("PGDATABASE") else {}

    def is_original(self, settings: Mapping[str, str]) -> bool:
        given = self._variables
        name = settings.get("dbname") or settings.get("database") or given.get("PGDATABASE")
        return (name or settings.get("user")) == self._name and any(
            port == our_port and _is_same_host(host, our_host)
            for host, port in _places(settings, given)
            for our_host, our_port in self._places
        )

    def _url(self, url: re.Match[str]) -> str | None:
        places = [_HOST_AND_PORT.fullmatch(each) for each in url["hosts"].split(",")]
        settings = {
            "user": unquote(url["user"] or ""),
            "host": ",".join(unquote(place["host"]) for place in places if place),
            "port": ",".join(place["port"] or "" for place in places if place),
            "dbname": unquote(url["path"] or "")[1:],
        }
        if not self.is_original(settings | dict(parse_qsl(url["query"] or ""))):
            return None
        rest = url.string[url.end("path" if url["path"] else "hosts") :]
        return f"{url.string[: url.end('hosts')]}/{self._copy}" + _DBNAME_IN_QUERY.sub(
            rf"\1={self._copy}", rest
        )

    def _settings(self, value: str) -> str | None:
        found = {each["key"].lower(): each for each in _SETTING.finditer(value)}
        named = found.get("dbname") or found.get("database")
        settings = {key: re.sub(r"^'|'$|\\(.)", r"\1", each["value"]) for key, each in found.items()}
        if not named or _OTHER_SYSTEM.match(value):
            return None
        if not self.is_original({"host": settings.get("server", "")} | settings):
            return None
        return value[: named.start("value")] + self._copy + value[named.end("value") :]

    def _names_original(self, variable: str) -> bool:
        """Whether this is a name such as `DB_NAME`, with no `DB_HOST` or `DB_PORT` that differs."""
        if not (parts := _NAME_VARIABLE.fullmatch(variable)) or _OTHER_SYSTEM.search(variable):
            return False
        stems = [parts["prefix"] + parts["word"] + "_", parts["prefix"] + parts["word"]]
        stems += [parts["prefix"]] if re.search(_DATABASE_WORD, parts["prefix"], re.IGNORECASE) else []
        for host, port in self._places:
            beside = {"host": host, "port": port}
            for key in beside:
                said = (self._variables.get(stem + key.upper()) for stem in stems)
                beside[key] = next(filter(None, said), beside[key])
            if self.is_original(beside | {"dbname": str(self._name)}):
                return True
        return False


def _places(settings: Mapping[str, str], variables: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each host that these settings would try, with its port."""
    hosts = settings.get("hostaddr") or settings.get("host") or variables.get("PGHOST", "")
    ports = (settings.get("port") or variables.get("PGPORT", "")).split(",")
    return [(host, ports[n % len(ports)] or _DEFAULT_PORT) for n, host in enumerate(hosts.split(","))]


def _is_same_host(one: str, other: str) -> bool:
    return one.lower() == other.lower() or not _addresses(one).isdisjoint(_addresses(other))


@cache
def _addresses(host: str) -> frozenset[str]:
    """Every way to reach this machine, a socket's folder included, counts as one address."""
    if not host or host[0] in "/@" or host == socket.gethostname():
        return frozenset({"here"})
    try:
        found = [ip_address(each[4][0]) for each in socket.getaddrinfo(host, None)]
    except (OSError, ValueError):
        return frozenset()
    return frozenset("here" if each.is_loopback or each.is_unspecified else str(each) for each in found)
