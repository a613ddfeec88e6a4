"""For a write that was never made, asks how far the agent got: listed, opened, tried, refused or claimed?"""

from collections.abc import Iterator

from recorder.diagnosis.calls.deviations import (
    Deviations,
    Difference,
    MissingWrite,
    as_argument,
    differences_in,
    ranked,
)
from recorder.diagnosis.evidence import Finding, Moment
from recorder.diagnosis.language.claims import claimed
from recorder.diagnosis.language.cues import AGREES, UNABLE, sentence_with
from recorder.diagnosis.language.user_intent import asked_for, declined, off_script, withheld
from recorder.diagnosis.mentions import mentions, plain, quoted, sentences, shown
from recorder.diagnosis.trial_index import START, MadeCall, TrialIndex, later
from recorder.diagnosis.wrong_writes import effect_of, traced
from recorder.records.events import Noted
from recorder.records.verdicts import UNFINISHED
from recorder.state.codec import Json
from recorder.state.paths import Path, parse_path
from recorder.state.values import leaves, text_of, values_in


def missing_writes(index: TrialIndex, deviations: Deviations) -> Iterator[Finding]:
    for write in deviations.missing:
        attempt = _attempt_at(index, write)
        found = (
            _refused(index, deviations, write, attempt) if attempt else _never_tried(index, deviations, write)
        )
        claim = claimed(index, write, attempt)
        if claim and found and _is_outweighed(index, found, claim, attempt):
            claim.support.append((found.place, found.text, None))
            found = None
        for finding in filter(None, (found, claim)):
            finding.support += [(finding.place, effect_of(each), None) for each in write.discrepancies[:1]]
            yield finding


def _is_outweighed(index: TrialIndex, found: Finding, claim: Finding, attempt: MadeCall | None) -> bool:
    """A refusal is no mistake, but passing it off as a success is. So is "done" with nothing written."""
    if attempt:
        return found.kind == "gave_up"
    wrote = any(call.wrote for call in index.calls)
    return found.kind == "never_looked" and found.place == claim.place and not wrote


def _attempt_at(index: TrialIndex, write: MissingWrite) -> MadeCall | None:
    """The first call that tried to make it, and changed nothing."""
    required, record = write.required, write.record
    for call in index.calls:
        if call.may_write and not call.wrote and call.tool == (required.tool or call.tool):
            aims_at_it = index.aims_at(call, record) if record else call.arg_values & required.arg_values
            if not (aims_at_it or record or required.tool):  # the new record may be made from another
                named = [each.fields for each in index.records.named_in(call.args)]
                aims_at_it = values_in(named) & required.arg_values
            if aims_at_it and (call.error is not None or required.tool):
                return call
    return None


def _refused(index: TrialIndex, deviations: Deviations, write: MissingWrite, attempt: MadeCall) -> Finding:
    answer = quoted(attempt.error if attempt.error is not None else text_of(attempt.answer))
    refusal = f"{attempt.tool} {'changed nothing' if attempt.error is None else 'was refused'}: {answer}"
    if any(isinstance(e, Noted) and e.kind == "fault" and e.step == attempt.step for e in index.trial.events):
        text = f"{refusal}. The task injected that fault, and the agent never got past it"
        return Finding("gave_up", attempt.place, text, tool=attempt.tool)
    differences = list(
        differences_in(attempt.args, write.required.args if write.required.tool else _wanted(attempt, write))
    )
    if not differences and (blocker := _blocker(index, deviations, write, attempt)):
        text = f"after {blocker.tool} {shown(blocker.args)}, the required {attempt.tool} was refused"
        is_sure = write.required.tool or (write.record and index.aims_at(blocker, write.record))
        found = Finding("blocked", blocker.place, text, tool=blocker.tool, thin=not is_sure)
    elif differences:
        difference = ranked(differences, write.discrepancies)[0]
        found = asked_for(index, attempt, difference) or traced(index, attempt, difference)
    else:
        return Finding("gave_up", attempt.place, f"{refusal}. It was never made", tool=attempt.tool)
    found.support.insert(0, (attempt.place, refusal, attempt.error))
    return found


def _wanted(attempt: MadeCall, write: MissingWrite) -> Json:
    """With no required call: the attempt's arguments, put right where a field of that name is expected."""
    if not isinstance(attempt.args, dict):
        return attempt.args
    expected: dict[str, Json] = {}
    for each in write.discrepancies:
        last = parse_path(each.path or "")[-1:]
        expected |= each.expected if isinstance(each.expected, dict) else dict.fromkeys(last, each.expected)
    expected.pop("id", None)  # that of a new record, where the argument names an old one
    return {name: expected.get(name, value) for name, value in attempt.args.items()}


def _blocker(
    index: TrialIndex, deviations: Deviations, write: MissingWrite, attempt: MadeCall
) -> MadeCall | None:
    """An earlier write which the reference makes later or not at all, to this record or one linked to it."""
    early = [
        call
        for call in index.calls[: attempt.step - 1]
        if call.wrote
        and (
            call not in deviations.counterparts or deviations.counterparts[call].order > write.required.order
        )
    ]
    for call in early:
        if write.record and index.aims_at(call, write.record):
            return call
    linked = index.records.named_in(attempt.args)
    linked += [other for record in linked for other in index.records.named_in(record.fields)]
    return next((call for call in early if any(r in linked for r in index.records.named_in(call.args))), None)


def _in_words(record: Path) -> str:
    """A number says little without its collection."""
    return "/".join(record[-2:]) if record[-1].isdigit() else record[-1]


def _never_tried(index: TrialIndex, deviations: Deviations, write: MissingWrite) -> Finding | None:
    tool = write.required.tool
    what = f"{tool or 'the required change'}{f' on {_in_words(write.record)}' if write.record else ''}"
    if index.trial.summary.end in UNFINISHED:
        return None
    if other := withheld(index, write) or _made_up_key(index, write):
        return other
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


def _made_up_key(index: TrialIndex, write: MissingWrite) -> Finding | None:
    """The write was tried with a key that no record has and nobody gave, and never again."""
    last = next((call for call in reversed(index.calls) if call.may_write), None)
    if not (write.record and last and last.error and last.tool == (write.required.tool or last.tool)):
        return None
    key, required = write.record[-1], write.required.args
    for name, used in last.args.items() if isinstance(last.args, dict) else ():
        wanted = required.get(name) if isinstance(required, dict) else key
        is_its_key = text_of(wanted) == key and (write.required.tool or index.records.meant_by(name, key))
        if is_its_key and isinstance(used, str | int) and not index.sighting(used, last.place, name):
            found = traced(index, last, as_argument(last, Difference(name, used, wanted)))
            found.support.append((last.place, f"that call failed: {quoted(last.error)}", None))
            return found
    return None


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
    if not isinstance(record, dict) or any(index.aims_at(call, write.record) for call in index.calls):
        return None
    field = " ".join([*write.record[-2:-1], "id"]) if key.isdigit() else "id"
    sightings = list(index.in_results(key, index.end, field))
    if any(seen.record and 2 * len(seen.record.keys() & record.keys()) >= len(record) for seen in sightings):
        return None
    was_named = any(index.names(turn.text, key, field) for turn in index.user_turns)
    if was_named and (not sightings or _refusal(index, index.calls[-1].place)):
        return None
    if not sightings:
        place, how = _stop(index, write)
        return Finding(
            "never_looked",
            place,
            f"{_in_words(write.record)} had to change, and no call ever reached it{how}",
        )
    listing = index.calls[(sightings[-1].place.step or 1) - 1]
    siblings = [call for call in index.calls[listing.step :] if not call.may_write]
    listed = _listed_with(listing, key) if siblings else set()
    siblings = [call for call in siblings if not call.arg_values.isdisjoint(listed)]
    replies = later(index.replies, (siblings[-1] if siblings else listing).place)
    text = f"{_in_words(write.record)} had to change. It was listed at step {listing.step}, and never opened"
    found = Finding("never_looked", replies[0].place if replies else index.last_act, text)
    found.support.append((listing.place, f"{key} is in {sightings[-1].where}", key))
    if siblings:
        opened = len({value for call in siblings for value in call.arg_values} & listed)
        count = f"the agent opened {opened} of the {len(listed)} that were listed"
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
