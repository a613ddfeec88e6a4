"""Says what is wrong with a write: it was repeated, it was surplus, or an argument differs."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from recorder.diagnosis.calls.arguments import Difference, differences_in, passes, shows_in
from recorder.diagnosis.calls.deviations import Deviations, WrongWrite
from recorder.diagnosis.evidence import Finding, Part, Party, Remark, Support, Weight
from recorder.diagnosis.mentions import is_distinctive, quoted, shown
from recorder.diagnosis.trial_index import MadeCall, Sighting, TrialIndex
from recorder.judging.matchers import is_matcher
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json
from recorder.state.paths import format_path, parse_path
from recorder.state.values import ABSENT, or_null, text_of, values_in

_MOST_OTHER_ARGUMENTS = 3


class FaultyCall(NamedTuple):
    """A finding, with what the conversation may be searched for."""

    finding: Finding
    call: MadeCall
    difference: Difference | None = None


def wrong_writes(deviations: Deviations) -> Iterator[FaultyCall]:
    for write in deviations.wrong:
        if write.repeats:
            faulty = FaultyCall(_repeated(deviations.index, write.call, write.repeats), write.call)
        elif copy := _own_copy(deviations, write):
            faulty = FaultyCall(_made_twice(deviations.index, write.call, copy), write.call)
        elif write.differences and not _is_beside_the_point(deviations, write):
            faulty = _wrong_argument(deviations, write)
        else:
            faulty = _without_argument(deviations, write)
        found, call = faulty.finding, write.call
        found.details += [
            Remark(call.place, effect_of(each))
            for each in write.discrepancies[:1]
            if effect_of(each) not in found.lead.text
        ]
        # Where nothing shows which call made a change, only its arguments suggest it.
        is_guess = not deviations.index.stepwise or any(len(each.steps) > 1 for each in write.discrepancies)
        is_inferred = bool(write.discrepancies) and all(each.outside for each in write.discrepancies)
        if is_inferred or (is_guess and not deviations.solution and not write.repeats):
            found.lead = found.lead._replace(thin=True)
        if _may_pass_on(deviations, write):
            found.lead, found.support = found.lead._replace(thin=True), Support.CONSEQUENCE
        yield faulty
    for each in deviations.unaccounted[:1]:
        call = deviations.index.calls[(each.step or 1) - 1]
        if copy := _own_copy(deviations, WrongWrite(call, deviations.unaccounted, [])):
            yield FaultyCall(_made_twice(deviations.index, call, copy), call)
            continue
        text = f"{in_full(call)} is a required call, and yet {effect_of(each)}"
        lead = Remark(call.place, text, len(each.steps) > 1, "written")
        yield FaultyCall(Finding("wrong_value", lead, call.tool, support=Support.CONSEQUENCE), call)


def in_full(call: MadeCall) -> str:
    return f"{call.tool} {shown(call.args)}"


def effect_of(found: Discrepancy) -> str:
    """A discrepancy of the state, in words."""
    return _as_clause(found) + (", and that change came with no call" if found.outside else "")


def _as_clause(found: Discrepancy) -> str:
    is_deep = type(found.actual) is type(found.expected) and isinstance(found.actual, dict | list)
    if is_deep and found.kind in ("missing", "wrong"):
        for name, held, wanted in islice(differences_in(found.actual, found.expected, "item"), 1):
            if held is ABSENT or wanted is ABSENT:
                how = (
                    f"lacks {name} {shown(wanted)}"
                    if held is ABSENT
                    else f"has a surplus {name} {shown(held)}"
                )
                return f"{found.path} {how}"
            return f"{found.path} holds {name} {shown(held)}; expected {shown(wanted)}"
    if found.kind == "missing" and found.actual is ABSENT:
        return f"{found.path} lacks the expected {shown(found.expected)}"
    if found.kind in ("missing", "wrong"):
        how = "stayed" if found.kind == "missing" else "became"
        return f"{found.path} {how} {shown(found.actual)}; expected {shown(found.expected)}"
    if found.kind == "duplicate":
        return f"{found.path} is a second copy of an expected record"
    how = "added" if found.was is ABSENT else "removed" if found.actual is ABSENT else "changed"
    return (
        f"{found.path} was {how}, which {'is forbidden' if found.kind == 'forbidden' else 'is not expected'}"
    )


def traced(index: TrialIndex, call: MadeCall, difference: Difference, solution: str | None = None) -> Finding:
    """A wrong argument, whose kind depends on which of its two values had been seen.

    With `solution`, the state does not bear the difference out, so all that is known is that they differ.
    """
    name, used, wanted = difference
    source, offered = (_source_of(index, call, name, value) for value in (used, wanted))
    unseen = [v for v, seen in ((used, source), (wanted, offered)) if not seen and _is_unseen(index, call, v)]
    if used is ABSENT:
        kind, text = "wrong_choice", f"{call.tool} left out {name} {shown(wanted)}"
        text += f", which {solution} passes" if solution else ""
    elif wanted is ABSENT:
        kind, text = "unrequired", f"{call.tool} also passed {name} {shown(used)}"
        text += f", and {solution} does not" if solution else ", which was not wanted"
    else:
        kind, text = "wrong_choice", f"{call.tool} passed {name} {shown(used)}, where "
        text += f"{solution} passes {shown(wanted)}" if solution else f"{shown(wanted)} was wanted"
    is_unread_record = not offered and wanted is not ABSENT and index.records.meant_by(name, wanted)
    if used in unseen and wanted is not ABSENT:
        kind = "invented"
    elif is_unread_record or (wanted in unseen and _could_be_read(index, difference, source)):
        kind = "never_looked"
    elif kind == "wrong_choice" and not (offered and (source or used is ABSENT)):
        kind = "wrong_value"
    role: Part | None = "written" if call.wrote else None
    found = Finding(kind, Remark(call.place, text, False, role, _to_look_for(name, used)), call.tool)
    for value, seen, remark in (
        (used, source, "had been seen in"),
        (wanted, offered, "was there to be used, in"),
    ):
        if seen:
            remark = f"{shown(value)} {remark} {seen.where}"
            found.details.append(Remark(seen.place, remark, not seen.is_exact, value=text_of(value)))
        elif value in unseen:
            remark = f"{shown(value)} is in no earlier result, and the user had not given it"
            found.details.append(Remark(call.place, remark, thin=True))
    return found


def _source_of(index: TrialIndex, call: MadeCall, name: str, value: Json) -> Sighting | None:
    return None if value is ABSENT or is_matcher(value) else index.sighting(value, call.place, name)


def _is_unseen(index: TrialIndex, call: MadeCall, value: Json) -> bool:
    is_literal = isinstance(value, str | int | float) and not isinstance(value, bool)
    return is_literal and not index.may_have_seen(value, call.place)


def _could_be_read(index: TrialIndex, difference: Difference, source: Sighting | None) -> bool:
    """Whether the wanted value is a name or a key, or a number that a record holds. Others are worked out."""
    name, used, wanted = difference
    if isinstance(wanted, str) or name.lower().endswith("id"):
        return True
    fields = [field for field, value in ((source and source.record) or {}).items() if value == used]
    return is_distinctive(wanted) and any(index.records.hold(field, wanted) for field in fields)


def _to_look_for(name: str, used: Json) -> str | None:
    """A value such as 1 is found only with its name."""
    return None if used is ABSENT else text_of(used) if is_distinctive(used) else f"{name}: {text_of(used)}"


def _repeated(index: TrialIndex, call: MadeCall, first: MadeCall) -> Finding:
    how = "repeated" if call.identity == first.identity else "made a second copy of the record from"
    lead = Remark(call.place, f"{in_full(call)} {how} step {first.step}", role="written")
    told = "" if first.error is None else f", though the agent was told {quoted(first.error)}"
    had = "had already taken effect" if first.wrote and index.stepwise else "had already been made"
    earlier = Remark(first.place, f"this call {had}{told}", thin=bool(first.together))
    return Finding("repeated", lead, call.tool, story=[earlier])


def _own_copy(deviations: Deviations, write: WrongWrite) -> Discrepancy | None:
    """The copy of a record that one call made beside the original, as when a tool tries again by itself."""
    call = write.call
    for copy in (
        each for each in write.discrepancies if each.kind == "duplicate" and call.step in each.steps
    ):
        collection = parse_path(copy.path or "")[:-1]
        made = (edit for edit in deviations.effects.needed(call) if edit.was is ABSENT)
        if any(edit.path[:-1] == collection for edit in made):
            return copy
    return None


def _made_twice(index: TrialIndex, call: MadeCall, copy: Discrepancy) -> Finding:
    text = f"{in_full(call)} made the same side effect twice: {effect_of(copy)}"
    found = Finding("repeated", Remark(call.place, text, len(copy.steps) > 1, "written"), call.tool)
    for note in index.faults_at(call):
        found.details.append(Remark(call.place, f"the recorder noted {quoted(note.text)}"))
    return found


def _is_beside_the_point(deviations: Deviations, write: WrongWrite) -> bool:
    """Whether a call did its work and something more, and differs from the required one only harmlessly."""
    own = write.discrepancies
    did_its_work = bool(own) and all(each.kind == "unexpected" for each in own)
    is_harmless = not any(each.wanted is ABSENT or shows_in(each, own) for each in write.differences)
    return did_its_work and is_harmless and bool(deviations.effects.needed(write.call))


def _wrong_argument(deviations: Deviations, write: WrongWrite) -> FaultyCall:
    call, difference = _first_use(deviations, write)
    solution = (
        deviations.solution.name if deviations.solution and write.call in deviations.counterparts else None
    )
    is_borne_out = shows_in(difference, deviations.bearing_on(write.discrepancies))
    found = traced(deviations.index, call, difference, None if is_borne_out else solution)
    _add_failure(found, call, write.call)
    others = [each for each in write.differences if each != difference and each.used is not ABSENT]
    for name, used, wanted in others[:_MOST_OTHER_ARGUMENTS]:
        right = f"{solution} passes {shown(wanted)}" if solution else f"{shown(wanted)} was wanted"
        text = f"{call.tool} passed {name} {shown(used)}, where {right}"
        found.details.append(Remark(write.call.place, text, value=_to_look_for(name, used)))
    return FaultyCall(found, call, difference)


def _first_use(deviations: Deviations, write: WrongWrite) -> tuple[MadeCall, Difference]:
    """A mistake that an earlier, failed attempt already held began there."""
    counterpart, difference = deviations.counterparts.get(write.call), write.differences[0]
    for attempt in _failed_attempts(deviations.index, write.call):
        if counterpart is None and passes(attempt, difference.used):
            return attempt, difference
        made = list(differences_in(attempt.args, counterpart.args)) if counterpart else []
        if kept := next((each for each in write.differences if each in made), None):
            return attempt, kept
    return write.call, difference


def _add_failure(found: Finding, attempt: MadeCall, write: MadeCall) -> None:
    if attempt is not write:
        text = f"step {attempt.step} failed, and {in_full(write)} went through"
        found.story.append(
            Remark(write.place, text, role="written", value=found.lead.value, weight=Weight.SEQUEL)
        )


def _without_argument(deviations: Deviations, write: WrongWrite) -> FaultyCall:
    """A wrong call for which no one argument can be blamed."""
    call, own = write.call, write.discrepancies
    is_surplus = deviations.is_surplus(call, own)
    needed = [] if is_surplus else deviations.effects.needed(call)

    def faulty(kind: str, text: str, party: Party = "agent", support: Support = Support.CALL) -> FaultyCall:
        lead = Remark(call.place, text, role="written")
        return FaultyCall(Finding(kind, lead, call.tool, party, support), call)

    if any(each.kind == "forbidden" for each in own):
        return faulty("broke_rule", f"{in_full(call)} made a forbidden change")
    if other := _tool_in_its_place(deviations, call):
        return faulty("wrong_choice", f"the agent called {in_full(call)}, where {other}")
    if not is_surplus and (wrong := [each for each in own if each.kind == "wrong"]):
        # A total that a needed call wrote last is also wrong when another call is missing or wrong.
        has_rival = deviations.missing or len(deviations.wrong) > 1
        support = Support.CONSEQUENCE if needed and has_rival else Support.CALL
        return faulty(
            "wrong_value", f"{in_full(call)} left a wrong value at {wrong[0].path}", support=support
        )
    if needed:
        required = f"made the required change to {format_path(needed[0].path)}"
        party: Party = "agent" if any(passes(call, each.actual) for each in own) else "task"
        return faulty("extra_effect", f"{in_full(call)} {required}, but {effect_of(own[0])}", party)
    if not is_surplus and _may_stand_in(deviations, write):
        return faulty("wrong_value", f"{in_full(call)} made another change than the one that is missing")
    text = f"the task does not call for {in_full(call)}"
    if deviations.solution and deviations.by_calls_alone:
        text = f"{in_full(call)} is not among the calls of {deviations.solution.name}"
    surplus = faulty("unrequired", text)
    for attempt in islice(_failed_attempts(deviations.index, call), 1):
        surplus.finding.story.append(Remark(attempt.place, f"{in_full(attempt)} had been tried, and failed"))
        return surplus._replace(call=attempt)
    return surplus


def _may_pass_on(deviations: Deviations, write: WrongWrite) -> bool:
    """Whether a call may only have spread an earlier mistake, as one that publishes or adds up does."""
    if deviations.solution or write.differences or write.repeats:
        return False
    written = (
        values_in([*parse_path(each.path or ""), or_null(each.actual)]) for each in write.discrepancies
    )
    is_its_own = any(write.call.arg_values & values for values in written)
    return not is_its_own and (write is not deviations.wrong[0] or bool(deviations.missing))


def _may_stand_in(deviations: Deviations, write: WrongWrite) -> bool:
    """With no solution, a call that wrote where a change is missing may be the right call gone wrong."""
    missing = [each.pattern or "" for each in deviations.found if each.kind == "missing"]
    made = [each.pattern or "" for each in write.discrepancies]
    return not deviations.solution and any(f"{a}/".startswith(f"{b}/") for a in made for b in missing)


def _tool_in_its_place(deviations: Deviations, call: MadeCall) -> str | None:
    """A clause that names the required call to another tool on the same record, if it was not made."""
    for write in deviations.missing if deviations.solution else ():
        other = write.required and write.required.tool
        if other and other != call.tool and write.record and deviations.index.aims_at(call, write.record):
            return deviations.solution and f"{deviations.solution.name} calls {other} on that record"
    return None


def _failed_attempts(index: TrialIndex, call: MadeCall) -> Iterator[MadeCall]:
    """The earlier calls that tried much the same as this one."""
    for attempt in index.calls[: call.step - 1]:
        is_failure = attempt.tool == call.tool and attempt.error and not attempt.wrote
        if is_failure and 2 * len(attempt.arg_values & call.arg_values) > len(call.arg_values):
            yield attempt
