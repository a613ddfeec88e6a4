"""Splits a text into the words, numbers, ids and times that a replay compares, and reads what each one is."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from recorder.replay.times import TIME
from recorder.state.links import is_key_field, name_words

MASK = r"\[key(?::[\w.]+)?\]|\$\{\w+\}"
# An escape is a token of its own, since results are often JSON inside a text.
TOKEN = re.compile(rf"\\u[0-9a-f]{{4}}|\\.|{MASK}|(?:{TIME}|-?\d+\.\d+)(?![\w-])|[\w-]+", re.ASCII)
RESULT_FIELDS = ("content", "output", "text", "result")
"""The fields of a request that hold a tool's whole result, and so say nothing of what it is."""

_NEARBY = 60
_FIELD = re.compile(r"([\w.-]+)[\\\"']*\s*[:=][\s\\\"'#\[]*(?:\d+[\\\"']*,[\s\\\"']*)*$")
_CURRENCY = "$€£¥₹"
_NEVER_GENERATED = {"amount", "status", "state", "error", "errno", "model"}
_HEXADECIMAL = re.compile(r"[0-9a-f]{8,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_LOOPBACK = ("127.0.0.1:", "localhost:", "[::1]:", "0.0.0.0:")
_FREE_PORTS = range(1024, 65536)
_TEMPORARY = re.compile(r"(?:/tmp|/var/folders/\S+/T)/$")
_LEAST_DIFFERENT = 4
_LEAST_LENGTH = 12


class Token(NamedTuple):
    text: str
    start: int
    within: str
    """The whole text."""
    holder: str = ""
    """The name of the JSON field that holds the whole text."""

    @property
    def before(self) -> str:
        return self.within[max(self.start - _NEARBY, 0) : self.start]

    @property
    def is_all(self) -> bool:
        return self.within.strip(" \n\"'") == self.text

    @property
    def field(self) -> str:
        """The name that it is given, as in `"order_id": 7` or `order=7`. Empty in running text."""
        found = _FIELD.search(self.before)
        return found[1] if found else self.holder if self.is_all else ""

    @property
    def is_named_as_key(self) -> bool:
        return is_key_field(self.field) or bool(
            {"token", "uuid", "reference"} & {*name_words(self.field)[-1:]}
        )

    @property
    def is_named_otherwise(self) -> bool:
        """Whether it has a name or a currency, and that is not a key's."""
        return self.is_never_generated or (
            self.field not in ("", *RESULT_FIELDS) and not self.is_named_as_key
        )

    @property
    def is_never_generated(self) -> bool:
        """Whether it is an amount, a status or the like, by its name or its currency."""
        after = self.within[self.start + len(self.text) :][:2].strip()[:1]
        if self.text[-1].isdigit() and any(s and s in _CURRENCY for s in (self.before.rstrip()[-1:], after)):
            return True
        words = name_words(self.field)
        named = words[-2:-1] if words[-1:] == ["code"] else words[-1:]
        # `Error: ID is taken` names nothing, and is a sentence.
        return bool(_NEVER_GENERATED.intersection(named)) and (self.is_all or not after.isalpha())

    @property
    def is_port(self) -> bool:
        named = self.before.endswith(_LOOPBACK) or name_words(self.before)[-1:] == ["port"]
        return named and self.text.isdigit() and len(self.text) <= 5 and int(self.text) in _FREE_PORTS

    @property
    def is_temporary_name(self) -> bool:
        return bool(_TEMPORARY.search(self.before))


def tokens_of(text: str, holder: str = "") -> Iterator[Token]:
    return (Token(found[0], found.start(), text, holder) for found in TOKEN.finditer(text))


def cores(old: str, new: str) -> tuple[str, str]:
    """Two tokens without the parts that they share at each end, such as `re_` or `-draft`."""
    was, now = re.split("([-_])", old), re.split("([-_])", new)
    for end in (0, -1):
        while len(was) > 1 and len(now) > 1 and was[end] == now[end]:
            del was[end], now[end]
    return "".join(was), "".join(now)


def differing_places(old: str, new: str) -> int:
    return sum(one != other for one, other in zip(old, new, strict=False))


def are_random(old: str, new: str, least_length: int = _LEAST_LENGTH) -> bool:
    """Whether two tokens look like two draws from one source, and not like names or an edit."""
    is_uuid = all(len(each) == 36 and _HEXADECIMAL.fullmatch(each) for each in (old, new))
    old, new = cores(old, new)
    both = old + new
    if len(old) != len(new) or differing_places(old, new) < _LEAST_DIFFERENT or both.isdigit():
        return False
    if is_uuid or (_HEXADECIMAL.fullmatch(old) and _HEXADECIMAL.fullmatch(new)):
        return True
    kinds = [(letter.isdigit(), letter.isupper()) for letter in both if letter.isalnum()]
    switches = sum(one != other for one, other in pairwise(kinds))
    has_words = all(len(re.findall("[A-Z][a-z]{4,}|[-_][a-z]{4,}", each)) > 1 for each in (old, new))
    return (
        len(old) >= least_length
        and any(map(str.isdigit, both))
        and 6 * switches >= len(both)
        and not has_words
    )
