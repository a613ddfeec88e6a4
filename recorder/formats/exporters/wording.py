"""Recorded values and discrepancies in words, for the exports that people read."""

import re
from collections.abc import Iterator

from recorder.records.runs import TrialRecord
from recorder.records.verdicts import MEANINGS as MEANINGS
from recorder.records.verdicts import Discrepancy, in_words
from recorder.review.trial_reader import remarks_on
from recorder.state.codec import Json, to_text
from recorder.state.diff import changes_inside
from recorder.state.summary import rows_against
from recorder.state.values import ABSENT

# XML cannot hold most of these, and the rest act on a terminal or reorder a line unseen.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MOST_INSIDE = 12


def cleaned(text: str, most: int = 2000) -> str:
    """Control characters are spelled out, and a cut says how much is left."""
    kept = _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text[:most].replace("\r\n", "\n"))
    return kept if len(text) <= most else f"{kept}… ({len(text) - most:,} more characters)"


def shown(value: Json, most: int = 2000) -> str:
    """As JSON, so that "1" and 1 look different."""
    return "(absent)" if value is ABSENT else cleaned(to_text(value), most)


def differences_inside(found: Discrepancy) -> Iterator[tuple[str, Json, Json]]:
    """A list is wrong as a whole. This gives each wrong part: path, value and expected value."""
    if rows := rows_against(found.expected, found.actual):
        yield from (("a row", row, ABSENT) for row in rows.came[:_MOST_INSIDE])
        yield from (("a row", ABSENT, row) for row in rows.went[:_MOST_INSIDE])
    elif isinstance(found.actual, list) and isinstance(found.expected, list):
        for change in changes_inside(found.expected, found.actual)[:_MOST_INSIDE]:
            now = ABSENT if change.op == "remove" else change.after
            yield change.path, now, ABSENT if change.op == "add" else change.before


def in_a_line(found: Discrepancy) -> str:
    return cleaned(in_words(found))


def remarks(trial: TrialRecord) -> list[str]:
    """What a reader must know besides the discrepancies."""
    lines = [trial.summary.error, *remarks_on(trial)]
    return [cleaned(line) for line in lines if line]
