"""Makes a YAML text hold another value, and touches only the characters that must change.

A round-trip loader would keep the comments, but it lays the whole file out anew.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from recorder.state.codec import Json, to_text
from recorder.state.values import same
from recorder.suite.yaml_reader import parser_events

_WIDTH = 110
_BREAK = re.compile(r"\r\n|\r|\n")
_PLAIN = re.compile(r"[A-Za-z/$_][\w/$.@~-]*( [\w/$.@~-]+)*", re.ASCII)
_WORDS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}  # other tools read YAML 1.1
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def flow(value: Json, as_json: bool = False) -> str:
    """On one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(k, as_json)}: {flow(v, as_json)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(flow(item, as_json) for item in value) + "]"
    if not as_json and isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _WORDS:
        return value
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", to_text(value))


def entry_lines(key: str, value: Json, column: int) -> list[str]:
    """An entry of a block mapping. Lists of records, and paths, get a line each."""
    head = f"{' ' * column}{flow(key)}:"
    line = f"{head} {flow(value)}"
    if isinstance(value, dict) and value and (len(line) > _WIDTH or next(iter(value)).startswith("/")):
        return [head, *(each for name, item in value.items() for each in entry_lines(name, item, column + 2))]
    if isinstance(value, list) and value and (len(line) > _WIDTH or isinstance(value[0], dict)):
        return [head, *(each for item in value for each in item_lines(item, column + 2))]
    return [line]


def item_lines(value: Json, column: int) -> list[str]:
    """An item of a block list."""
    line = f"{' ' * column}- {flow(value)}"
    if not isinstance(value, dict) or not value or len(line) <= _WIDTH:
        return [line]
    first, *rest = (each for key, item in value.items() for each in entry_lines(key, item, column + 2))
    return [f"{' ' * column}- {first.lstrip()}", *rest]


@dataclass(slots=True)
class _Span:
    start: int
    end: int
    inside: int = 0
    """Where a collection's members begin. 0 for a scalar or an alias."""
    block: bool = False
    column: int = 0
    """Of a block collection's keys or dashes."""
    members: dict[str | int, "_Member"] = field(default_factory=dict)


class _Member(NamedTuple):
    start: int
    value: _Span


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


def spliced(text: str, old: Json, new: Json, *, as_json: bool = False) -> str:
    """`old` is what `text` holds. Read the result back: a change under an anchor reaches its aliases too."""
    events = parser_events(text)
    roots = [_read(next(events), events, text) for e in events if isinstance(e, yaml.DocumentStartEvent)]
    root = next(node for node in roots if node.end > node.start)
    splices = list(_Splicer(text, as_json).changes(root, old, new))
    parts, done = [], 0
    for splice in sorted(splices, key=lambda each: each.start):  # stable, so inner members stay first
        parts += [text[done : splice.start], splice.text]
        done = max(done, splice.end)
    return "".join(parts) + text[done:]


def _read(event: Any, events: Iterator[Any], text: str) -> _Span:
    node = _Span(event.start_mark.index, event.end_mark.index)
    is_mapping = isinstance(event, yaml.MappingStartEvent)
    if not (is_mapping or isinstance(event, yaml.SequenceStartEvent)):
        if getattr(event, "style", None) in ("|", ">"):
            node.end = node.start + len(text[node.start : node.end].rstrip("\r\n"))
        return node
    node.inside, node.block, node.column = node.end, not event.flow_style, event.end_mark.column
    if node.block and not is_mapping and text[node.inside] != "-":
        node.inside, node.column = node.inside - 1, node.column - 1  # a list at its key's own indentation
    while type(event := next(events)) not in (yaml.MappingEndEvent, yaml.SequenceEndEvent):
        first = _read(event, events, text)
        if is_mapping:
            member = _Member(first.start, _read(next(events), events, text))
            node.members[getattr(event, "value", "")] = member
        else:
            dashes = re.compile(r"(?<=[\r\n]) *(-)").search(text, node.end) if node.members else None
            member = _Member(dashes.start(1) if dashes else node.inside, first)
            node.members[len(node.members)] = member
        if member.value.start == member.value.end:  # the parser puts an empty value at the next token
            sign = text.find(":", first.end) if is_mapping else member.start
            member.value.start = member.value.end = sign + 1
        node.end = member.value.end
    node.end = node.end if node.block else event.end_mark.index
    return node


class _Splicer:
    def __init__(self, text: str, as_json: bool) -> None:
        self._text, self._as_json = text, as_json
        self._newline = found[0] if (found := _BREAK.search(text)) else "\n"

    def changes(self, node: _Span, old: Json, new: Json) -> Iterator[_Splice]:
        if same(old, new):
            return
        if not node.members or not new or type(old) is not type(new):
            yield self._replaced(node, new)
            return
        pairs, added = _paired(node, old, new)
        gone = [member for name, member in node.members.items() if name not in pairs and name != "<<"]
        merged_away = isinstance(old, dict) and "<<" in node.members and old.keys() - new.keys()
        if merged_away or not all(node.block and self._starts_its_line(member) for member in gone):
            yield self._replaced(node, new)
            return
        for name, value in pairs.items():
            yield from self.changes(node.members[name].value, old[name], value)
        for member in gone:
            yield _Splice(self._end_of_line_before(member.start), self._end_of_line(member.value.end), "")
        if added:
            yield self._appended(node, added)

    def _replaced(self, node: _Span, value: Json) -> _Splice:
        # A block list may stand at its key's own indentation, and an empty value right after the colon.
        gap = " " if node.start == node.end else "  " if node.block and self._text[node.start] == "-" else ""
        return _Splice(node.start, node.end, gap + flow(value, self._as_json))

    def _appended(self, node: _Span, added: Json) -> _Splice:
        if not node.block:
            end = max(member.value.end for member in node.members.values())
            return _Splice(end, end, ", " + flow(added, self._as_json)[1:-1])
        if isinstance(added, dict):
            lines = [line for key, value in added.items() for line in entry_lines(key, value, node.column)]
        else:
            lines = [line for item in added for line in item_lines(item, node.column)]
        end = self._end_of_line(node.end)
        return _Splice(end, end, "".join(self._newline + line for line in lines))

    def _end_of_line(self, index: int) -> int:
        return found.start() if (found := _BREAK.search(self._text, index)) else len(self._text)

    def _end_of_line_before(self, index: int) -> int:
        head = self._text[:index].rstrip(" ")
        return len(head.removesuffix("\n").removesuffix("\r"))

    def _starts_its_line(self, member: _Member) -> bool:
        return self._text[: member.start].rstrip(" ").endswith(("\n", "\r"))


def _paired(node: _Span, old: Json, new: Json) -> tuple[dict[str | int, Json], Json]:
    """The new value of each written member that stays, and the members to add after them."""
    if isinstance(new, dict):
        own = {key: value for key, value in new.items() if key in node.members}
        # A key that `<<` brings in needs an entry only if its value changes.
        rest = {k: v for k, v in new.items() if k not in own and not (k in old and same(old[k], v))}
        return own, rest
    if len(new) < len(old):
        kept: dict[str | int, Json] = {}
        for index, item in enumerate(old):
            if len(kept) < len(new) and same(item, new[len(kept)]):
                kept[index] = item
        if len(kept) == len(new):
            return kept, []
    return dict(enumerate(new[: len(old)])), new[len(old) :]
