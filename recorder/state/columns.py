"""The types of a database's columns, where a value of that type has more than one spelling.

A run stores them with each task, as a mapping from a pattern to a type: `{"/visits/*/starts": "timestamp"}`.
A `timestamp` may be followed by the zone of the database's own clock: `timestamp America/New_York`.
"""

from typing import Final, Literal, TypeAlias

ColumnType: TypeAlias = Literal[
    "timestamp", "time", "interval", "decimal", "boolean", "uuid", "padded", "caseless", "address", "json"
]
JSON_NULL: Final = {"$json": None}
"""A JSON column's own `null` in the state, where `null` is SQL's NULL."""
