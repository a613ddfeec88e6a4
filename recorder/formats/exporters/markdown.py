"""Markdown in which recorded text stays text, on GitHub too."""

import re
from collections.abc import Iterable, Sequence

from recorder.text import cleaned

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=^\d)[.)]|#$")
# GitHub makes mentions, links and emoji of these even when they are escaped, but never inside code.
_LINKED = re.compile(r"@|://|www\.|#\d|GH-\d|:[\w+-]+:", re.IGNORECASE)


def prose(text: str) -> str:
    """Text on one line, escaped so that Markdown shows it as it is."""
    line = " ".join(cleaned(text).split())
    return code(line) if _LINKED.search(line) else _MARKUP.sub(r"\\\g<0>", line)


def code(text: str, most: int = 4000) -> str:
    text = cleaned(text, most).replace("\n", " ") or " "
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def code_block(text: str, language: str = "text") -> str:
    text = cleaned(text, 4000)
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already. A bar would end a cell even inside code, so it is escaped there too."""
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def document(blocks: Iterable[str]) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"


def _fence(text: str, shortest: int) -> str:
    return "`" * max(shortest, 1 + max(map(len, re.findall("`+", text)), default=0))
