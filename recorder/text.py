"""Recorded text made short and safe to show. Whatever a model, a tool or a user wrote stays text."""

import re

# These act on a terminal, reorder or break a line unseen, or cannot stand in XML.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def shortened(text: str, most: int, *, count_rest: bool = False) -> str:
    """Cuts a text to `most` characters and marks the cut. `count_rest` also says how much was left out."""
    if len(text) <= most:
        return text
    return f"{text[:most]}… ({len(text) - most:,} more characters)" if count_rest else text[: most - 1] + "…"


def visible(text: str) -> str:
    """Makes a text safe for a terminal. Control characters become their pictures, and line breaks stay."""
    return _UNSAFE.sub(_picture, text.replace("\r\n", "\n").replace("\t", "    "))


def cleaned(text: str, most: int = 2000) -> str:
    """Makes a text safe for an exported file. Control characters are spelled out, as JSON spells them."""
    return _UNSAFE.sub(_spelled_out, shortened(text, most, count_rest=True).replace("\r\n", "\n"))


def one_line(text: str, most: int = 200) -> str:
    """Makes one safe line. The text is cut first, so that a huge one costs no more than a short one."""
    return shortened(" ".join(visible(shortened(text, most * 4)).split()), most)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def natural_key(name: str) -> list[tuple[int, str]]:
    """Sorts names as a person would, with 3 before 19, and whatever their letter case."""
    parts = re.split("([0-9]+)", name.casefold())
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if at % 2 else (0, part) for at, part in enumerate(parts)
    ]


def _spelled_out(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"


def _picture(found: re.Match[str]) -> str:
    code = ord(found[0])
    return chr(0x2400 + code) if code < 0x20 else "␡" if code == 0x7F else _spelled_out(found)
