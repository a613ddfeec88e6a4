"""Which collection a field refers to, as far as its name or a foreign key shows."""

import re
from collections.abc import Mapping

from recorder.state.codec import Json
from recorder.state.paths import Path

ForeignKeys = Mapping[tuple[Path, str], Path]
"""For a table's path and one of its columns, the path of the table that the column refers to."""

_KEY_WORDS = ("id", "ids", "key", "keys", "pk", "ref", "no", "number")


def collection_named_by(field: str, collections: Json, in_list: bool = False) -> str | None:
    """`refund_id` names `refunds` or `shop_refund`. A bare `refund` may be an amount, unless `in_list`.

    `collections` is the mapping that holds them. None if the name fits none, or several equally.
    """
    words = _words(field)
    if words and words[-1] in _KEY_WORDS:
        words.pop()
    elif not in_list:
        return None
    if not words or not isinstance(collections, dict):
        return None
    stems = {name: [*map(_stem, _words(name))] for name in collections}
    exact = [name for name, own in stems.items() if own == [*map(_stem, words)]]
    fitting = exact or [name for name, own in stems.items() if own[-1:] == [_stem(words[-1])]]
    return fitting[0] if len(fitting) == 1 else None


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _stem(word: str) -> str:
    """The same for the singular and a regular plural."""
    return word.rstrip("eisy") or word
