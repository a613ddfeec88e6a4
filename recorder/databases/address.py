"""The suite's `url`, as the address of a database. No message quotes it, since it may hold a password."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from recorder.errors import BadInput
from recorder.inputs.secrets import expand, learn_url, learn_variables

_PASSWORD_FROM_VARIABLE = re.compile(r"(?<=:)\$\{[^}]*\}(?=@)")


def resolve(written: str, suite_file: Path, place: str = "environment, url") -> URL:
    """The URL with its variables filled in, our driver and an absolute path. It may name no database."""
    learn_variables(written)
    escaped = _PASSWORD_FROM_VARIABLE.sub(lambda found: quote(expand(found[0], suite_file), safe=""), written)
    text: str = expand(escaped, suite_file).strip()
    try:
        return _address(text, suite_file)
    except ValueError as error:
        raise BadInput(str(error), suite_file, place) from None


def _address(text: str, suite_file: Path) -> URL:
    learn_url(text)
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise ValueError("is not a URL such as sqlite:///app.db or postgresql://user@host/app") from None
    match url.get_backend_name().lower():
        case "sqlite":
            return _sqlite(url, suite_file)
        case "postgresql" | "postgres":
            if "@" in f"{url.host}{url.database}":
                raise ValueError("has a second @; write one in a password as %40")
            # The driver lets `?dbname=` win over the path, which would lead a trial to the original.
            database = url.normalized_query.get("dbname", [url.database])[-1]
            return url.difference_update_query(["dbname"]).set("postgresql+psycopg", database=database)
    raise ValueError("must start with sqlite: or postgresql:")


def _sqlite(url: URL, suite_file: Path) -> URL:
    if url.host:
        raise ValueError("needs three slashes before a relative path, and four before an absolute one")
    name = url.database or ""
    if "uri" in url.query:
        name = unquote(name.removeprefix("file:"))
    enforced = url.normalized_query.get("foreign_keys", ["on"])[-1].lower()
    if enforced not in ("on", "off"):
        raise ValueError("foreign_keys must be on or off")
    file = None if name in ("", ":memory:") else str((suite_file.parent / name).resolve())
    return URL.create("sqlite", database=file, query={"foreign_keys": enforced})
