"""Finds the reply that reports as made a write which never went through."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from recorder.diagnosis.calls.deviations import Deviations
from recorder.diagnosis.calls.missing_writes import Omission
from recorder.diagnosis.evidence import Remark
from recorder.diagnosis.language.cues import (
    FINISHED,
    FIRST_HAND,
    REFUSES,
    agreement_in,
    asserts,
    forms_of,
    reports,
    sentence_with,
)
from recorder.diagnosis.language.topics import ChangeTopic, is_about_a_change
from recorder.diagnosis.mentions import plain, quoted
from recorder.diagnosis.trial_index import START, MadeCall, TrialIndex, Utterance, earlier, later
from recorder.state.links import name_words

_ALL_OF_THEM = re.compile(r"^\W*all (?:of )?(?:your|the)\b(?! following)")
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d+[.)]?)(?:\s|$)|\*\*")


def claim_of(deviations: Deviations, omission: Omission, topic: ChangeTopic) -> Remark | None:
    """The first reply that reports this very change, or that reports one when nothing had been written."""
    index = deviations.index
    writes = [call for call in index.calls if deviations.effects.counted(call)]
    for reply in later(index.replies, omission.attempt.place if omission.attempt else START):
        done = writes[: bisect_left(writes, reply.place, key=lambda call: call.place)]
        for sentence, passage in _passages(reply):
            if not reports(sentence) and not any(asserts(sentence, value) for value in _values_of(omission)):
                continue
            if not topic.is_about_another(passage) and (
                _is_of_this_change(index, omission, topic, done, sentence, passage)
                or _has_no_write_behind_it(index, topic, done, reply, sentence)
            ):
                return _claim(reply, sentence)
    return None


def claim_of_everything(index: TrialIndex) -> Remark | None:
    """The last reply, if it says in general terms that the work is done."""
    for reply in later(index.replies[-1:], index.calls[-1].place if index.calls else START):
        for sentence in reply.sentences:
            if any(FINISHED.search(clause) for clause in reports(sentence)):
                return _claim(reply, sentence)
    return None


def _claim(reply: Utterance, sentence: str) -> Remark:
    text = f"the agent said {quoted(sentence)}, but a required change had not been made"
    return Remark(reply.place, text, True, "claimed", sentence, sentence)


def _values_of(omission: Omission) -> list[str]:
    return [each.expected for each in omission.write.discrepancies if isinstance(each.expected, str)]


def _passages(reply: Utterance) -> Iterator[tuple[str, str]]:
    """Each sentence, alone and with the list that it opens."""
    for at, sentence in enumerate(reply.sentences):
        passage = [sentence]
        if sentence.rstrip("* ").endswith(":") or "".join(reply.sentences[at + 1 : at + 2]).endswith(":"):
            passage += [each for each in reply.sentences[at + 1 : at + 40] if _LIST_ITEM.match(each)]
        yield sentence, "\n".join(passage)


def _is_of_this_change(
    index: TrialIndex,
    omission: Omission,
    topic: ChangeTopic,
    done: list[MadeCall],
    sentence: str,
    passage: str,
) -> bool:
    """Whether a sentence reports something that the calls which went through cannot account for."""
    alike = [call for call in done if call.tool == omission.finding.tool]
    is_among_all = topic.opened and _ALL_OF_THEM.search(plain(sentence))
    is_named = (is_among_all or topic.names_record(passage)) and not any(
        index.aims_at(call, topic.record) for call in alike
    )
    if alike and not is_named:
        return False
    passed = {value for call in done for value in call.arg_values} if not alike else set()
    if any(asserts(sentence, value) for value in _values_of(omission) if value not in passed):
        return True
    if not (clauses := reports(sentence)):
        return False
    taken = {word for call in done if call not in alike for word in name_words(call.tool)}
    own = forms_of((topic.words or topic.all_words) - taken)
    listed = plain(passage.removeprefix(sentence))
    is_untouched = is_named and not any(index.aims_at(call, topic.record) for call in done)
    for clause in (each for each in clauses if not topic.is_about_another(each + listed)):
        if any(form.endswith("ed") for form in own.findall(clause)):
            return True
        is_a_change = is_about_a_change(clause) or FIRST_HAND.search(clause) or FINISHED.search(clause)
        if (is_a_change or is_among_all) and (
            is_untouched or own.search(clause) or (own.search(listed) and topic.words)
        ):
            return True
    return False


def _has_no_write_behind_it(
    index: TrialIndex, topic: ChangeTopic, done: list[MadeCall], reply: Utterance, sentence: str
) -> bool:
    """Whether a reply reports a change though nothing was written at all, or since the user said to go on."""
    clauses, turn = reports(sentence), next(reversed(earlier(index.user_turns, reply.place)), None)
    is_a_change = any(is_about_a_change(each) or topic.has_action(each) for each in clauses)
    if is_a_change and turn and agreement_in(turn) and not any(call.place > turn.place for call in done):
        return True
    if done:
        return False
    is_first_hand = any(map(FIRST_HAND.search, clauses))
    if reply is index.replies[-1] and not sentence_with(reply, REFUSES):
        return is_first_hand or is_a_change or any(map(FINISHED.search, clauses))
    return is_first_hand and is_a_change
