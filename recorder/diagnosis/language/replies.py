"""What the agent's replies got wrong: a value other than the required one, or a result that is not so."""

import math
import re
from collections.abc import Iterator

from recorder.diagnosis.calls.deviations import Deviations
from recorder.diagnosis.evidence import Finding, Moment, Remark, Support
from recorder.diagnosis.language.cues import asserts, is_hedged
from recorder.diagnosis.language.story import last_words
from recorder.diagnosis.mentions import is_distinctive, mentions, numbers_in, quoted, shown
from recorder.diagnosis.trial_index import TrialIndex, Utterance, earlier, later
from recorder.state.values import or_null, text_of

_ID_DIGITS = 7
"""A longer number is an id, and is compared by its length and not by its size."""
_FARTHEST_RATIO = 5


def unsaid(deviations: Deviations) -> Iterator[Finding]:
    index = deviations.index
    for required in (each.expected for each in index.trial.judgement.discrepancies if each.kind == "unsaid"):
        finding = _other_number(index, required) if isinstance(required, str) else None
        if finding is None:
            place = index.replies[-1].place if index.replies else index.last_act
            lead = Remark(place, f"no reply says {shown(required)}", thin=True)
            finding = Finding("unsaid", lead, support=Support.DISCREPANCY)
            if isinstance(required, str):
                finding.details += _seen(index, required, index.end)
        # What goes unsaid often follows from what went undone, unless a result had shown both values.
        if (deviations.missing or deviations.wrong) and finding.kind in ("unsaid", "false_claim"):
            finding.support = Support.CONSEQUENCE
        yield finding


def contradicted(deviations: Deviations) -> Iterator[Finding]:
    """A reply after a wrong write reports the value that should have been written."""
    spoiled = [(write.call, found) for write in deviations.wrong for found in write.discrepancies]
    for call, found in spoiled:
        if found.kind != "wrong" or not isinstance(found.expected, str) or not is_distinctive(found.expected):
            continue
        for reply in later(deviations.index.replies, call.place):
            for sentence in reply.sentences:
                if asserts(sentence, found.expected) and not mentions(sentence, or_null(found.actual)):
                    text = f"the agent said {quoted(sentence)}, but {found.path} is {shown(found.actual)}"
                    lead = Remark(reply.place, text, True, "claimed", sentence, sentence)
                    yield Finding("false_claim", lead, call.tool, support=Support.CONSEQUENCE)
                    return


def _other_number(index: TrialIndex, required: str) -> Finding | None:
    """The reply that gave a number of the required one's sort in its place."""
    wanted = next(iter(numbers_in(required)), None)
    if wanted is None:
        return None
    is_quotable = _is_a_field(index, wanted, index.end)
    candidates = [
        (distance, reply.place, number, reply, sentence)
        for reply in index.replies
        for sentence in reply.sentences
        for number in numbers_in(sentence)
        if (distance := _distance(number, wanted)) is not None
        and sentence.strip("#*.) ") != number  # That only numbers a list.
        and not is_hedged(sentence.partition(number)[0])
        and not any(number in numbers_in(turn.text) for turn in earlier(index.user_turns, reply.place))
        and (is_quotable or len(wanted) >= _ID_DIGITS or not _is_a_field(index, number, reply.place))
    ]
    if not candidates:
        return None
    # What was said before any call is general, and seldom the answer.
    informed = [each for each in candidates if index.calls and each[1] > index.calls[0].place]
    _, _, number, reply, sentence = min(informed or candidates, key=lambda each: each[:2])
    return _reported(index, reply, sentence, number, wanted)


def _reported(index: TrialIndex, reply: Utterance, sentence: str, number: str, wanted: str) -> Finding:
    source, offered = (_seen(index, float(each), reply.place) for each in (number, wanted))
    is_id = len(wanted) >= _ID_DIGITS and "." not in wanted
    kind = "wrong_choice" if source and offered else "never_looked" if source and is_id else "false_claim"
    text = f"the agent said {quoted(sentence)}, where {wanted} was required"
    lead = Remark(reply.place, text, True, "claimed", number, sentence)
    asked = last_words(index, reply.place)
    return Finding(kind, lead, support=Support.WORDS, story=source + offered + asked)


def _seen(index: TrialIndex, value: str | float, before: Moment) -> list[Remark]:
    """A line for the latest result that showed a value, if any did."""
    seen = next(index.in_results(value, before), None)
    text = f"{text_of(value)} had been seen in {seen.where}" if seen else ""
    return [Remark(seen.place, text, thin=True, value=text_of(value))] if seen else []


def _distance(number: str, wanted: str) -> float | None:
    """How far a number is from the required one, or None if it is of another sort."""
    if len(wanted) >= _ID_DIGITS and "." not in wanted:
        return 0.0 if re.fullmatch(rf"\d{{{len(wanted)}}}", number) and number != wanted else None
    given, right = float(number), float(wanted)
    if given == right or not 0 < given < math.inf or not 0 < right < math.inf:
        return None
    ratio = max(given, right) / min(given, right)
    other_form = given.is_integer() != right.is_integer()
    return ratio + other_form if ratio <= _FARTHEST_RATIO else None


def _is_a_field(index: TrialIndex, number: str, before: Moment) -> bool:
    """Whether a result showed a number in a record. If not, it was counted or worked out."""
    spellings = {number, number.rstrip("0").rstrip(".") if "." in number else number}
    return any(
        route
        for call in index.calls
        if call.place < before
        for n in spellings
        for route in call.routes.get(n, ())
    )
