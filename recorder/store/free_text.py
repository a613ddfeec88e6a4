"""Text as both databases can hold it."""

import re

from sqlalchemy import JSON, Dialect, Text, TypeDecorator

from recorder.inputs.secrets import masked, masked_state
from recorder.state.codec import Json

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """Without its secrets. PostgreSQL refuses NUL, and both databases refuse a lone surrogate."""
    text = masked(text)
    return text if text.isprintable() else _UNSTORABLE.sub("\ufffd", text)


class FreeText(TypeDecorator[str]):
    """Text from outside. What was recorded stays exact in the packed columns."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


class FreeJson(TypeDecorator[Json]):
    """JSON from outside, without its secrets."""

    impl = JSON
    cache_ok = True

    def process_bind_param(self, value: Json, dialect: Dialect) -> Json:
        return masked_state(value)
