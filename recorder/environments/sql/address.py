"""The suite's `url`, as the address of a database. No message quotes it, since it may hold a password."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from recorder.errors import BadInput
from recorder.inputs.secrets import Redactor, expand

_PASSWORD_FROM_VARIABLE = re.compile(r"(?<=:)\$\{[^}]*\}(?=@)")
# A shorter password is hidden only inside a URL: hiding `app` everywhere would falsify the state.
_SHORTEST_HIDDEN = 8


def resolve(written: str, suite_file: Path) -> URL:
    """With its variables filled in, our own driver, and an absolute path. No database means an empty one."""
    escaped = _PASSWORD_FROM_VARIABLE.sub(lambda found: quote(expand(found[0], suite_file), safe=""), written)
    text: str = expand(escaped, suite_file).strip()
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise _bad(
            "is not a URL such as sqlite:///app.db or postgresql://user@host/app", suite_file
        ) from None
    match url.get_backend_name().lower():
        case "sqlite":
            return _sqlite(url, suite_file)
        case "postgresql" | "postgres":
            if "@" in f"{url.host}{url.database}":
                raise _bad("has a second @; write one in a password as %40", suite_file)
            # The driver lets `?dbname=` win over the path, which would lead a trial to the original.
            database = url.normalized_query.get("dbname", [url.database])[-1]
            return url.difference_update_query(["dbname"]).set("postgresql+psycopg", database=database)
    raise _bad("must start with sqlite: or postgresql:", suite_file)


def redactor_for(written: str, url: URL) -> Redactor:
    masks = {}
    for password in filter(None, [url.password, *url.normalized_query.get("password", ())]):
        for spelling in (password, quote(password, safe=""), quote(password, safe=" +")):
            masks[f":{spelling}@"] = ":***@"
            if len(password) >= _SHORTEST_HIDDEN:
                masks[spelling] = "***"
    return Redactor(written, masks)


def _sqlite(url: URL, suite_file: Path) -> URL:
    if url.host:
        raise _bad("needs three slashes before a relative path, and four before an absolute one", suite_file)
    name = url.database or ""
    if "uri" in url.query:
        name = unquote(name.removeprefix("file:"))
    enforced = url.normalized_query.get("foreign_keys", ["on"])[-1].lower()
    if enforced not in ("on", "off"):
        raise _bad("foreign_keys must be on or off", suite_file)
    file = None if name in ("", ":memory:") else str((suite_file.parent / name).resolve())
    return URL.create("sqlite", database=file, query={"foreign_keys": enforced})


def _bad(cause: str, suite_file: Path) -> BadInput:
    return BadInput(cause, suite_file, "environment, url")
