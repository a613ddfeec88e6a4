"""Follows a wrong value back: from the field to the argument, and on to where it was first seen."""

from collections.abc import Iterator
from itertools import islice

from recorder.diagnosis.calls.deviations import Deviations, Difference, WrongWrite, differences_in
from recorder.diagnosis.evidence import Finding
from recorder.diagnosis.language.user_intent import asked_for, off_script
from recorder.diagnosis.mentions import is_distinctive, mentions, quoted, sentence_naming, shown
from recorder.diagnosis.trial_index import MadeCall, Sighting, TrialIndex, earlier
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json
from recorder.state.values import ABSENT, text_of

_MOST_OTHER_ARGUMENTS = 3


def wrong_writes(index: TrialIndex, deviations: Deviations) -> Iterator[Finding]:
    for write in deviations.wrong:
        call = write.call
        if write.differences:
            found = _wrong_argument(index, deviations, write)
        elif any(
            e.wrote and (e.tool, e.args) == (call.tool, call.args) for e in index.calls[: call.step - 1]
        ):
            found = sent_again(index, call)
        else:
            found = _surplus(index, deviations, write)
        found.support += [(write.call.place, effect_of(each), None) for each in write.discrepancies[:1]]
        yield found


def effect_of(found: Discrepancy) -> str:
    is_deep = type(found.actual) is type(found.expected) and isinstance(found.actual, dict | list)
    if is_deep and found.kind in ("missing", "wrong"):
        for name, held, wanted in islice(differences_in(found.actual, found.expected, "value"), 1):
            return f"{found.path} holds {name} {shown(held)}; expected {shown(wanted)}"
    if found.kind == "missing":
        still = "is absent" if found.actual is ABSENT else f"stayed {shown(found.actual)}"
        return f"{found.path} {still}; expected {shown(found.expected)}"
    if found.kind == "wrong":
        return f"{found.path} became {shown(found.actual)}; expected {shown(found.expected)}"
    how = "added" if found.was is ABSENT else "removed" if found.actual is ABSENT else "changed"
    return f"it {how} {found.path}" + (", which is forbidden" if found.kind == "forbidden" else "")


def sent_again(index: TrialIndex, call: MadeCall) -> Finding:
    found = Finding("repeated", call.place, f"{call.tool} {shown(call.args)} was made twice", tool=call.tool)
    for first in [each for each in index.calls[: call.step - 1] if each.tool == call.tool and each.wrote][
        -1:
    ]:
        told = "" if first.error is None else f", though the agent was told {quoted(first.error)}"
        found.support.append((first.place, f"this call had already taken effect{told}", None))
    return found


def traced(index: TrialIndex, call: MadeCall, difference: Difference) -> Finding:
    """What a wrong argument shows, by whether each of its two values had been seen."""
    name, used, wanted = difference
    source, offered = (
        None if value is ABSENT else index.sighting(value, call.place, name) for value in (used, wanted)
    )
    if used is ABSENT:
        kind, text = (
            "wrong_choice" if offered else "never_looked",
            f"{call.tool} left out {name} {shown(wanted)}",
        )
    elif wanted is ABSENT:
        kind, text = "unrequired", f"{call.tool} also passed {name} {shown(used)}, which is not required"
    else:
        is_amount = not isinstance(wanted, str) and not name.lower().endswith("id")
        unseen = (
            "wrong_value" if is_amount and not _could_be_read(index, difference, source) else "never_looked"
        )
        kind = "invented" if not source else "wrong_choice" if offered else unseen
        text = f"{call.tool} passed {name} {shown(used)}, where {shown(wanted)} was wanted"
    found = Finding(kind, call.place, text, tool=call.tool, value=_to_look_for(name, used))
    for value, seen, remark in ((used, source, "came from"), (wanted, offered, "was there to be used, in")):
        if seen:
            found.support.append((seen.place, f"{shown(value)} {remark} {seen.where}", text_of(value)))
        elif value is not ABSENT:
            what = shown(value) if is_distinctive(value) else f"{name} {shown(value)}"
            found.support.append((call.place, f"{what} is in no earlier result or message", None))
    if used is not ABSENT and is_distinctive(used) and isinstance(used, str):
        for reply in [r for r in earlier(index.replies, call.place) if mentions(r.text, used)][:1]:
            told = quoted(sentence_naming(reply.text, used))
            found.support.append((reply.place, f"the agent had told the user {told}", used))
    return found


def _could_be_read(index: TrialIndex, difference: Difference, source: Sighting | None) -> bool:
    """The wanted number is a record's key, or stands in the field that the used one was taken from."""
    name, used, wanted = difference
    fields = [field for field, value in ((source and source.record) or {}).items() if value == used]
    return index.records.meant_by(name, wanted) is not None or (
        is_distinctive(wanted) and any(index.records.hold(field, wanted) for field in fields)
    )


def _to_look_for(name: str, used: Json) -> str | None:
    """A value such as 1 is found only with its name."""
    return None if used is ABSENT else text_of(used) if is_distinctive(used) else f"{name}: {text_of(used)}"


def _wrong_argument(index: TrialIndex, deviations: Deviations, write: WrongWrite) -> Finding:
    call, difference = _first_use(index, deviations, write)
    found = asked_for(index, call, difference)
    if not found and difference.wanted is ABSENT:
        found = off_script(index, deviations.required, [text_of(difference.used)], call.place)
    found = found or traced(index, call, difference)
    if call is not write.call:
        found.support.append((call.place, f"that call failed: {quoted(call.error or '')}", None))
        found.support.append((write.call.place, "this call kept the mistake, and went through", found.value))
    others = [each for each in write.differences if each != difference]
    for name, used, wanted in others[:_MOST_OTHER_ARGUMENTS]:
        also = f"also {name} {shown(used)}, where {shown(wanted)} was wanted"
        found.support.append((write.call.place, also, _to_look_for(name, used)))
    return found


def _first_use(index: TrialIndex, deviations: Deviations, write: WrongWrite) -> tuple[MadeCall, Difference]:
    """A mistake that an earlier, failed attempt already held began there."""
    counterpart = deviations.counterparts.get(write.call)
    for attempt in _failed_attempts(index, write.call):
        made = list(differences_in(attempt.args, counterpart.args)) if counterpart else None
        for difference in write.differences:
            passed = difference.used is not ABSENT and text_of(difference.used) in attempt.arg_values
            if passed if made is None else difference in made:
                return attempt, difference
    return write.call, write.differences[0]


def _surplus(index: TrialIndex, deviations: Deviations, write: WrongWrite) -> Finding:
    call = next(_failed_attempts(index, write.call), write.call)
    needed = {value for required in deviations.required for value in required.arg_values}
    if found := off_script(index, deviations.required, call.arg_values - needed, call.place):
        found.tool = call.tool
        return found
    made = f"{call.tool} {shown(call.args)}"
    for missing in deviations.missing:
        other = missing.required.tool
        if other and other != call.tool and missing.record and index.aims_at(call, missing.record):
            text = f"the agent called {made}, where that record needed {other}"
            return Finding("wrong_choice", call.place, text, tool=call.tool)
    if any(each.kind == "wrong" for each in write.discrepancies) and not deviations.required:
        return Finding("wrong_value", call.place, f"{made} left a wrong value", tool=call.tool)
    if any(each.kind == "forbidden" for each in write.discrepancies):
        return Finding("broke_rule", call.place, f"{made} made a forbidden change", tool=call.tool)
    found = Finding("unrequired", call.place, f"the task does not call for {made}", tool=call.tool)
    if call is not write.call:
        found.support.append((write.call.place, "that call failed, and this one went through", None))
    for turn in earlier(index.user_turns, call.place)[-1:]:
        found.support.append((turn.place, f"the user had last said {quoted(turn.text)}", None))
    return found


def _failed_attempts(index: TrialIndex, call: MadeCall) -> Iterator[MadeCall]:
    """Earlier calls that tried much the same."""
    for attempt in index.calls[: call.step - 1]:
        shared = len(attempt.arg_values & call.arg_values)
        if (
            attempt.tool == call.tool
            and attempt.error
            and not attempt.wrote
            and 2 * shared > len(call.arg_values)
        ):
            yield attempt
