"""Reads the fields of other people's JSON, and checks that what was built from them has our types."""

from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from recorder.inputs.secrets import masked
from recorder.state.codec import Json, to_text
from recorder.text import shortened

T = TypeVar("T")
_LARGEST = 10**13  # a run's sums must fit the store's 64 bits
_NAMES = {dict: "an object", list: "a list", str: "text", int: "a whole number", float: "a number"}
_AMOUNT, _LAX = {"ge": 0, "le": _LARGEST, "strict": True}, {"strict": False}
_RULES: dict[str, Any] = {"int": _AMOUNT, "float": _AMOUNT, "list": _LAX, "tuple": _LAX}


class Malformed(ValueError):
    """A record is not as its format says. The importer adds the file and the line."""


def need(record: Json, name: str, kind: type[T]) -> T:
    value = get(record, name, kind)
    if value is None:
        raise Malformed(f"{name!r} is missing")
    return value


def get(record: Json, name: str, kind: type[T]) -> T | None:
    """A field, or None if it is null or absent. `name` may be a dotted route. `float` takes any number."""
    if (
        type(record) is dict
        and "." not in name
        and ((held := record.get(name)) is None or type(held) is kind)
    ):
        return held  # nearly every look-up of an import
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


def first(record: Json, *names: str) -> Json:
    """The first of these fields that is not null, whatever its type."""
    for name in names:
        if (value := record.get(name)) is not None:
            return value
    return None


def identifier(record: Json, name: str) -> str:
    """An id that is text or a whole number."""
    return str(need(record, name, int)) if type(record.get(name)) in (int, float) else need(record, name, str)


def moment(written: str) -> str:
    """A time as the store keeps it. One without a zone is taken as UTC."""
    try:
        parsed = datetime.fromisoformat(written)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError):
        raise Malformed(f"{_shown(written)} is not an ISO 8601 time") from None


def conforming(value: T) -> T:
    """A dataclass or named tuple, once all that it holds has been found to be of the declared types."""
    try:
        _validator(type(value)).validate_python([value])  # type: ignore[arg-type]
    except ValidationError as error:
        # Of a union's complaints, only that of the member which the value is an instance of says anything.
        wrong = max(error.errors(), key=lambda each: len(each["loc"]))
        name = next(part for part in (*wrong["loc"][:0:-1], "a field") if isinstance(part, str))
        raise Malformed(f"{name!r} cannot be {_shown(wrong['input'])}") from None
    return value


@cache
def _validator(kind: Any) -> SchemaValidator:
    adapter = TypeAdapter(list[kind], config=ConfigDict(strict=True, revalidate_instances="always"))
    return SchemaValidator(_for_logs(adapter.core_schema))


def _for_logs(schema: Any) -> Any:
    """Every number in a record is a count or an amount, and JSON does not tell a list from a tuple."""
    if isinstance(schema, list):
        return [_for_logs(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {name: _for_logs(held) for name, held in schema.items()} | _RULES.get(str(schema.get("type")), {})


def _shown(value: object) -> str:
    try:
        shown = to_text(value)
    except TypeError:
        shown = repr(value)
    return shortened(str(masked(shown)), 60)
