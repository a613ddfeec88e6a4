"""Reads the fields of other people's JSON, and checks that what was built from them has our types."""

from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from datetime import UTC, datetime
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from recorder.state.codec import Json, to_text

T = TypeVar("T")
_LARGEST = 10**13  # a run's sums must fit the store's 64 bits
_NAMES = {dict: "an object", list: "a list", str: "text", int: "a whole number", float: "a number"}


class Malformed(ValueError):
    """A record is not as its format says. The importer adds the file and the line."""


def need(record: Json, name: str, kind: type[T]) -> T:
    value = get(record, name, kind)
    if value is None:
        raise Malformed(f"{name!r} is missing")
    return value


def get(record: Json, name: str, kind: type[T]) -> T | None:
    """None where the field is null or absent. `name` may be a dotted route. `float` takes any number."""
    for part in name.split("."):
        if record is None:
            return None
        if not isinstance(record, dict):
            raise Malformed(f"expected an object with {part!r}, and found {_shown(record)}")
        record = record.get(part)
    if kind is int and type(record) is float and record.is_integer():
        record = int(record)  # a table that passed through pandas
    if record is None or type(record) is kind or (kind is float and type(record) is int):
        return cast("T | None", record)
    raise Malformed(f"{name!r} must be {_NAMES.get(kind, 'true or false')}, and is {_shown(record)}")


def text(record: Json, name: str) -> str:
    return get(record, name, str) or ""


def items(record: Json, name: str) -> list[Json]:
    return get(record, name, list) or []


def mapping(record: Json, name: str) -> dict[str, Json]:
    return get(record, name, dict) or {}


def identifier(record: Json, name: str) -> str:
    """An id that is text or a whole number."""
    return str(need(record, name, int)) if type(record.get(name)) in (int, float) else need(record, name, str)


def moment(written: str) -> str:
    """As the store keeps times. One without a zone is taken as UTC."""
    try:
        parsed = datetime.fromisoformat(written)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError):
        raise Malformed(f"{_shown(written)} is not an ISO 8601 time") from None


def conforming(value: T) -> T:
    """A dataclass or named tuple, once all that it holds has been found to be of the declared types."""
    for name, fits in _field_checks(type(value)):  # type: ignore[arg-type]
        if not fits(held := getattr(value, name)):
            raise Malformed(f"{name!r} cannot be {_shown(held)}")
    return value


@cache
def _field_checks(kind: type) -> list[tuple[str, Callable[[Any], bool]]]:
    return [(name, _check_for(hint)) for name, hint in get_type_hints(kind).items() if hint is not Any]


def _check_for(hint: Any) -> Callable[[Any], bool]:
    origin, args = get_origin(hint), get_args(hint)
    if hint is Any:
        return lambda _: True
    if origin is Literal:
        return lambda value: isinstance(value, str) and value in args
    if origin in (Union, UnionType):
        choices = [_check_for(each) for each in args]
        return lambda value: any(fits(value) for fits in choices)
    if origin in (list, tuple, Sequence):
        member = _check_for(args[0])
        return lambda value: isinstance(value, list | tuple) and all(map(member, value))
    if origin is dict:
        member = _check_for(args[1])
        return lambda value: isinstance(value, dict) and all(map(member, value.values()))
    if hint in (int, float):
        return lambda value: type(value) in (int, hint) and 0 <= value <= _LARGEST
    if is_dataclass(hint):
        return lambda value: type(value) is hint and conforming(value) is value
    assert hint in (str, bool, NoneType), hint
    return lambda value: type(value) is hint


def _shown(value: object) -> str:
    try:
        shown = to_text(value)
    except TypeError:
        shown = repr(value)
    return shown if len(shown) <= 60 else shown[:59] + "…"
