"""What the agent's replies got wrong: a value other than the required one, or a result that is not so."""

import math
import re
from collections.abc import Iterator

from recorder.diagnosis.calls.deviations import Deviations
from recorder.diagnosis.evidence import Finding, Moment
from recorder.diagnosis.language.cues import NOT_YET
from recorder.diagnosis.mentions import (
    is_distinctive,
    mentions,
    numbers_in,
    plain,
    quoted,
    sentence_naming,
    sentences,
    shown,
)
from recorder.diagnosis.trial_index import TrialIndex, Utterance, earlier, later

_ID_DIGITS = 7
"""A longer number is an id, and is compared by its length and not by its size."""
_FARTHEST_RATIO = 5


def unsaid(index: TrialIndex, deviations: Deviations) -> Iterator[Finding]:
    for found in index.trial.judgement.discrepancies:
        if found.kind != "unsaid":
            continue
        required = found.expected
        finding = _other_number(index, required) if isinstance(required, str) else None
        if finding is None:
            place = index.replies[-1].place if index.replies else index.last_act
            finding = Finding("unsaid", place, f"no reply says {shown(required)}")
            if isinstance(required, str) and (seen := next(index.in_results(required, index.end), None)):
                finding.support.append((seen.place, f"{shown(required)} is in {seen.where}", required))
        # What goes unsaid often follows from what went undone.
        finding.thin |= finding.kind in ("unsaid", "false_claim") and bool(deviations.missing)
        yield finding


def contradicted(index: TrialIndex, deviations: Deviations) -> Iterator[Finding]:
    """A reply after a wrong write reports the value that should have been written."""
    for write in deviations.wrong:
        for found in write.discrepancies:
            if (
                found.kind != "wrong"
                or not isinstance(found.expected, str)
                or not is_distinctive(found.expected)
            ):
                continue
            for reply in later(index.replies, write.call.place):
                for sentence in sentences(reply.text):
                    if mentions(sentence, found.expected) and not NOT_YET.search(plain(sentence)):
                        text = f"the agent said {quoted(sentence)}, but {found.path} is {shown(found.actual)}"
                        yield Finding("false_claim", reply.place, text, tool=write.call.tool, value=sentence)
                        return


def _other_number(index: TrialIndex, required: str) -> Finding | None:
    """The reply that gave a number of the required one's sort in its place."""
    wanted = next(iter(numbers_in(required)), None)
    if wanted is None:
        return None
    is_quotable = _is_a_field(index, wanted, index.end)
    candidates = [
        (distance, reply.place, number, reply)
        for reply in index.replies
        for number in numbers_in(reply.text)
        if (distance := _distance(number, wanted)) is not None
        and not any(number in numbers_in(turn.text) for turn in earlier(index.user_turns, reply.place))
        and (is_quotable or len(wanted) >= _ID_DIGITS or not _is_a_field(index, number, reply.place))
    ]
    if not candidates:
        return None
    _, _, number, reply = min(candidates, key=lambda each: each[:2])
    return _reported(index, reply, number, wanted)


def _reported(index: TrialIndex, reply: Utterance, number: str, wanted: str) -> Finding:
    source, offered = (next(index.in_results(float(n), reply.place), None) for n in (number, wanted))
    is_id = len(wanted) >= _ID_DIGITS and "." not in wanted
    kind = "wrong_choice" if source and offered else "never_looked" if source and is_id else "false_claim"
    text = f"the agent said {quoted(sentence_naming(reply.text, number))}, where {wanted} was required"
    found = Finding(kind, reply.place, text, value=number, thin=len(wanted) == 1)
    for value, seen in ((number, source), (wanted, offered)):
        where = seen.where if seen else "no earlier result"
        found.support.append((seen.place if seen else reply.place, f"{value} is in {where}", value))
    return found


def _distance(number: str, wanted: str) -> float | None:
    """None for a number of another sort."""
    if len(wanted) >= _ID_DIGITS and "." not in wanted:
        return 0.0 if re.fullmatch(rf"\d{{{len(wanted)}}}", number) and number != wanted else None
    given, right = float(number), float(wanted)
    if given == right or not 0 < given < math.inf or not 0 < right < math.inf:
        return None
    ratio = max(given, right) / min(given, right)
    other_form = given.is_integer() != right.is_integer()
    return ratio + other_form if ratio <= _FARTHEST_RATIO else None


def _is_a_field(index: TrialIndex, number: str, before: Moment) -> bool:
    """Whether a result showed it in a record. If not, it was counted or worked out."""
    spellings = {number, number.rstrip("0").rstrip(".") if "." in number else number}
    return any(
        route
        for call in index.calls
        if call.place < before
        for n in spellings
        for route in call.routes.get(n, ())
    )
