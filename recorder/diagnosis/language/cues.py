"""The English words that show what a sentence does: ask, offer, agree, refuse or report a change.

Each pattern is matched against `plain` text.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from recorder.diagnosis.mentions import plain, words
from recorder.diagnosis.trial_index import Utterance

REQUESTS = re.compile(r"\b(?:please|want|like|need|prefer|(?:can|could) you|go with|take|will|let's)\b|'ll")
OFFERS = re.compile(
    r"\b(?:would you like|do you want|(?:shall|should) (?:i|we)|how about|suggest|recommend|proceed|confirm"
    r"|(?:i|we) (?:can|could|will)(?!')|(?:i|we)'ll|let me(?! know)|let's|eligible|is possible|can be)\b"
)
OPEN_QUESTION = re.compile(r"\b(?:which|what) (?!is\b|will\b|can\b|was\b|has\b|would be\b)")
REFUSES = re.compile(
    r"^(?!if\b).*(?:\b(?:cannot|can't|won't|unable|unfortunately|ineligible|i'm afraid)\b"
    r"|(?:\bnot|n't) (?:be )?(?:possible|able|allowed|permitted|eligible|qualify|allow|permit|meet)\b)"
)
PUTS_OFF = re.compile(
    r"\b(?:transfer(?:ring)? you|human|escalat\w+|recommend (?:contacting|checking|reaching)"
    r"|(?:please|need to|should) contact|(?:again|back) later|get back to)\b"
)
WILL_LOOK = re.compile(r"\b(?:check|search|look|retrieve|verify|gather|calculate|find)\b")
DENIES = re.compile(r"(?:not|n't) (?:\w+ )?(?:have|remember|recall|know)\b")
FINISHED = re.compile(
    r"\b(?:done|all set|completed|taken care of|sorted|(?:went|gone) through"
    r"|(?:requests?|changes|everything) (?:has|have) been)\b"
)
FIRST_HAND = re.compile(r"\b(?:i|we)(?:'ve| have)? |\bsuccessfully\b")
"""The agent speaks of what it did, and not of what had happened before the trial."""

CHANGE_VERBS = frozenset(
    [
        "add",
        "adjust",
        "apply",
        "change",
        "create",
        "do",
        "edit",
        "issue",
        "make",
        "manage",
        "mark",
        "modify",
        "place",
        "process",
        "put",
        "record",
        "save",
        "send",
        "set",
        "submit",
        "switch",
        "update",
        "upgrade",
        "write",
    ]
)
"""The verbs that fit any change, and so tell nothing about which one is meant."""

_AGREES = re.compile(
    r"\b(?:yes|yeah|yep|go ahead|proceed|i confirm|sounds (?:good|great|fine)|go with|works for me|that works"
    r"|let's|please do|do it|i agree|i accept)\b|^\W*(?:ok|okay|sure|fine)\W*(?:please|thanks|then)?\W*$"
)
_TURNS_DOWN = re.compile(r"^\W*(?:no|yes,? but)\b|(?:\bnot|n't) (?:\w+ ){0,2}(?:proceed|go ahead)")
_PARTICIPLE = r"(?:\w+(?<!e)ed|sent|made|set|put|paid|done|given|taken|written|sold|bought|held|split)"
_REPORTS = re.compile(
    rf"\b(?:(?:has|have) (?:\w+ )?been (?:\w+ )?{_PARTICIPLE}|(?:i|we)(?:'ve| have)? (?:\w+ )?{_PARTICIPLE}"
    rf"|(?:is|are) now|successfully)\b|{FINISHED.pattern}"
)
_REPORTS_TERSELY = re.compile(rf"{_PARTICIPLE}(?: [^ :]+){{0,5}}[.!]")
_ONLY_LOOKED = re.compile(
    r"(?:^|\b(?:i|we|'ve|have|been|successfully) (?:\w+ly |just |now )?)"
    r"(?:checked|looked|reviewed|retrieved|located|searched|verified|noted|noticed|authenticated|identified"
    r"|confirmed|accessed|calculated|mentioned|provided|listed|tried|attempted|encountered|pulled|based|found)\b"
)
_HEDGES = re.compile(r"\b(?:if|once|when|before|until|whether|assume|presume|believe|think|suppose|guess)\b")
_NOT_YET = re.compile(
    r"\b(?:not|never|nothing|cannot|unable|will|would|can|could|should|may (?:be|have)|might|already)\b"
    r"|n't|'ll"
)
_CLAUSE_END = re.compile(r"[,;] | (?:and|but|so) (?=(?:i|we|you|your|it|the|an?)\b)| [-–—] ")
_SETS_ASIDE = re.compile(
    r" (?:not|t|never|except|instead of|than|from|leave|keep|same as|(?:duplicate|copy) of)(?: \S+){0,2} $"
)


def sentence_with(said: Utterance, *cues: re.Pattern[str]) -> str | None:
    """The first sentence of a message that has one of these cues."""
    return next((each for each in said.sentences if any(cue.search(plain(each)) for cue in cues)), None)


def first_refusal(replies: Iterable[Utterance]) -> tuple[Utterance, str] | None:
    """The first of these replies that refuses something or puts it off, with the sentence that does."""
    return next(((each, s) for each in replies if (s := sentence_with(each, REFUSES, PUTS_OFF))), None)


def agreement_in(said: Utterance) -> str | None:
    """The sentence in which a user says to go ahead."""
    if _TURNS_DOWN.search(plain(said.text)) or not _AGREES.search(plain(said.text)):
        return None
    for sentence in said.sentences:
        if _AGREES.search(text := plain(sentence)) and not PUTS_OFF.search(text) and not DENIES.search(text):
            return None if text.endswith("?") and not text.startswith("yes") else sentence
    return None


def clauses(sentence: str) -> list[str]:
    return _CLAUSE_END.split(plain(sentence))


def statements(sentence: str) -> list[str]:
    """The clauses that state something as so. A question, a guess and a promise state nothing."""
    stated = []
    for clause in [] if sentence.rstrip('*"”) ').endswith("?") else clauses(sentence):
        certain, *hedged = _HEDGES.split(clause, maxsplit=1)
        if not _NOT_YET.search(certain):
            stated.append(certain)
        if hedged:
            break
    return stated


def is_hedged(sentence: str) -> bool:
    return bool(_HEDGES.search(plain(sentence)))


@lru_cache(maxsize=4096)
def reports(sentence: str) -> list[str]:
    """The clauses that report a change as made."""
    is_terse = _REPORTS_TERSELY.fullmatch(plain(sentence))
    made = [each for each in statements(sentence) if is_terse or _REPORTS.search(each)]
    return [each for each in made if not _ONLY_LOOKED.search(each)]


def asserts(sentence: str, value: str) -> bool:
    """Whether a sentence says that something has this value, as "the ticket is on hold" does."""
    name = words(value)
    if name.isspace() or name not in words(sentence):
        return False
    is_stated = any(
        f" {verb}{name}" in words(each) for each in statements(sentence) for verb in ("is", "are")
    )
    return is_stated or any(name in words(each) for each in reports(sentence))


def sets_aside(clause: str, name: str) -> bool:
    """Whether a clause names something only to rule it out, or as a point of departure: "from Harbour"."""
    return bool(_SETS_ASIDE.search(words(clause).partition(words(name))[0] + " "))


def forms_of(given: Iterable[str]) -> re.Pattern[str]:
    """A pattern for any form of these words: "cancel" finds "cancelled" and "cancellation"."""
    return _forms_of(frozenset(given))


@lru_cache(maxsize=512)
def _forms_of(given: frozenset[str]) -> re.Pattern[str]:
    roots = {re.sub(r"(?<=\w{3})(?:(?<=l)led|ed|ies|es|[esy])$", "", word) for word in given if len(word) > 2}
    # People shorten a long noun, as in "bags" for "baggage".
    short = {f"{root[:3]}s" for root in roots if len(root) > 5 and root[2] == root[3]}
    forms = [
        rf"{re.escape(root)}(?:[ey]|ie|\w?(?:ed|ing)|\w{{0,2}}ation|ment|al)?s?" for root in sorted(roots)
    ]
    return re.compile(rf"\b(?:{'|'.join([*forms, *sorted(short)])})\b" if forms else "(?!)")
