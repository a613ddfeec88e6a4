"""SQL values as JSON, with nothing lost: decimals stay exact, times are ISO 8601 and binary is base64."""

import base64
import dataclasses
import datetime
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from sqlalchemy import CursorResult, MappingResult, Result, Row, ScalarResult

from recorder.state.codec import Json

# Python refuses to turn an integer of more than 4,300 digits into text.
_MOST_DIGITS = 4000


def exact(number: Decimal) -> int | float | str:
    """A JSON number whose shortest form is exactly this decimal, or else its digits as text."""
    if not number.is_finite() or abs(number.adjusted()) > _MOST_DIGITS:
        return str(number)
    if number == number.to_integral_value():
        return int(number)
    nearest = float(number)
    return nearest if Decimal(repr(nearest)) == number else f"{number:f}"


def finite(number: float) -> float | str:
    return number if math.isfinite(number) else str(Decimal(number))


def binary(data: bytes | bytearray | memoryview) -> str:
    return base64.b64encode(data).decode()


def parse_exactly(text: str) -> Json:
    """JSON whose numbers follow `exact`. Raises ValueError."""
    try:
        return _DECODER.decode(text)
    except (RecursionError, ArithmeticError):
        raise ValueError("too deep or too large to read") from None


def plain(returned: object) -> object:
    """What a tool returned, with its rows fetched and its SQL values written as in the state."""
    match returned:
        case None | str() | int():
            return returned
        case float():
            return finite(returned)
        case Decimal():
            return exact(returned)
        case bytes() | bytearray() | memoryview():
            return binary(returned)
        case datetime.date() | datetime.time():
            return returned.isoformat()
        case Row():
            return dict(zip(_distinct(returned._fields), map(plain, returned), strict=True))
        case Mapping():
            return {str(plain(key)): plain(value) for key, value in returned.items()}
        case CursorResult() if not returned.returns_rows:
            return {"rowcount": returned.rowcount}
        case list() | tuple() | Iterator() | Result() | ScalarResult() | MappingResult():
            return [plain(item) for item in returned]
        case BaseModel():
            return plain(returned.model_dump())
    if mapper := getattr(type(returned), "__mapper__", None):  # an object of SQLAlchemy's ORM
        return {column.key: plain(getattr(returned, column.key)) for column in mapper.column_attrs}
    if type(returned).__module__.startswith("psycopg"):  # a range, say
        return str(returned)
    if dataclasses.is_dataclass(returned):
        return {field.name: plain(getattr(returned, field.name)) for field in dataclasses.fields(returned)}
    # What is left unconverted is refused later, as a fault of the tool rather than of the agent.
    try:
        return to_jsonable_python(returned, inf_nan_mode="strings")
    except ValueError:
        return returned


def _distinct(columns: Iterable[str]) -> list[str]:
    """A join may give two columns one name: the second `id` becomes `id_`."""
    names: list[str] = []
    for name in map(str, columns):
        while name in names:
            name += "_"
        names.append(name)
    return names


def _fraction(text: str) -> Json:
    nearest = float(text)
    # An exponent marks a binary float, since databases write their decimals out in full.
    if repr(nearest) == text or ("e" in text and nearest and math.isfinite(nearest)):
        return nearest
    return exact(Decimal(text))


def _integer(text: str) -> Json:
    return int(text) if len(text) <= _MOST_DIGITS else text


_DECODER = json.JSONDecoder(parse_float=_fraction, parse_int=_integer, parse_constant=str)
