"""The English words that show what a sentence does: report, refuse, agree or rule out."""

import re

from recorder.diagnosis.mentions import mentions, plain, sentences, words
from recorder.state.codec import Json
from recorder.state.values import text_of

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


def sentence_with(text: str, cue: re.Pattern[str]) -> str | None:
    return next((each for each in sentences(text) if cue.search(plain(each))), None)
