"""Text as both databases can hold it."""

import re

from sqlalchemy import Dialect, Text, TypeDecorator

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """PostgreSQL refuses NUL, and both databases refuse a lone surrogate."""
    return text if text.isprintable() else _UNSTORABLE.sub("\ufffd", text)


class FreeText(TypeDecorator[str]):
    """Text from outside. What was recorded stays exact in the packed columns."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)
