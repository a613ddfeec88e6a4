"""Loose reading of messages: whether one mentions a value, and what its sentences do. Its cues are English.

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

DONE = re.compile(
    r"\b(?:(?:has|have|was|were) (?:\w+ )?(?:been|\w+ed)|i(?:'ve| have) (?:\w+ )?\w+(?:ed|nt|de|et|ut)"
    r"|i \w+(?<!e)ed|(?:is|are) now|successfully|done|all set)\b"
)
ALL_DONE = re.compile(r"\b(?:done|all set|completed|taken care of|sorted)\b")
LOOKED = re.compile(
    r"\b(?:i|i've|have|been) (?:checked|looked|reviewed|retrieved|located|searched|verified|noted)\b"
)
"""What is reported as done here is no change."""
NOT_YET = re.compile(
    r"\b(?:not|no|never|cannot|unable|once|if|will|would|can|could|before|after)\b|n't|'ll|\?"
)
UNABLE = re.compile(
    r"^(?!if\b).*\b(?:cannot|can't|unable|unfortunately|(?:not|n't) (?:possible|able|allowed|eligible))\b"
)
DENIES = re.compile(r"(?:not|n't) (?:have|remember|recall|know)\b")
DECLINES = re.compile(
    r"^\W*(?:no|actually|never ?mind|wait)\b|\b(?:no need|don't want|do not want|rather not)\b"
)
SETS_ASIDE = re.compile(
    r" (?:not|t|never|except|instead of|than|from|leave|keep|same as|(?:duplicate|copy) of)(?: \S+){0,2} $"
)
"""How the `words` before a name end when it is not the thing asked for: "from Harbour", "don't touch L-3"."""
AGREES = re.compile(r"\b(?:yes|yeah|yep|go ahead|please proceed|i confirm|sounds good)\b")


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


def asserts(sentence: str, value: Json) -> bool:
    """Whether it says that something has this value, as "the ticket is on hold" does."""
    if NOT_YET.search(text := plain(sentence)) or not mentions(sentence, value):
        return False
    return bool(DONE.search(text)) or any(
        mentions(sentence, f"{verb} {text_of(value)}") for verb in ("is", "are")
    )


def sets_aside(text: str, value: Json) -> bool:
    """Whether every clause that names a value does so to rule it out, or as a point of departure."""
    clauses = [words(clause) for each in sentences(text) for clause in re.split(r"[,;] ", each)]
    name = words(text_of(value))
    naming = [clause.partition(name)[0] + " " for clause in clauses if name in clause]
    return bool(naming) and all(map(SETS_ASIDE.search, naming))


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


def sentence_with(text: str, cue: re.Pattern[str]) -> str | None:
    return next((each for each in sentences(text) if cue.search(plain(each))), None)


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
