"""Exact JSON, by one rule: a fast library tries first, and the standard library takes what it refuses.

orjson writes, and refuses integers past 64 bits. It would read those as floats, so jiter reads. Both refuse
a lone surrogate.
"""

import hashlib
import json
import math
from itertools import repeat
from typing import Any, TypeAlias

import jiter
import orjson

from recorder.limits import NESTING
from recorder.state.paths import Path, format_path

Json: TypeAlias = Any

_STRICT = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS
_CONTAINERS, _ALWAYS_JSON = (dict, list, tuple), {str, int, bool, type(None)}


class NotJson(ValueError):
    def __init__(self, path: Path, cause: str) -> None:
        self.path, self.cause = format_path(path), cause
        super().__init__(f"{self.path or 'the top level'}: {cause}")


def dumps(value: Json) -> bytes:
    """Compact JSON in key order. NaN becomes null unseen, so `check` values that come from outside."""
    try:
        return orjson.dumps(value, option=_STRICT)
    except TypeError:
        check(value, deepest=NESTING * 2)  # our own records wrap values that may be NESTING deep
        # These bytes are spelled differently, so the space keeps snapshots from matching them part by part.
        return b" " + json.dumps(value, separators=(",", ":")).encode()


def dumps_each(values: list[Json]) -> list[bytes]:
    try:
        return list(map(orjson.dumps, values, repeat(None), repeat(_STRICT)))
    except TypeError:
        return [dumps(value) for value in values]


def loads(data: str | bytes) -> Json:
    """Read JSON that is known to be sound, such as what `dumps` wrote. For anyone else's use `parse`."""
    try:
        return jiter.from_json(data.encode() if isinstance(data, str) else data)
    except ValueError:
        return json.loads(data)


def reloaded(data: bytes) -> Json:
    """Read what `dumps` has just written, into values that serialise a tenth faster than those of `loads`."""
    return loads(data) if data.startswith(b" ") else orjson.loads(data)


def parse(text: str | bytes) -> Json:
    """Read JSON from outside. Raises a ValueError: `json.JSONDecodeError` or `NotJson`."""
    try:
        value = loads(text)
    except RecursionError:
        raise NotJson((), f"nested deeper than the limit of {NESTING} levels") from None
    except ValueError as error:
        if isinstance(error, json.JSONDecodeError):
            raise
        raise NotJson((), str(error).partition(";")[0]) from None
    check(value)
    return value


def check(value: object, path: Path = (), deepest: int = NESTING) -> None:
    """Raise `NotJson`, with its path, at the first thing that JSON cannot hold."""
    if isinstance(value, _CONTAINERS):
        if len(path) >= deepest:
            raise NotJson(path[:4], f"nested deeper than the limit of {NESTING} levels, or holds itself")
        if isinstance(value, dict):
            for key, child in value.items():
                if type(key) is not str and not isinstance(key, str):
                    raise NotJson(path, f"the key {key!r} is not text")
                if type(child) not in _ALWAYS_JSON:
                    check(child, (*path, key), deepest)
        else:
            for index, child in enumerate(value):
                if type(child) not in _ALWAYS_JSON:
                    check(child, (*path, str(index)), deepest)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise NotJson(path, f"{value} is not a JSON number")
    elif value is not None and not isinstance(value, str | int):
        raise NotJson(path, f"a {type(value).__name__} is not JSON")


def to_text(value: Json, indent: int | None = None) -> str:
    """JSON for a person or a model to read."""
    return json.dumps(value, ensure_ascii=False, indent=indent)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
