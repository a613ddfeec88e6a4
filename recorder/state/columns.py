"""The types of a database's columns, where a value of that type has more than one spelling.

A run stores them with each task, as a mapping from a pattern to a type: `{"/visits/*/starts": "timestamp"}`.
A `timestamp` may be followed by the zone of the database's own clock: `timestamp America/New_York`.
"""

import math
from typing import Final, Literal, TypeAlias

from recorder.state.codec import Json
from recorder.state.values import same

ColumnType: TypeAlias = Literal[
    "timestamp", "time", "interval", "decimal", "boolean", "uuid", "padded", "caseless", "address", "json"
]
JSON_NULL: Final = {"$json": None}
"""A JSON column's own `null` in the state, where `null` is SQL's NULL."""


def was_read_as(stored: Json, now: Json) -> bool:
    """Whether an earlier release would have read this value as `stored`.

    It took JSON's `null` for SQL's, and kept the rounding error of a decimal in SQLite.
    """
    if type(stored) is type(now) is dict and stored.keys() == now.keys():
        return all(was_read_as(value, now[name]) for name, value in stored.items())
    if type(stored) is type(now) is list and len(stored) == len(now):
        return all(map(was_read_as, stored, now))
    if type(stored) is type(now) is float:
        return math.isclose(stored, now, rel_tol=1e-14, abs_tol=1e-7)
    return same(stored, now) or (stored is None and now == JSON_NULL)
