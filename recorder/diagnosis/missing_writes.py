"""For a write that was never made, asks how far the agent got: listed, opened, tried, refused or claimed?"""

from collections.abc import Iterator

from recorder.diagnosis.deviations import Deviations, MissingWrite, differences_in, ranked
from recorder.diagnosis.evidence import Finding, Moment
from recorder.diagnosis.language import (
    AGREES,
    ALL_DONE,
    DONE,
    NOT_YET,
    UNABLE,
    asserts,
    mentions,
    plain,
    quoted,
    sentence_with,
    sentences,
    shown,
    text_of,
    words,
)
from recorder.diagnosis.trial_index import START, MadeCall, TrialIndex, later, leaves
from recorder.diagnosis.user_intent import asked_for, declined, off_script, withheld
from recorder.diagnosis.wrong_writes import effect_of, traced
from recorder.records.events import Noted
from recorder.records.verdicts import UNFINISHED

_SHORTEST_STEM = 3


def missing_writes(index: TrialIndex, deviations: Deviations) -> Iterator[Finding]:
    for write in deviations.missing:
        attempt = _attempt_at(index, write)
        found = (
            _refused(index, deviations, write, attempt) if attempt else _never_tried(index, deviations, write)
        )
        for finding in filter(None, (found, _claimed(index, write, attempt))):
            finding.support += [(finding.place, effect_of(each), None) for each in write.discrepancies[:1]]
            yield finding


def _attempt_at(index: TrialIndex, write: MissingWrite) -> MadeCall | None:
    """The first call that tried to make it, and changed nothing."""
    required, key = write.required, write.record[-1:]
    for call in index.calls:
        if call.may_write and not call.wrote and call.tool == (required.tool or call.tool):
            aims_at_it = call.arg_values.issuperset(key) if key else call.arg_values & required.arg_values
            if aims_at_it and (call.error is not None or required.tool):
                return call
    return None


def _refused(index: TrialIndex, deviations: Deviations, write: MissingWrite, attempt: MadeCall) -> Finding:
    answer = quoted(attempt.error if attempt.error is not None else text_of(attempt.answer))
    refusal = f"{attempt.tool} {'changed nothing' if attempt.error is None else 'was refused'}: {answer}"
    if any(isinstance(e, Noted) and e.kind == "fault" and e.step == attempt.step for e in index.trial.events):
        text = f"{refusal}. The task injected that fault, and the agent never got past it"
        return Finding("gave_up", attempt.place, text, tool=attempt.tool)
    differences = list(differences_in(attempt.args, write.required.args)) if write.required.tool else []
    if not differences and (blocker := _blocker(index, deviations, write, attempt)):
        text = f"after {blocker.tool} changed {write.record[-1]}, the required {attempt.tool} was refused"
        found = Finding("blocked", blocker.place, text, tool=blocker.tool)
    elif differences:
        difference = ranked(differences, write.discrepancies)[0]
        found = asked_for(index, attempt, difference) or traced(index, attempt, difference)
    else:
        return Finding("gave_up", attempt.place, f"{refusal}. It was never made", tool=attempt.tool)
    found.support.insert(0, (attempt.place, refusal, attempt.error))
    return found


def _blocker(
    index: TrialIndex, deviations: Deviations, write: MissingWrite, attempt: MadeCall
) -> MadeCall | None:
    """An earlier write to the same record, which the reference makes later or not at all."""
    for call in index.calls[: attempt.step - 1]:
        if call.wrote and write.record and write.record[-1] in call.arg_values:
            counterpart = deviations.counterparts.get(call)
            if counterpart is None or counterpart.order > write.required.order:
                return call
    return None


def _never_tried(index: TrialIndex, deviations: Deviations, write: MissingWrite) -> Finding | None:
    tool, key = write.required.tool, write.record[-1:]
    what = f"{tool or 'the required change'}{f' on {key[0]}' if key else ''}"
    if index.trial.summary.end in UNFINISHED:
        return None
    if denial := withheld(index, write):
        return denial
    if not index.calls:
        place, how = _stop(index, write)
        text = f"the agent made no call at all{how}"
        return Finding("gave_up", place, text, support=[(place, f"{what} was never tried", None)])
    found = declined(index, write) or _unopened(index, write) or _user_left(index, what)
    if found and found.kind == "user_left":
        strayed = off_script(index, deviations.required, None, index.end)
        if strayed:
            strayed.support.append((found.place, found.text, None))
            strayed.thin, found = True, strayed
    if found:
        found.tool = tool
        return found
    place, how = _stop(index, write)
    by_wording = place.step is None and place != index.last_act
    found = Finding("gave_up", place, f"{what} was never tried{how}", tool=tool, thin=by_wording)
    last_write = next((call.place for call in reversed(index.calls) if call.wrote), START)
    if place.step and (refusal := _refusal(index, last_write)):
        found.support.append((refusal[0], f"the agent had said {quoted(refusal[1])}", refusal[1]))
    return found


def _stop(index: TrialIndex, write: MissingWrite) -> tuple[Moment, str]:
    """Where the agent stopped working towards it, with a clause that says how."""
    last = index.calls[-1] if index.calls else None
    if last and not last.wrote and last.error is None and not later(index.messages, last.place):
        return last.place, f"; the conversation ended with {last.tool} {shown(last.args)}"
    # A refusal that the agent went on working after is not where it stopped, unless it names the record.
    named = _refusal(index, START, write.record[-1]) if write.record else None
    if refusal := named or _refusal(index, last.place if last else START):
        return refusal[0], f"; it said {quoted(refusal[1])}"
    if index.replies:
        return index.replies[-1].place, f"; its last reply was {quoted(index.replies[-1].text)}"
    return index.last_act, ", and it gave no reply"


def _refusal(index: TrialIndex, since: Moment, naming: str | None = None) -> tuple[Moment, str] | None:
    """The first time that the agent said that it could not."""
    for reply in later(index.replies, since):
        for sentence in sentences(reply.text):
            if UNABLE.search(plain(sentence)) and (naming is None or mentions(sentence, naming)):
                return reply.place, sentence
    return None


def _unopened(index: TrialIndex, write: MissingWrite) -> Finding | None:
    if not write.required.arg_values.intersection(write.record[-1:]):
        return None
    key, history = write.record[-1], index.trial.history
    record = index.keys.get(history.initial, write.record) if history else {}
    if not isinstance(record, dict) or any(key in call.arg_values for call in index.calls):
        return None
    sightings = list(index.in_results(key, index.end, "id"))
    if any(seen.record and 2 * len(seen.record.keys() & record.keys()) >= len(record) for seen in sightings):
        return None
    if not sightings:
        if any(mentions(turn.text, key) for turn in index.user_turns):
            return None
        place, how = _stop(index, write)
        return Finding("never_looked", place, f"{key} had to change, and no call ever reached it{how}")
    listing = index.calls[(sightings[-1].place.step or 1) - 1]
    siblings = [call for call in index.calls[listing.step :] if not call.may_write]
    siblings = [call for call in siblings if not call.arg_values.isdisjoint(_listed_with(listing, key))]
    replies = later(index.replies, (siblings[-1] if siblings else listing).place)
    text = f"{key} had to change. It was listed at step {listing.step}, and never opened"
    found = Finding("never_looked", replies[0].place if replies else index.last_act, text)
    found.support.append((listing.place, f"{key} is in {sightings[-1].where}", key))
    if siblings:
        opened = len({value for call in siblings for value in call.arg_values} & _listed_with(listing, key))
        count = f"the agent opened {opened} of the {len(_listed_with(listing, key))} that were listed"
        found.support.append((siblings[-1].place, count, None))
    return found


def _listed_with(listing: MadeCall, key: str) -> set[str]:
    """The values that stand where this one does in the other items of its list."""

    def shape(route: tuple[str | int, ...]) -> list[str | None]:
        return [None if isinstance(part, int) else part for part in route]

    shapes = [shape(route) for route in listing.routes.get(key, [])]
    return {text_of(value) for route, value in leaves(listing.result) if shape(route) in shapes}


def _user_left(index: TrialIndex, what: str) -> Finding | None:
    """The user's last message agreed to go ahead, and the agent got no further turn."""
    turn = index.user_turns[-1] if index.user_turns else None
    if not turn or turn.place < index.last_act or not (agreed := sentence_with(turn.text, AGREES)):
        return None
    text = f"the user said {quoted(agreed)} and ended the conversation, so {what} was never made"
    return Finding("user_left", turn.place, text, "user", value=agreed, thin=True)


def _claimed(index: TrialIndex, write: MissingWrite, attempt: MadeCall | None) -> Finding | None:
    """A reply reports the change as made: by its value, by a word of its tool's name, or as "all done"."""
    tool, written = write.required.tool, [call for call in index.calls if call.wrote]
    taken = words(" ".join([*(call.tool for call in written), *write.record])).split()
    stems = set(words(tool or "").split()).difference(taken) if written else set()
    values = {each.expected for each in write.discrepancies if isinstance(each.expected, str)}
    # Where the tool did work on another record, only a sentence that names this one is about it.
    about = write.record[-1:] if any(call.tool == tool for call in written) else ()

    def is_claim(sentence: str, is_last: bool) -> bool:
        if not all(mentions(sentence, key) for key in about):
            return False
        text = plain(sentence)
        if DONE.search(text) and not NOT_YET.search(text):
            by_name = any(_is_form_of(stem, word) for stem in stems for word in words(sentence).split())
            if by_name or (is_last and not written and ALL_DONE.search(text)):
                return True
        return any(asserts(sentence, value) for value in values)

    since = attempt or next(iter(index.calls), None)
    for reply in later(index.replies, since.place if since else START):
        for sentence in sentences(reply.text):
            if is_claim(sentence, reply is index.replies[-1]):
                but = f"no such call to {tool} went through" if tool else "that did not happen"
                text = f"the agent said {quoted(sentence)}, but {but}"
                return Finding("false_claim", reply.place, text, tool=tool, value=sentence)
    return None


def _is_form_of(stem: str, word: str) -> bool:
    """A short form, or a past tense."""
    is_short = len(word) >= _SHORTEST_STEM and stem.startswith(word)
    return is_short or word in (f"{stem}d", f"{stem}ed", f"{stem}{stem[-1]}ed")
