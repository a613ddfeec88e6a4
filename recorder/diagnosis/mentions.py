"""Loose reading of messages: whether one mentions a value, and in which sentence.

Verdicts never rest on this. It errs towards a match, where `says` must be exact.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from recorder.state.codec import Json
from recorder.state.values import brief, text_of
from recorder.text import shortened

_LIST_NUMBER = re.compile(r"(?m)^[\s#*]*\d{1,2}[.)]\s")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_WORD = re.compile(r"\d+\.\d+|[^\W_]+")
_NUMBER = re.compile(r"(?<![\w.:#/-])\d+(?:\.\d+)?(?![\w:/-]|\.\d)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_COUNT_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTS = {name: str(number) for number, name in enumerate(_COUNT_WORDS, 2)}
_LONGEST_READ = 100_000
_LONGEST_QUOTE, _LONGEST_VALUE = 160, 110


@lru_cache(maxsize=8192)
def plain(text: str) -> str:
    """A text in lower case, without typography or emphasis."""
    return unicodedata.normalize("NFKC", text[:_LONGEST_READ]).replace("’", "'").replace("*", "").casefold()


@lru_cache(maxsize=8192)
def words(text: str) -> str:
    """The words of a text between spaces, with plurals and the spelling of numbers evened out."""
    spaced = _CAMEL_HUMP.sub(" ", _THOUSANDS.sub("", _LIST_NUMBER.sub(" ", text[:_LONGEST_READ])))
    return f" {' '.join(map(_evened, _WORD.findall(plain(spaced))))} "


def mentions(text: str, value: Json) -> bool:
    wanted = words(text_of(value))
    return not wanted.isspace() and wanted in words(text)


def is_distinctive(value: Json) -> bool:
    """Whether a value is unlikely to turn up by chance, as 1, true and "no" do."""
    return type(value) in (str, int, float) and len(text_of(value)) > 2


def numbers_in(text: str) -> list[str]:
    """The numbers in a text, but not those that number a list or are part of a date, a time or an id."""
    return _NUMBER.findall(_THOUSANDS.sub("", _LIST_NUMBER.sub(" ", plain(text))))


def sentences(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, _SENTENCE_END.split(text[:_LONGEST_READ])))


def quoted(text: str) -> str:
    line = " ".join(text[: _LONGEST_QUOTE * 4].replace("**", "").split())
    return f"“{shortened(line, _LONGEST_QUOTE)}”"


def shown(value: Json) -> str:
    return brief(value, _LONGEST_VALUE, "nothing")


def _evened(word: str) -> str:
    if "." in word:
        return word.rstrip("0").rstrip(".")
    return _COUNTS.get(word) or (word.removesuffix("s") if len(word) > 3 else word)
