"""What a suite says under `observe`."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from recorder.databases import Keep
from recorder.state.codec import Json
from recorder.state.paths import Path as StatePath
from recorder.state.paths import parse_path
from recorder.suite.model import Section

_SOURCE_KEYS = {
    "get": {"headers", "each", "pages", "form"},
    "tool": {"args", "each", "pages", "form"},
    "sql": {"tables", "keep"},
    "files": {"exclude", "form"},
}


class Paging(Section):
    """How a list goes on. A `Link: rel=next` header is followed without this."""

    next: str | None = None
    """Where a reply holds the next page's URL, or its cursor."""
    header: str | None = None
    """The header that holds it instead."""
    cursor: str | None = None
    """The parameter that takes that value, where it is not a URL."""
    number: str | None = None
    """The parameter that counts pages, up to the first that is empty or not found."""
    offset: str | None = None
    """The parameter that counts the records read so far, up to the first empty page."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        way = only_one(self, "next", "header", "number", "offset")
        if self.cursor and way not in ("next", "header"):
            raise ValueError("cursor goes with next or header")
        selector(self.next or "")
        return self


class StateSource(Section):
    """Where one part of the state comes from: one of `get`, `tool`, `sql` and `files`."""

    get: str | None = None
    """A URL, or a path under `base_url`."""
    headers: dict[str, str | None] = {}
    """Added to the environment's. Null leaves one of those out."""
    tool: str | None = None
    """An MCP tool."""
    args: dict[str, Json] = {}
    sql: str | None = None
    """The SQLAlchemy URL of a SQLite or PostgreSQL database, which is only read."""
    tables: list[str] | None = None
    keep: Keep = None
    """Store `all` of the database, or only the rows that a trial `touched`."""
    files: str | None = None
    """A file or a folder."""
    exclude: list[str] = [".git"]
    """Names or paths in the folder to leave out. They may hold `*`."""
    select: str | None = None
    """The part of the reply to keep, as a JSON Pointer."""
    each: str | None = None
    """The path of a collection in the state. Each record's fields fill `{FIELD}` in `get` or `args`."""
    pages: Paging | Literal["first"] | None = None
    """How to read the next page, or `first` if one page is enough."""
    form: Literal["json", "text", "list", "status"] = Field(default="json", alias="as")
    """Keep the reply as JSON, as text, or only its HTTP status. `list`: a tool gives an item a block."""

    @property
    def asks_server(self) -> bool:
        return self.get is not None or self.tool is not None

    @property
    def paging(self) -> Paging | None:
        return None if self.pages == "first" else self.pages

    @field_validator("select", "each")
    @classmethod
    def _is_path(cls, text: str | None) -> str | None:
        selector(text or "")
        return text

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        way = only_one(self, *_SOURCE_KEYS)
        for key in sorted(self.model_fields_set - _SOURCE_KEYS[way] - {way, "select"}):
            raise ValueError(f"{'as' if key == 'form' else key} does not go with {way}")
        if self.form == "status" and way != "get":
            raise ValueError("as: status goes only with get")
        if self.form == "list" and way != "tool":
            raise ValueError("as: list goes only with tool")
        if self.form in ("text", "status") and (self.select or self.pages):
            raise ValueError(f"select and pages do not go with as: {self.form}")
        paging = self.paging
        if way == "tool" and paging and (paging.header or (paging.next and not paging.cursor)):
            raise ValueError("a tool's pages take next with cursor, number or offset")
        return self


def only_one(section: Section, *keys: str) -> str:
    given = [key for key in keys if getattr(section, key) is not None]
    if len(given) != 1:
        found = f", not {' and '.join(given)}" if given else ""
        raise ValueError(f"give one of {', '.join(keys)}{found}")
    return given[0]


def state_path(pointer: str) -> StatePath:
    """`/` stands for the whole state."""
    return () if pointer == "/" else parse_path(pointer)


def selector(text: str) -> StatePath:
    """A JSON Pointer, or names joined by dots."""
    return state_path(text) if not text or text.startswith("/") else tuple(text.split("."))
