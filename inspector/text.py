"""Makes recorded text safe to put on a terminal. Whatever a model, tool or user wrote stays text."""

import re

from recorder.state.codec import Json, to_text
from recorder.state.values import ABSENT

# Control codes, lone surrogates, and the marks that reorder or break a line unseen.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Control characters become their pictures. Line breaks stay."""
    return _UNSAFE.sub(_picture, text.replace("\r\n", "\n").replace("\t", "    "))


def one_line(text: str, most: int = 200) -> str:
    """Cut before it is cleaned, so that a huge text costs no more than a short one."""
    line = " ".join(visible(text[: most * 4]).split())
    return line if len(line) <= most and len(text) <= most * 4 else line[: most - 1] + "…"


def brief(value: Json, most: int = 200) -> str:
    """A value on one line, as JSON, so that "1" and 1 look different."""
    if value is ABSENT:
        return "(absent)"
    text = visible(to_text(value[: most + 1] if isinstance(value, str) else value)[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "…"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def _picture(found: re.Match[str]) -> str:
    code = ord(found[0])
    return chr(0x2400 + code) if code < 0x20 else "␡" if code == 0x7F else f"\\u{code:04x}"
