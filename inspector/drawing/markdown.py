"""A message's Markdown as lines. Links, images and HTML stay as they were typed, so none of them acts."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING

from inspector.drawing.lines import Line, Span, plain, prose, table_lines, wrap

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

_LONGEST_RENDERED = 20_000
_DEEPEST = 12
_EMPHASIS = {"strong": "bold", "em": "italic"}


def markdown_lines(text: str, width: int, tone: str = "") -> Iterator[Line]:
    from markdown_it.tree import SyntaxTreeNode

    tokens = _parser().parse(text) if len(text) <= _LONGEST_RENDERED else []
    # Past its nesting limit the parser would leave text out.
    if not tokens or max(token.level for token in tokens) > _DEEPEST:
        return prose(text, width, tone)
    return _blocks(SyntaxTreeNode(tokens).children, width, tone, spaced=True)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    rules = ["heading", "list", "blockquote", "fence", "table", "newline", "emphasis", "backticks"]
    return MarkdownIt("zero").enable(rules)


def _blocks(
    nodes: Sequence["SyntaxTreeNode"], width: int, tone: str, *, spaced: bool = False
) -> Iterator[Line]:
    for place, node in enumerate(nodes):
        if spaced and place and nodes[place - 1].type != "heading":
            yield []
        match node.type:
            case "heading":
                yield from wrap(_spans(node, "accent bold"), width)
            case "bullet_list" | "ordered_list":
                for item in node.children:
                    mark = f"{item.info}. " if item.info else "• "
                    inside = _blocks(item.children, width - len(mark), tone)
                    yield from _led(inside, mark, " " * len(mark))
            case "blockquote":
                yield from _led(_blocks(node.children, width - 2, tone), "│ ", "│ ")
            case "fence":
                yield from _led(prose(node.content.rstrip("\n"), width - 2, "value"), "  ", "  ")
            case "table":
                yield from _table(node, width, tone)
            case _:
                yield from wrap(_spans(node, tone), width)


def _spans(node: "SyntaxTreeNode", tone: str) -> Iterator[Span]:
    if node.type in ("softbreak", "hardbreak"):
        yield "\n", tone
    elif node.children:
        inner = f"{tone} {_EMPHASIS[node.type]}" if node.type in _EMPHASIS else tone
        for child in node.children:
            yield from _spans(child, inner)
    elif node.token:
        yield node.content, "value" if node.type == "code_inline" else tone


def _led(lines: Iterator[Line], first: str, rest: str) -> Iterator[Line]:
    yield [(first, "muted"), *next(lines, [])]
    for line in lines:
        yield [(rest, "muted"), *line]


def _table(node: "SyntaxTreeNode", width: int, tone: str) -> Iterator[Line]:
    header, *rows = [
        [list(_spans(cell, tone)) for cell in row.children] for part in node.children for row in part.children
    ]
    names = [plain(cell) for cell in header]
    if lines := table_lines(names, rows, width):
        yield from lines
        return
    for row in rows or [[]]:
        for name, cell in zip_longest(names, row):
            yield from wrap([(f"{name}: ", "muted"), *(cell or [])], width)
        yield []
