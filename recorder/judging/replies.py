"""Whether the agent said what it had to."""

import re
from collections.abc import Sequence

from recorder.judging.matchers import search
from recorder.state.codec import Json

_DIGIT_COMMA = re.compile(r"(?<=\d),(?=\d)")


def was_said(entry: Json, replies: Sequence[str]) -> bool:
    if isinstance(entry, dict):
        pattern = "(?i)" + entry["$regex"]
        return any(
            search(pattern, reply) or search(pattern, _DIGIT_COMMA.sub("", reply)) for reply in replies
        )
    phrase = _plain(str(entry))
    return any(_holds_phrase(_plain(reply), phrase) for reply in replies)


def _plain(text: str) -> str:
    return " ".join(_DIGIT_COMMA.sub("", text).casefold().split())


def _holds_phrase(text: str, phrase: str) -> bool:
    start = text.find(phrase)
    while start >= 0:
        if not _inside_word(text, start) and not _inside_word(text, start + len(phrase)):
            return True
        start = text.find(phrase, start + 1)
    return False


def _inside_word(text: str, position: int) -> bool:
    # From U+2E80 up are scripts written without spaces, where any position may be a word's edge.
    around = text[position - 1 : position + 1] if position else ""
    return len(around) == 2 and all(letter.isalnum() and letter < "\u2e80" for letter in around)
