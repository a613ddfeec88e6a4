"""A task with `from` is a template: one task for each row of a dataset, with `{column}` filled in."""

import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import Field

from recorder.errors import BadInput
from recorder.inputs.secrets import map_texts
from recorder.judging.matchers import COMPARISONS, exactly
from recorder.state.codec import Json
from recorder.suite import quoting
from recorder.suite.datasets import Cell, ColumnType, DatasetRow, cell_error, read_dataset
from recorder.suite.errors import name_of, read_section, shown
from recorder.suite.expectations import Place
from recorder.suite.model import Row, Section, Task
from recorder.suite.yaml_reader import Document, Route

_Role: TypeAlias = Literal["text", "value", "expected", "path", "regex", "sql", "url", "command", "step"]

# `{2,3}` belongs to a regex. In a `setup`, `${NAME}` may be a variable of the environment.
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(?![\d,]+\})([^{}]+)\}")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*(:-.*)?")
_WANTS_TYPE = re.compile(r'(a (whole )?number|true or false).*, not "')
_PATTERN_LISTS = ("allow", "forbid", "ignore", "generated")
_KEYED_BY_PATH = ("expect", "always", "state", "keys")
_TEXT_LISTS = ("tags", "says", "rubric", "turns")
_NOT_TEXT = ("max_steps", "max_turns", "at_most", "at_least", "attempts", "draft", "seconds")
_SETUP_HAS_VARIABLES = ("http", "mcp", "observed")
_QUOTING: dict[_Role, Callable[[Cell, str], str]] = {
    "path": quoting.in_path,
    "regex": quoting.in_regex,
    "sql": quoting.in_sql,
    "url": quoting.in_url,
    "step": quoting.in_code,
}


class DatasetSource(Section):
    """The keys that make a task a template."""

    file: str = Field(alias="from")
    """A CSV or JSONL file. The task is made once for each row, with each `{column}` filled in."""
    types: dict[str, ColumnType] = {}
    """What each column holds. A CSV cell is otherwise text."""


class RowDocument(Document):
    """The suite as one row fills it in. A mistake in a value that came from a cell is that cell's."""

    def __init__(self, suite: Document, dataset: Path, line: int) -> None:
        super().__init__(suite.file, suite.root, suite.value)
        self.dataset, self.row_line = dataset, line
        self.columns: dict[Place, str] = {}
        """The column that each filled-in place came from."""

    def error(self, route: Route, cause: str) -> BadInput:
        for depth in range(len(route), 2, -1):
            if column := self.columns.get(tuple(route[:depth])):
                hint = (
                    "; a CSV cell is text unless `types` says otherwise" if _WANTS_TYPE.search(cause) else ""
                )
                return self.cell_error(column, route, cause + hint)
        return super().error(route, cause)

    def cell_error(self, column: str, route: Route, cause: str) -> BadInput:
        where = f"used on line {self.line(route)} of {self.file.name}"
        return cell_error(self.dataset, self.row_line, column, f"{cause} ({where})")


def tasks_from_rows(document: Document, index: int) -> Iterator[tuple[Task, Document]]:
    """The tasks of the template `tasks[index]`, each with a document to report its mistakes in."""
    at: Place = ("tasks", index)
    template = dict(document.value["tasks"][index])
    written = {key: template.pop(key) for key in ("from", "types") if key in template}
    source = read_section(DatasetSource, written, document, at)
    file = document.file.resolve().parent / source.file
    needed = list(_columns_in(template, at, document))
    try:
        rows = read_dataset(file, needed, source.types)
    except BadInput as error:
        raise error if error.place else document.error((*at, "from"), f"from: {error}") from None
    environment = document.value.get("environment")
    kind = environment.get("kind") if isinstance(environment, dict) else None
    for row in rows:
        filled = RowDocument(document, file, row.line)
        task = read_section(Task, _Filler(filled, row, kind).fill(template, at), filled, at)
        cells = {column: cell.value for column, cell in row.cells.items()}
        yield task.made_from(Row(file, row.line, cells, index)), filled


def _columns_in(template: Json, at: Place, document: Document) -> Iterator[str]:
    if isinstance(template, str):
        for found in _PLACEHOLDER.finditer(template):
            if found[1] and at[2] == "checks":
                raise document.error(at, "a cell cannot name code to run; a check can read task['row']")
            if found[1] and not _is_variable(found, at):
                yield found[1]
    elif isinstance(template, dict):
        for key, member in template.items():
            is_bare = len(template) == 1 and member is None and not key.startswith(("/", "$"))
            if is_bare and document.source((*at, key)) == "":
                raise document.error(at, f'{name_of(at[2:])}: put a placeholder in quotes, as "{{{key}}}"')
            yield from _columns_in(key, (*at, key), document)
            yield from _columns_in(member, (*at, key), document)
    elif isinstance(template, list):
        for index, item in enumerate(template):
            yield from _columns_in(item, (*at, index), document)


def _is_variable(found: re.Match[str], at: Place) -> bool:
    has_dollar = found.string[: found.start()].endswith("$")
    return at[2] == "setup" and has_dollar and _VARIABLE.fullmatch(found[1]) is not None


class _Filler:
    def __init__(self, document: RowDocument, row: DatasetRow, kind: str | None) -> None:
        self._document, self._cells, self._kind = document, row.cells, kind

    def fill(self, template: Json, at: Place) -> Json:
        if isinstance(template, dict):
            filled: dict[str, Json] = {}
            for key, member in template.items():
                name = self._key(key, at)
                if name in filled:
                    raise self._document.error((*at, name), f"the key {name!r} is repeated")
                filled[name] = self.fill(member, (*at, name))
            return filled
        if isinstance(template, list):
            items = [self.fill(item, (*at, index)) for index, item in enumerate(template)]
            return [tag for tag in items if tag != ""] if at[2:] == ("tags",) else items
        if not isinstance(template, str) or ("{" not in template and "}" not in template):
            return template
        role = self._role(at[2:], template)
        if role == "command":
            return self._command(template, at)
        whole = self._whole(template, role, at)
        return whole[0] if whole else self._text(template, role, at)

    def _key(self, template: str, parent: Place) -> str:
        if "{" not in template and "}" not in template:
            return template
        inside = _within_outcome(parent[2:])
        is_path = len(inside) == 1 and inside[0] in _KEYED_BY_PATH
        name = self._text(template, "path" if is_path else "text", (*parent, template))
        if column := self._document.columns.get((*parent, template)):
            self._document.columns[*parent, name] = column
            if not is_path and (
                name.startswith("$") or self._role((*parent[2:], name), "") not in ("value", "expected")
            ):
                raise self._document.error(
                    (*parent, name), f"a cell is a value, so it cannot be the key {name}"
                )
        return name

    def _role(self, inside: Place, template: str) -> _Role:
        """What the text at this place in a task stands for."""
        match _within_outcome(inside):
            case (str(key), *_) if key in _PATTERN_LISTS:
                return "path"
            case ("state", _, *_) | ("reference", _, "args", *_) | ("faults", _, "call"):
                return "value"
            case ("setup", *rest):
                return self._setup_role(rest, template)
            case ("says", _, "$regex"):
                return "regex"
            case (
                ("expect" | "always", _, *rest)
                | ("rules", _, "args", *rest)
                | ("rules", _, "after", "args", *rest)
            ):
                return _expected_role(rest)
            case ("rules", _, "after", "user", *rest) if rest:
                return _expected_role(rest)
        return "value" if inside[-1] in _NOT_TEXT else "text"

    def _setup_role(self, inside: list[str | int], template: str) -> _Role:
        if self._kind == "sql":
            return "step" if template.lower().endswith(".sql") and "\n" not in template else "sql"
        if self._kind not in _SETUP_HAS_VARIABLES:
            return "value"
        match inside[1:] if inside and isinstance(inside[0], int) else inside:
            case [] | ["path"] if template.startswith(("/", "${")) or "://" in template:
                return "url"
            case ["command", *_]:
                return "command"
            case ["json" | "args", *_] | ["headers", _]:
                return "value"
        return "step"

    def _whole(self, template: str, role: _Role, at: Place) -> list[Json]:
        """The cell's own value, if the text is one placeholder and any value may stand there."""
        is_negated = template.startswith("-") and role == "expected" and at[-1] in ("$delta", *COMPARISONS)
        found = _PLACEHOLDER.fullmatch(template[1:] if is_negated else template)
        if not found or not found[1]:
            return []
        self._document.columns[at] = found[1]
        value = self._cells[found[1]].value
        if is_negated:
            return [-value] if type(value) in (int, float) else []
        if role == "sql":
            raise self._document.error(at, "a cell is a value, so it cannot be the SQL itself")
        if role == "value":
            return [map_texts(value, _without_variables) if self._has_variables(at) else value]
        if role == "expected":
            # Under `$delta` or `$gt` a mapping would be read as a matcher, even wrapped in `$eq`.
            if isinstance(value, dict) and at[-1] in ("$delta", "$count", *COMPARISONS):
                raise self._document.error(
                    at, f"{at[-1]} takes a number or a time from a cell, not a mapping"
                )
            return [exactly(value)]
        if isinstance(value, dict | list) and role == "text":
            if at[-1] in _TEXT_LISTS and isinstance(value, list) and all(type(each) is str for each in value):
                return [value]
            raise self._document.error(at, f"{name_of(at[2:])} cannot be {shown(value)} from a cell")
        return []

    def _command(self, template: str, at: Place) -> Json:
        """A command with its cells filled in, each within one word. A word with spaces is a script."""
        if at[-1] != "command":
            is_script = at[-1] == 0 or any(map(str.isspace, _PLACEHOLDER.sub("", template)))
            return self._text(template, "step" if is_script else "text", at)
        try:
            return self.fill(shlex.split(template), at)
        except ValueError as error:
            raise self._document.error(at, f"the command cannot be read: {error}") from None

    def _text(self, template: str, role: _Role, at: Place) -> str:
        text, position = "", 0
        for found in _PLACEHOLDER.finditer(template):
            text, position, column = text + template[position : found.start()], found.end(), found[1]
            if not column or (column not in self._cells and _is_variable(found, at)):
                text += found[0] if column else found[0][0]
                continue
            self._document.columns.setdefault(at, column)
            try:
                part = _QUOTING.get(role, quoting.in_text)(self._cells[column], text)
            except ValueError as error:
                raise self._document.cell_error(column, at, str(error)) from None
            if self._has_variables(at):
                joint = "$" if text.endswith("$") and part.startswith("{") else ""
                part = joint + _without_variables(part)
            text += part
        return text + template[position:]

    def _has_variables(self, at: Place) -> bool:
        return at[2] == "setup" and self._kind in _SETUP_HAS_VARIABLES


def _within_outcome(inside: Place) -> Place:
    return inside[2:] if len(inside) > 2 and inside[0] == "any_of" else inside


def _expected_role(inside: list[str | int]) -> _Role:
    if "$eq" in inside:
        return "value"
    roles: dict[str | int, _Role] = {"$regex": "regex", "$was": "path", "$as": "text", "$ref": "text"}
    return roles.get(inside[-1], "expected") if inside else "expected"


def _without_variables(text: str) -> str:
    return text.replace("${", "$${")
