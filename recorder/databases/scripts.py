"""Setup SQL, cut into statements so that a mistake has a line. It reads what `pg_dump` and `.dump` write."""

import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from recorder.errors import BadInput
from recorder.inputs.text_files import read_text
from recorder.limits import STATE_BYTES
from recorder.suite.model import Task

_SQLITE_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\w+|\S""", re.DOTALL
)
_POSTGRES_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*|\\(?:un)?restrict\b[^\n]*)|[eE]'(?:[^'\\]++|\\.|'')*+'|'[^']*'|"[^"]*"
    |(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)|\w[\w$]*|\S""",
    re.DOTALL | re.VERBOSE,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_COPY_IN = re.compile(r"COPY\b.*\bFROM\s+STDIN\b", re.IGNORECASE | re.DOTALL)
_COPY_ROWS = re.compile(r"[^\n]*\n?(.*?)(?:^\\\.$|\Z)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Statement:
    sql: str
    offset: int
    rows: str | None = None
    """What follows a `COPY ... FROM stdin`."""


@dataclass(frozen=True, slots=True)
class Script:
    text: str
    file: Path
    place: str | None = None
    """Where in the suite it stands, if it has no file of its own."""

    def __post_init__(self) -> None:
        if "\0" in self.text:  # a driver would drop the rest of the statement
            raise self.mistake("holds a NUL character, so it is not SQL", self.text.index("\0"))

    def mistake(self, cause: str, offset: int) -> BadInput:
        line = self.text.count("\n", 0, offset) + 1
        return BadInput(cause, self.file, f"{self.place}, line {line} of its SQL" if self.place else line)


def read_script(file: Path) -> Script:
    return Script(read_text(file, STATE_BYTES), file)


def scripts_of(task: Task, suite_file: Path) -> tuple[Script, ...]:
    if task.state:
        cause = "a sql environment takes a task's own rows from `setup`, as SQL"
        raise BadInput(cause, suite_file, f"task {task.id}, state")
    place = f"task {task.id}, setup"
    parts = [] if task.setup is None else task.setup if isinstance(task.setup, list) else [task.setup]
    if not all(isinstance(part, str) for part in parts):
        raise BadInput("must be SQL, the name of a .sql file, or a list of these", suite_file, place)
    return tuple(
        read_script(suite_file.parent / part)
        if part.lower().endswith(".sql") and "\n" not in part
        else Script(part, suite_file, place)
        for part in parts
    )


def sqlite_statements(text: str) -> Iterator[Statement]:
    start = None
    for token in _SQLITE_TOKEN.finditer(text):
        if start is None and not token["comment"]:
            start = token.start()
        if start is not None and token[0] == ";":
            sql = text[start : token.end()]
            if sqlite3.complete_statement(sql):  # a trigger's body holds semicolons
                yield Statement(sql, start)
                start = None
    if start is not None:
        yield Statement(text[start:], start)


def postgres_statements(text: str) -> Iterator[Statement]:
    start, position, depth, previous = None, 0, 0, ""
    while token := _POSTGRES_TOKEN.search(text, position):
        position, word = token.end(), token[0].upper()
        if token["comment"]:
            position = _end_of_comment(text, position) if word == "/*" else position
            continue
        start = token.start() if start is None else start
        # The body of a rule, or of a function in `BEGIN ATOMIC ... END`, holds semicolons.
        if word == "(" or (previous, word) == ("BEGIN", "ATOMIC") or (depth and word == "CASE"):
            depth += 1
        elif depth and word in (")", "END"):
            depth -= 1
        elif word == ";" and not depth:
            sql, rows = text[start:position], None
            if _COPY_IN.match(sql) and (block := _COPY_ROWS.match(text, position)):
                rows, position = block[1], block.end()
            yield Statement(sql, start, rows)
            start = None
        previous = word
    if start is not None:
        yield Statement(text[start:], start)


def _end_of_comment(text: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(text, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(text)
