"""Writes a dataset's cell into a path, a URL, a command or SQL so that it stays one value.

Each function takes the cell and the template's text before it, and raises ValueError where it cannot.
"""

import re
from urllib.parse import quote

from recorder.state.paths import format_path
from recorder.suite.datasets import Cell
from recorder.suite.errors import shown

_PLAIN_WORD = re.compile(r"\w[\w.@+-]*")
_SQL_PART = re.compile(
    r"""(?:--[^\n]*\n | /\*.*?\*/ | [eE]'(?:[^'\\]|\\.|'')*+' | '[^']*' | "[^"]*" | `[^`]*`
    | (?P<tag>\$\w*\$).*?(?P=tag)) | (?P<open>--|/\*|[eE]?'|["`]|\$\w*\$) | \w+""",
    re.DOTALL | re.VERBOSE,
)


def in_text(cell: Cell, before: str) -> str:
    if cell.value is None:
        raise ValueError("is null, so it cannot stand in text")
    return cell.text


def in_path(cell: Cell, before: str) -> str:
    if in_text(cell, before) in ("", "*", "**") or isinstance(cell.value, dict | list):
        raise ValueError(f"stands for one key in a path, so it cannot be {shown(cell.value or None)}")
    return format_path([cell.text])[1:]


def in_regex(cell: Cell, before: str) -> str:
    return re.escape(in_text(cell, before))


def in_url(cell: Cell, before: str) -> str:
    if in_text(cell, before) in (".", "..") or (not cell.text and "?" not in before):
        raise ValueError(f"stands for one part of a URL, so it cannot be {shown(cell.text or None)}")
    return quote(cell.text, safe="", errors="surrogatepass")


def in_code(cell: Cell, before: str) -> str:
    """A cell for a file's name or a command's script, where we cannot know how to quote it."""
    if not _PLAIN_WORD.fullmatch(in_text(cell, before)):
        cause = "stands in a script or a file's name, so it must be one plain word"
        raise ValueError(f"{cause}, not {shown(cell.text or None)}; give a command its own argument for it")
    return cell.text


def in_sql(cell: Cell, before: str) -> str:
    """Between single quotes it is text. Elsewhere it becomes a whole literal."""
    opened = next((part["open"] for part in _SQL_PART.finditer(before) if part["open"]), None)
    if opened not in (None, "'") or re.search(r"(?i)\bfrom\s+stdin\b", before):
        return in_code(cell, before)
    if opened:
        return in_text(cell, before).replace("'", "''")
    if cell.value is None or isinstance(cell.value, bool):
        return "NULL" if cell.value is None else cell.text.upper()
    if isinstance(cell.value, int | float):
        return f"({cell.value})" if cell.value < 0 else str(cell.value)  # `1-{n}` must not start a comment
    return "'" + cell.text.replace("'", "''") + "'"
