"""Reads YAML 1.2, and so JSON too, into plain JSON values that remember their lines."""

import math
import re
from collections.abc import Iterator, Sequence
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
Route: TypeAlias = Sequence[str | int]
"""Keys and list indexes, from the top of a document."""

_CHARACTERS_PER_NODE = 64  # so that aliases of one long text count for what they weigh
_TOO_DEEP = f"is nested deeper than the limit of {NESTING} levels"
_ODD_SPACE = re.compile(r"(?m)^ *(- )?([^\s:#]+:|-)?\xa0")
_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

# libyaml is twenty times as fast as a full YAML 1.2 parser, but it refuses these characters in these
# places. It is given a Unicode noncharacter for each, which `_text_of` turns back.
_STAND_INS = {each: chr(0xFDD0 + index) for index, each in enumerate("\\:\t\x85\u2028\u2029")}
_REFUSED = re.compile(
    r"""\\\\                                  # an escaped backslash, which stays
    | \\(?=u[dD][89a-fA-F][0-9a-fA-F]{2})     # JSON's "\ud83d\ude00"
    | (?:[\[,][ ]*|:[ ]+):(?=[^\s"'\[{])      # [::1] and {mood: :-)}
    | [\x85\u2028\u2029](?<=[\w.!?].)(?=\w)   # in pasted text; they end a line only in YAML 1.1
    | :(?<=[^\s"'\]}]:)(?=[,\]}])             # [Total:]
    | [|>][-+]?\r?\n[ ]+\t                    # a block of text that starts with a tab
    """,
    re.VERBOSE,
)
_ESCAPED_SURROGATE = re.compile("\ufdd0u(....)")
_ORIGINALS = {ord(stand_in): original for original, stand_in in _STAND_INS.items()}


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
        self.file, self.root = file, root
        self.value = value
        """The value, in which the uses of an alias share nothing. Keys are text: `007:` is "007"."""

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
        line, node = self.root.line, self.root
        for part in route:
            if not node.children or part not in node.children:
                return line, None
            line, node = node.children[part]
        return line, node


def read_yaml(file: Path, most_bytes: int = SUITE_BYTES) -> Document:
    return parse_yaml(read_text(file, most_bytes), file)


def parse_yaml(text: str, file: Path) -> Document:
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise BadInput(f"holds the control character U+{ord(control[0]):04X}", file, line)
    try:
        return _Builder(text, file).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None


def parser_events(text: str) -> Iterator[Any]:
    """The parser's events for a text that `parse_yaml` accepts. Their marks are indexes into `text`."""
    readable = _REFUSED.sub(_with_stand_in, text)
    has_stand_ins = readable != text
    for event in yaml.parse(readable, _PARSER):
        if has_stand_ins and isinstance(event, yaml.ScalarEvent):
            event.value = _text_of(event)
        yield event


def _with_stand_in(found: re.Match[str]) -> str:
    return found[0] if found[0] == "\\\\" else found[0][:-1] + _STAND_INS[found[0][-1]]


def _text_of(scalar: yaml.ScalarEvent) -> str:
    text = scalar.value
    if scalar.style == '"':
        text = _ESCAPED_SURROGATE.sub(lambda found: chr(int(found[1], 16)), text)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return text.translate(_ORIGINALS)


def _line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _syntax_error(error: Any, text: str, file: Path) -> BadInput:
    mark = error.problem_mark or error.context_mark
    cause = f"is not YAML: {error.problem} (column {mark.column + 1})"
    if error.context and error.context_mark and error.context_mark.line != mark.line:
        cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
    if "nesting depth" in cause:
        cause = _TOO_DEEP
    elif text[mark.index : mark.index + 1] == "\t":
        cause += "; indent with spaces, not tabs"
    elif odd := _ODD_SPACE.search(text):
        line = text.count("\n", 0, odd.start()) + 1
        cause += f"; line {line} has a non-breaking space where YAML needs a plain one"
    elif "mapping values are not allowed" in cause:
        cause += "; check the indentation, and quote text that holds ': '"
    elif "escape" in cause or "hexdecimal" in cause:
        cause += "; put text with backslashes in single quotes"
    elif "alphabetic or numeric" in cause:
        cause += "; quote text that starts with '*' or '&', and name an anchor with letters, digits, - and _"
    return BadInput(cause, file, mark.line + 1)


class _Builder:
    """Builds values from the parser's events, within the limits on depth and size."""

    def __init__(self, text: str, file: Path) -> None:
        self._events = parser_events(text)
        self._file = file
        self._anchors: dict[str, _Node | None] = {}
        self._weight = 0
        self._aliased = False

    def document(self) -> Document:
        root = _Node(None, 1)
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if root.value is None:
                    root = node
                elif node.value is not None:
                    raise self._error("a second document starts here; a file holds one", event)
        return Document(self._file, root, loads(dumps(root.value)) if self._aliased else root.value)

    def _node(self, event: Any, depth: int) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event)
        else:
            self._check_depth(depth + 1, event)
            if event.tag not in (None, "!", f"{TAG_PREFIX}map", f"{TAG_PREFIX}seq"):
                raise self._error(unknown_tag(event.tag), event)
            if event.anchor:
                self._anchors[event.anchor] = None
            before = self._weight
            self._count(1, event)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            members = self._items(depth + 1) if is_list else self._entries(depth + 1)
            values = {key: member.value for key, (_, member) in members.items()}
            node = _Node(list(values.values()) if is_list else values, _line_of(event), members)
            node.weight = self._weight - before
            node.height = 1 + max((member.height for _, member in members.values()), default=0)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: Any, *, is_key: bool = False) -> _Node:
        text = event.value
        try:
            value = scalar_value(text, event.tag, plain=not (event.style or is_key))
        except ValueError as error:
            raise self._error(str(error), event) from None
        weight = 1 + len(text) // _CHARACTERS_PER_NODE
        self._count(weight, event)
        return _Node(value, _line_of(event), None, text, weight)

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
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            items[len(items)] = _line_of(event), self._node(event, depth)
        return items

    def _entries(self, depth: int) -> dict[str | int, tuple[int, _Node]]:
        entries: dict[str | int, tuple[int, _Node]] = {}
        first_lines: dict[str | None, int] = {}
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            key, line = self._key(event, depth), _line_of(event)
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
        """The text of a mapping's key, or None for the merge key."""
        if not isinstance(event, yaml.ScalarEvent):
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
        return BadInput(cause, self._file, _line_of(event))


def scalar_value(text: str, tag: str | None, *, plain: bool) -> Json:
    """The JSON value of a YAML scalar. Raises a ValueError for what JSON cannot hold."""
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
