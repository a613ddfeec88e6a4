"""Whether a message says a phrase, as a person would read it.

Both are cut into words, numbers and signs, each in one spelling. The phrase's must stand together, in order,
among the message's.
"""

import html
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

from recorder.judging.matchers import search
from recorder.state.codec import Json

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’‚‛′ʼ´", "'")
    | dict.fromkeys("“”„‟″«»", '"')
    | dict.fromkeys("‐‑‒–−", "-")
    | dict.fromkeys("—―", " - ")
    | {"⁄": "/", "。": ".", "٫": ".", "٬": ","}
)
# Repeats are bounded, so that no reply, however odd, takes more than linear time.
_THOUSANDS = r"(?<=(?<![\d.,])\d{1,3}(?:SPACE\d{3}){0,8})SPACE(?=\d{3}(?!\d))"
_NARROW_THOUSANDS = _THOUSANDS.replace("SPACE", "[\u00a0\u2007\u2009\u202f]")
_SPACED_THOUSANDS = _THOUSANDS.replace("SPACE", " ")
_INVISIBLE = r"[\p{Cf}\ufe00-\ufe0f]"
_RAISED_DIGITS = r"\p{No}+"  # so that 1½ does not become 11/2, nor 50² become 502
_ESCAPE = r"\\(?=[!-/:-@\[-`{-~])"  # Markdown's, as in \$50
_MARKDOWN = r"""(?x)
    `+ | ~~ | \*{2,}
    | (?<![\p{L}\d])[*_]+ | [*_]+(?![\p{L}\d])
"""
_LINK = r"\[([^\[\]]*)\]\([^()\s]{0,2000}\)"
# Scripts that are written without spaces, where any letter may begin or end a word.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\U0010ffff"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_TOKEN = rf"""(?xV1)
    (?P<whole>                                          # digits that are no amounts
        \d{{4}}-\d\d-\d\d (?:t(?=\d\d:))?               # a date
        | \d+ (?:-\d+){{2,}} | \d+ (?:/\d+){{2,}}       # another date, or a telephone number
        | (?<={_LETTER}-) \d+ (?:-\d+)+                 # the digits of ORD-2026-001
        | \d\d?:\d\d (?::\d\d)? (?!\d)                  # a time
        | \d+ (?:\.\d+){{2,}} (?!,?\d)                  # a version or an address
    )
    | (?P<minus> (?<![\p{{L}}\d%)\]\-]) - )?
      (?P<currency> \p{{Sc}} \x20? )?
      (?P<number>
        [1-9]\d{{0,2}} (?:(?:,\d{{3}}){{1,9}} | (?:,\d\d){{1,9}},\d{{3}} | (?:'\d{{3}}){{1,9}})
          (?!,?\d) (?:\.\d+)?
        | (?P<comma> (?<!\d,) (?:[1-9]\d{{0,2}}(?:\.\d{{3}}){{1,9}} | \d+) ,\d\d? (?![.,]?\d) )
        | \d+ (?:\.\d+)?
        | (?<![\p{{L}}\d.]) \.\d+
      )
      (?P<unit> {_LETTER} [{_LETTER}\d]* )?
    | {_LETTER} [{_LETTER}\d]* (?:(?<=\d)(?:\.\d+)+ | (?<=n)'t\b)?
    | \S
"""


def was_said(entry: Json, replies: Sequence[str]) -> bool:
    """Whether one of the replies says an entry, which is a phrase or `{$regex: PATTERN}`."""
    if isinstance(entry, dict):
        pattern = "(?i)" + entry["$regex"]
        return any(search(pattern, text) for reply in replies for text in _spellings(reply))
    if not (phrases := _phrase_readings(str(entry))):
        return any(str(entry) in reply for reply in replies)  # it is nothing but markup
    return any(phrase in text for reply in replies for text in _readings(reply) for phrase in phrases)


def _spellings(reply: str) -> Iterator[str]:
    """A reply as it was typed and as it is read, since a pattern may be written for either."""
    yield reply
    yield _pattern(r"(?<=\d),(?=\d)").sub("", reply)
    yield (plain := _plain(reply))
    yield _pattern(r"(?<=\d),(?=\d)").sub("", plain)


@lru_cache(maxsize=1024)
def _phrase_readings(phrase: str) -> frozenset[str]:
    """The tokens of each way to read a phrase. `1 500` may be one number or two."""
    spaced = " ".join(phrase.split())
    both = phrase, spaced, _pattern(_SPACED_THOUSANDS).sub("", spaced)
    return frozenset(tokens for text in both if (tokens := _tokens(_plain(text))))


def _readings(reply: str) -> Iterator[str]:
    plain = _plain(reply)
    yield _tokens(plain)
    if "](" in plain:
        yield _tokens(_pattern(_LINK).sub(r"\1", plain))


def _plain(text: str) -> str:
    """A text without typography, Unicode's variant forms or Markdown's emphasis."""
    text = html.unescape(text)
    if not text.isascii():
        text = _pattern(_INVISIBLE).sub("", text)
        text = _pattern(_NARROW_THOUSANDS).sub("", text)
        text = _pattern(_RAISED_DIGITS).sub(r" \g<0>", text.translate(_TYPOGRAPHY))
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    plain: str = _pattern(_MARKDOWN).sub("", _pattern(_ESCAPE).sub("", text).replace("--", " - "))
    return plain


def _tokens(text: str) -> str:
    """A text's tokens, each between line breaks, so that a search for some finds only whole ones."""
    folded = unicodedata.normalize("NFKC", " ".join(text.casefold().split())).replace("i\u0307", "i")
    tokens = [_token(found) for found in _pattern(_TOKEN).finditer(folded)]
    return "\n".join(["", *tokens, ""]) if tokens else ""


def _token(found: Any) -> str:
    if whole := found["whole"]:
        return str(whole.removesuffix(":00") if whole.count(":") == 2 else whole.removesuffix("t"))
    if not (digits := found["number"]):
        return str(found[0])
    digits = digits.replace(".", "").replace(",", ".") if found["comma"] else digits
    digits = "".join(str(unicodedata.decimal(each, each)) for each in digits if each not in ",'")
    # Zeros in front are kept, since 007 names something other than 7 does.
    whole, _, fraction = digits.partition(".")
    number = f"{whole or 0}.{fraction}".rstrip("0").rstrip(".")
    amount = f"{found['minus'] or ''}{number}{found['unit'] or ''}"
    return f"{found['currency'].strip()}\n{amount}" if found["currency"] else amount


@cache
def _pattern(source: str) -> Any:
    import regex  # it knows Unicode's classes of letters, and is slow to import

    return regex.compile(source)
