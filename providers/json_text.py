"""JSON for the wire. A lone surrogate cannot be written as UTF-8, so it becomes U+FFFD."""

import json
from typing import Any, TypeAlias

import orjson

Document: TypeAlias = dict[str, Any]


def well_formed(text: str) -> str:
    """Also joins a surrogate pair that a stream split over two events."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return orjson.dumps(_writable(value), default=str, option=orjson.OPT_NON_STR_KEYS)


def storable(document: Document) -> Document:
    """The same JSON without lone surrogates or NaN."""
    return dict(json.loads(encode(document)))


def as_written(arguments: object) -> str:
    """A call's arguments as text. Anthropic, and some OpenAI-compatible servers, give an object."""
    return (arguments or "") if isinstance(arguments, str | None) else encode(arguments).decode()


def is_json_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def _writable(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {well_formed(str(key)): _writable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_writable(item) for item in value]
    if type(value) is int:
        return orjson.Fragment(str(value))  # orjson itself stops at 64 bits
    return value


def without_nulls(document: Document) -> Document:
    return {name: value for name, value in document.items() if value is not None}
