"""Loose reading of messages: whether one mentions a value, and in which sentence.

Verdicts never rest on this. It errs towards a match, where `says` must be exact.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from recorder.state.codec import Json, to_text
from recorder.state.values import ABSENT, text_of

_LIST_NUMBER = re.compile(r"(?m)^[\s#*]*\d{1,2}[.)]\s")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_WORD = re.compile(r"\d+\.\d+|[^\W_]+")
_NUMBER = re.compile(r"(?<![\w.:#/-])\d+(?:\.\d+)?(?![\w:/-]|\.\d)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_COUNT_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTS = {name: str(number) for number, name in enumerate(_COUNT_WORDS, 2)}
_LONGEST_READ = 100_000
_QUOTED = 110


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:_LONGEST_READ]).replace("’", "'").replace("*", "").casefold()


@lru_cache(maxsize=8192)
def words(text: str) -> str:
    """Its words between spaces, with plurals, number words and the spelling of numbers evened out."""
    spaced = _CAMEL_HUMP.sub(" ", _THOUSANDS.sub("", _LIST_NUMBER.sub(" ", text[:_LONGEST_READ])))
    return f" {' '.join(map(_evened, _WORD.findall(plain(spaced))))} "


def mentions(text: str, value: Json) -> bool:
    wanted = words(text_of(value))
    return not wanted.isspace() and wanted in words(text)


def is_distinctive(value: Json) -> bool:
    """False for what turns up everywhere by chance, such as 1, true or "no"."""
    if isinstance(value, bool) or value is None:
        return False
    return len(text_of(value)) > 2


def numbers_in(text: str) -> list[str]:
    """Without those that number a list, or that are part of a date, a time or an id."""
    return _NUMBER.findall(_THOUSANDS.sub("", _LIST_NUMBER.sub(" ", plain(text))))


def sentences(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, _SENTENCE_END.split(text[:_LONGEST_READ])))


def sentence_naming(text: str, value: Json) -> str:
    return next((each for each in sentences(text) if mentions(each, value)), text)


def quoted(text: str) -> str:
    line = " ".join(text[: _QUOTED * 4].replace("**", "").split())
    return f"“{line if len(line) <= _QUOTED else line[: _QUOTED - 1] + '…'}”"


def shown(value: Json) -> str:
    text = "nothing" if value is ABSENT else to_text(value)
    return text if len(text) <= _QUOTED else text[: _QUOTED - 1] + "…"


def _evened(word: str) -> str:
    if "." in word:
        return word.rstrip("0").rstrip(".")
    return _COUNTS.get(word) or (word.removesuffix("s") if len(word) > 3 else word)
