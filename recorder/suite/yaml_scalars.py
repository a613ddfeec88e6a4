"""What a scalar means under YAML 1.2's core schema. PyYAML's own resolver follows 1.1."""

import math
import re

from recorder.state.codec import Json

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
