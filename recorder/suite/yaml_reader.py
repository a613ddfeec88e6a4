"""Reads YAML 1.2, and so JSON too, into plain JSON values that remember their lines."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from recorder.errors import BadInput
from recorder.inputs.text_files import read_text
from recorder.limits import NESTING, SUITE_BYTES, YAML_NODES
from recorder.state.codec import Json, dumps, loads

TAG_PREFIX = "tag:yaml.org,2002:"

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<real>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_MOST_DIGITS = 3000  # Python refuses to print much longer integers
_TAGGED_TYPES = {"null": type(None), "bool": bool, "int": int, "float": float}


def scalar_value(text: str, tag: str | None, *, plain: bool) -> Json:
    """Raises a ValueError for what JSON cannot hold."""
    if tag is None:
        return _resolve(text) if plain else text
    name = tag.removeprefix(TAG_PREFIX)
    if name in ("!", "str"):
        return text
    if name not in _TAGGED_TYPES:
        raise ValueError(unknown_tag(tag))
    value = _resolve(text)
    if name == "float" and type(value) is int:
        value = _resolve(f"{value}.0")
    if type(value) is not _TAGGED_TYPES[name]:
        raise ValueError(f"{text!r} is not a valid !!{name}")
    return value


def unknown_tag(tag: str) -> str:
    return f"the tag {tag.replace(TAG_PREFIX, '!!')} is not supported; quote text that starts with '!'"


def _resolve(text: str) -> Json:
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text)
    if not number:
        return text
    if len(text) > _MOST_DIGITS:
        raise ValueError(f"a number may have at most {_MOST_DIGITS} digits; quote it if it is text")
    if number["decimal"] or number["based"]:
        return int(text, 10 if number["decimal"] else 0)
    if number["real"] and math.isfinite(real := float(text)):
        return real
    raise ValueError(f"{text} is not a number that JSON can hold; quote it if it is text")


Route: TypeAlias = Sequence[str | int]
"""Keys and list indexes, from the top of a document."""

_CHARACTERS_PER_NODE = 64  # so that aliases of one long text count for what they weigh
_TOO_DEEP = f"is nested deeper than the limit of {NESTING} levels"
_ODD_SPACE = re.compile(r"(?m)^ *(- )?([^\s:#]+:|-)?\xa0")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class _Node:
    value: Json
    line: int
    children: dict[str | int, tuple[int, "_Node"]] | None = None
    """Each member, with the line of its key."""
    source: str | None = None
    weight: int = 1
    height: int = 0


class Document:
    def __init__(self, file: Path, root: _Node, value: Json) -> None:
        self.file, self._root = file, root
        self.value = value
        """Shares nothing between the uses of an alias. Keys are text, as typed: `007:` is "007"."""

    def line(self, route: Route) -> int:
        """The line of a key or list item, or of the nearest one above it that exists."""
        return self._find(route)[0]

    def source(self, route: Route) -> str | None:
        """A scalar as it was typed: `1.10` where the value is 1.1."""
        node = self._find(route)[1]
        return node.source if node else None

    def error(self, route: Route, cause: str) -> BadInput:
        return BadInput(cause, self.file, self.line(route))

    def _find(self, route: Route) -> tuple[int, _Node | None]:
        line, node = self._root.line, self._root
        for part in route:
            if not node.children or part not in node.children:
                return line, None
            line, node = node.children[part]
        return line, node


def read_yaml(file: Path, most_bytes: int = SUITE_BYTES) -> Document:
    return parse_yaml(read_text(file, most_bytes), file)


def parse_yaml(text: str, file: Path) -> Document:
    try:
        return _Builder(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), file).document()
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark and "nesting depth" in str(error):
            raise BadInput(_TOO_DEEP, file, error.problem_mark.line + 1) from None
        # libyaml is many times faster, but refuses some of YAML 1.2, such as JSON's "\ud83d\ude00".
        return _Builder(_events_of_yaml_1_2(text, file), file).document()


def _events_of_yaml_1_2(text: str, file: Path) -> Iterator[Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError
    from ruamel.yaml.reader import ReaderError

    line = 1
    try:
        for event in YAML(typ="base", pure=True).parse(text):
            line = event.end_mark.line + 1
            if _SURROGATE.search(getattr(event, "value", "")):
                event.value = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            yield event
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise BadInput(f"holds the control character U+{error.character:04X}", file, line) from None
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        raise BadInput(f"is not YAML: {error}", file, line) from None


def _syntax_error(error: Any, text: str, file: Path) -> BadInput:
    mark = error.problem_mark or error.context_mark
    cause = f"is not YAML: {error.problem} (column {mark.column + 1})"
    if error.context and error.context_mark and error.context_mark.line != mark.line:
        cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
    if "'\\t'" in cause:
        cause += "; indent with spaces, not tabs"
    elif odd := _ODD_SPACE.search(text):
        line = text.count("\n", 0, odd.start()) + 1
        cause += f"; line {line} has a non-breaking space where YAML needs a plain one"
    elif "mapping values are not allowed" in cause:
        cause += "; check the indentation, and quote text that holds ': '"
    elif "escape" in cause:
        cause += "; put text with backslashes in single quotes"
    return BadInput(cause, file, mark.line + 1)


class _Builder:
    """Builds values from either parser's events, which have the same names and fields."""

    def __init__(self, events: Iterable[Any], file: Path) -> None:
        self._events, self._file = iter(events), file
        self._anchors: dict[str, _Node | None] = {}
        self._weight = 0
        self._aliased = False

    def document(self) -> Document:
        root = _Node(None, 1)
        for event in self._events:
            if type(event).__name__ == "DocumentStartEvent":
                node = self._node(next(self._events), 0)
                if root.value is None:
                    root = node
                elif node.value is not None:
                    raise self._error("a second document starts here; a file holds one", event)
        return Document(self._file, root, loads(dumps(root.value)) if self._aliased else root.value)

    def _node(self, event: Any, depth: int) -> _Node:
        kind = type(event).__name__
        if kind == "AliasEvent":
            return self._alias(event, depth)
        if kind == "ScalarEvent":
            node = self._scalar(event)
        else:
            self._check_depth(depth + 1, event)
            if event.tag not in (None, "!", f"{TAG_PREFIX}map", f"{TAG_PREFIX}seq"):
                raise self._error(unknown_tag(event.tag), event)
            if event.anchor:
                self._anchors[event.anchor] = None
            before = self._weight
            self._count(1, event)
            is_list = kind == "SequenceStartEvent"
            members = self._items(depth + 1) if is_list else self._entries(depth + 1)
            values = {key: member.value for key, (_, member) in members.items()}
            node = _Node(list(values.values()) if is_list else values, event.start_mark.line + 1, members)
            node.weight = self._weight - before
            node.height = 1 + max((member.height for _, member in members.values()), default=0)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: Any, *, is_key: bool = False) -> _Node:
        try:
            value = scalar_value(event.value, event.tag, plain=not (event.style or is_key))
        except ValueError as error:
            raise self._error(str(error), event) from None
        weight = 1 + len(event.value) // _CHARACTERS_PER_NODE
        self._count(weight, event)
        return _Node(value, event.start_mark.line + 1, None, event.value, weight)

    def _alias(self, event: Any, depth: int) -> _Node:
        if event.anchor not in self._anchors:
            cause = f"the alias *{event.anchor} has no anchor before it; quote text that starts with '*'"
            raise self._error(cause, event)
        node = self._anchors[event.anchor]
        if node is None:
            raise self._error(f"the alias *{event.anchor} holds itself", event)
        self._check_depth(depth + node.height, event)
        self._count(node.weight, event)
        self._aliased = True
        return node

    def _items(self, depth: int) -> dict[str | int, tuple[int, _Node]]:
        items: dict[str | int, tuple[int, _Node]] = {}
        while type(event := next(self._events)).__name__ != "SequenceEndEvent":
            items[len(items)] = event.start_mark.line + 1, self._node(event, depth)
        return items

    def _entries(self, depth: int) -> dict[str | int, tuple[int, _Node]]:
        entries: dict[str | int, tuple[int, _Node]] = {}
        first_lines: dict[str | None, int] = {}
        while type(event := next(self._events)).__name__ != "MappingEndEvent":
            key, line = self._key(event, depth), event.start_mark.line + 1
            if key in first_lines:
                cause = f"the key {'<<' if key is None else key!r} is repeated"
                raise self._error(f"{cause}; it was first given on line {first_lines[key]}", event)
            first_lines[key] = line
            node = self._node(next(self._events), depth)
            if key is not None:
                entries[key] = line, node
                continue
            sources = [n for _, n in (node.children or {}).values()] if type(node.value) is list else [node]
            for source in sources:
                if not isinstance(source.value, dict):
                    raise self._error("<< takes a mapping, or a list of mappings", event)
                for name, entry in (source.children or {}).items():
                    entries.setdefault(name, entry)
        return entries

    def _key(self, event: Any, depth: int) -> str | None:
        """None for the merge key."""
        if type(event).__name__ != "ScalarEvent":
            key = self._node(event, depth)
        elif event.value == "<<" and not event.style and not event.tag:
            return None
        else:
            key = self._scalar(event, is_key=True)
            if event.anchor:
                self._anchors[event.anchor] = key
        if key.source is None:
            raise self._error("a key must be text; quote text that starts with '{' or '['", event)
        return key.source

    def _check_depth(self, depth: int, event: Any) -> None:
        if depth > NESTING:
            raise self._error(_TOO_DEEP, event)

    def _count(self, weight: int, event: Any) -> None:
        self._weight += weight
        if self._weight > YAML_NODES:
            raise self._error(f"is past the limit of {YAML_NODES:,} values, with aliases expanded", event)

    def _error(self, cause: str, event: Any) -> BadInput:
        return BadInput(cause, self._file, event.start_mark.line + 1)
