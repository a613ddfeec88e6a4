"""For a write that was never made, finds how far the calls got: listed, opened, tried or refused."""

from typing import NamedTuple

from recorder.diagnosis.calls.arguments import Difference, as_argument, differences_in, ranked
from recorder.diagnosis.calls.deviations import Deviations, MissingWrite
from recorder.diagnosis.calls.queued_work import late_after, late_change
from recorder.diagnosis.calls.wrong_writes import effect_of, in_full, traced
from recorder.diagnosis.evidence import Finding, Remark, Support
from recorder.diagnosis.mentions import quoted, shown
from recorder.diagnosis.trial_index import MadeCall, TrialIndex, is_named_as_read, later
from recorder.judging.matchers import is_matcher
from recorder.state.codec import Json
from recorder.state.links import OWN_KEY_FIELDS, is_id, stems
from recorder.state.paths import Path, parse_path
from recorder.state.values import ABSENT, leaves, name_at, or_null, text_of, values_in

_MOST_FOLLOWED = 6


class Omission(NamedTuple):
    """What the calls show of a missing write. The conversation may show more."""

    write: MissingWrite
    finding: Finding
    attempt: MadeCall | None = None
    """The call that tried to make it."""
    difference: Difference | None = None


def missing_writes(deviations: Deviations) -> list[Omission]:
    omissions = [_omission(deviations, write) for write in deviations.missing[:_MOST_FOLLOWED]]
    for write, found, *_ in omissions:
        found.tool = found.tool or _tool_for(deviations.index, write)
        found.details += [Remark(found.lead.place, effect_of(each)) for each in write.discrepancies[:1]]
        if found.kind == "late" and any(each.finding.kind != "late" for each in omissions):
            found.support = Support.CONSEQUENCE  # The agent left something else undone.
    return omissions


def _omission(deviations: Deviations, write: MissingWrite) -> Omission:
    if attempt := _attempt_at(deviations, write):
        return _refused(deviations, write, attempt)
    found = late_change(deviations, write) or _unopened(deviations.index, write) or _unmade(deviations, write)
    return Omission(write, found)


def _attempt_at(deviations: Deviations, write: MissingWrite) -> MadeCall | None:
    """The last call that tried to make it and came to nothing, or else the last that missed its record."""
    index, required = deviations.index, write.required
    tool = _tool_for(index, write)
    idle = [
        call
        for call in index.calls
        if call.may_write
        and call not in deviations.counterparts
        and not deviations.effects.counted(call)
        and (call.tool == tool or (not required and (call.error or _other_value(index, call, write))))
        and not _was_put_right(deviations, call)
    ]
    for call in reversed(idle):
        aims_at_it = index.aims_at(call, write.record) if write.record else call.arg_values & write.values
        if not (aims_at_it or write.record or required):  # The new record may be made from another.
            aims_at_it = values_in([each.fields for each in index.records.named_in(call.args)]) & write.values
        if aims_at_it:
            return call
    elsewhere = [other.record for other in deviations.missing if other.record]
    astray = (call for call in reversed(idle) if not any(index.aims_at(call, each) for each in elsewhere))
    return next((call for call in astray if required or _other_key(index, call, write)), None)


def _was_put_right(deviations: Deviations, attempt: MadeCall) -> bool:
    """Whether a later call to the same tool did much the same to the same record, and went through."""
    keys = [text_of(value) for _, value in leaves(attempt.args) if is_id(text_of(value))]
    return any(
        call.tool == attempt.tool
        and deviations.effects.counted(call)
        and 2 * len(attempt.arg_values & call.arg_values) >= len(attempt.arg_values)
        and call.arg_values.issuperset(keys[:1])
        for call in deviations.index.calls[attempt.step :]
    )


def _other_key(index: TrialIndex, attempt: MadeCall, write: MissingWrite) -> Difference | None:
    """The argument that holds another key where that of the record belongs."""
    key = write.record[-1] if write.record else ""
    if not key or index.aims_at(attempt, write.record) or not isinstance(attempt.args, dict):
        return None
    for name, used in attempt.args.items():
        meant = index.records.meant_by(name, key)
        if isinstance(used, str | int) and meant and meant.path == write.record:
            named = index.records.with_key(used)
            is_sibling = any(each.collection == meant.collection for each in named)
            is_for_keys = name in OWN_KEY_FIELDS or meant.collection in index.records.collections_in(name)
            if is_sibling or (
                is_for_keys
                and not named
                and is_id(text_of(used))
                and text_of(used).isdigit() == key.isdigit()
            ):
                return as_argument(attempt, Difference(name, used, key))
    return None


def _other_value(index: TrialIndex, attempt: MadeCall, write: MissingWrite) -> Difference | None:
    """The argument that names another record of the kind that a field was expected to name."""
    passed = attempt.args if isinstance(attempt.args, dict) else {}
    if not write.record or not index.aims_at(attempt, write.record):
        return None
    for wanted in (each.expected for each in write.discrepancies if isinstance(each.expected, str)):
        kinds = {each.collection for each in index.records.with_key(wanted) if not wanted.isdigit()}
        for name, used in passed.items() if wanted not in attempt.arg_values else ():
            if used != write.record[-1] and any(
                each.collection in kinds for each in index.records.with_key(used)
            ):
                return Difference(name, used, wanted)
    return None


def _refused(deviations: Deviations, write: MissingWrite, attempt: MadeCall) -> Omission:
    index, required = deviations.index, write.required
    answer = "" if attempt.error is None else f": {quoted(attempt.error)}"
    how = f"was refused{answer}" if answer else "did not make the required change"
    refusal = Remark(attempt.place, f"{attempt.tool} {how}", False, "refused", attempt.error)
    if index.faults_at(attempt):
        lead = refusal._replace(text=f"{refusal.text}. The task injected that fault")
        return Omission(write, Finding("gave_up", lead, attempt.tool), attempt)
    if differences := _differences_of(index, attempt, write):
        difference = ranked(differences, write.discrepancies)[0]
        # The mistake began at the first attempt that held it.
        tries = (
            call for call in index.calls if call is attempt or (call.tool == attempt.tool and call.error)
        )
        first = next(call for call in tries if difference in _differences_of(index, call, write))
        solution = deviations.solution.name if required and deviations.solution else None
        found = traced(index, first, difference, solution)
        # With nothing but the expected state, it is a guess that the call was meant for this change.
        found.lead = found.lead._replace(thin=not required)
        found.details.insert(0, refusal)
        return Omission(write, found, attempt, difference)
    if attempt.error and (blocker := _blocker(deviations, write, attempt)):
        text = f"after {in_full(blocker)}, {attempt.tool} was refused at step {attempt.step}"
        lead = Remark(blocker.place, text, not required, "written")
        return Omission(write, Finding("blocked", lead, blocker.tool, story=[refusal]), attempt)
    if required and attempt.error is None:
        text = f"{in_full(attempt)} is the required call and gave no error, and yet its change did not come"
        return Omission(write, late_after(attempt, text), attempt)
    return Omission(write, Finding("gave_up", refusal._replace(thin=not required), attempt.tool), attempt)


def _differences_of(index: TrialIndex, attempt: MadeCall, write: MissingWrite) -> list[Difference]:
    """With no required call, an argument is wrong if a field of the same name is expected to differ."""
    if write.required:
        return list(differences_in(attempt.args, write.required.args))
    if key := _other_key(index, attempt, write) or _other_value(index, attempt, write):
        return [key]
    expected: dict[str, Json] = {}
    for each in write.discrepancies:
        is_record = isinstance(each.expected, dict) and not is_matcher(each.expected)
        expected |= (
            each.expected if is_record else dict.fromkeys(parse_path(each.path or "")[-1:], each.expected)
        )
    passed = attempt.args if isinstance(attempt.args, dict) else {}
    # The key of a new record is not the argument that names an old one.
    wanted = {n: v if n in OWN_KEY_FIELDS else expected.get(n, v) for n, v in passed.items()}
    return [each for each in differences_in(passed, wanted) if ABSENT not in each]


def _blocker(deviations: Deviations, write: MissingWrite, attempt: MadeCall) -> MadeCall | None:
    """An earlier write which the solution makes later or not at all, to this record or one linked to it."""
    index, order = deviations.index, write.required.order if write.required else 0
    early = [
        call
        for call in index.calls[: attempt.step - 1]
        if deviations.effects.counted(call)
        and (call not in deviations.counterparts or deviations.counterparts[call].order > order)
    ]
    if direct := next((c for c in early if write.record and index.aims_at(c, write.record)), None):
        return direct
    linked = index.records.named_in(attempt.args)
    linked += [other for record in linked for other in index.records.named_in(record.fields)]
    return next((call for call in early if any(r in linked for r in index.records.named_in(call.args))), None)


def _unopened(index: TrialIndex, write: MissingWrite) -> Finding | None:
    """The agent never met the record that had to change, or opened only others from the list that held it."""
    if not index.calls or not write.values.intersection(write.record[-1:]):
        return None
    key, record = write.record[-1], index.records.at(write.record)
    if (index.trial.history and not record) or any(index.aims_at(call, write.record) for call in index.calls):
        return None
    field, name = " ".join([*write.record[-2:-1], "id"]) if key.isdigit() else "id", _in_words(write.record)
    sightings = list(index.in_results(key, index.end, field))
    was_shown = any(s.record and 2 * len(s.record.keys() & record.keys()) >= len(record) for s in sightings)
    if was_shown or any(index.names(turn.text, key, field) for turn in index.user_turns):
        return None
    if not sightings and not write.required:
        return None  # The record may change only through another, so that no call need name it.
    if not sightings:
        lead = Remark(index.last_act, f"{name} had to change, and no call ever reached it", True, "stopped")
        return Finding("never_looked", lead, support=Support.DISCREPANCY)
    listing = index.calls[(sightings[-1].place.step or 1) - 1]
    listed = _listed_with(listing, key)
    opened = [call for call in index.calls[listing.step :] if not call.wrote and call.arg_values & listed]
    if not opened:
        return None  # Nothing shows that it had to be opened before it was changed.
    replies = later(index.replies, opened[-1].place)
    text = f"{name} had to change. It was listed at step {listing.step}, and never opened"
    lead = Remark(replies[0].place if replies else index.last_act, text, True, "stopped")
    found = Finding("never_looked", lead, support=Support.WORDS)
    count = len({value for call in opened for value in call.arg_values} & listed)
    found.story.append(
        Remark(opened[-1].place, f"the agent opened {count} of the {len(listed)} that were listed", True)
    )
    where = f"{shown(key)} had been seen in {sightings[-1].where}"
    found.details.append(Remark(listing.place, where, not sightings[-1].is_exact, value=key))
    return found


def _listed_with(listing: MadeCall, key: str) -> set[str]:
    """The values that stand where this one does in the other items of its list."""

    def shape(route: tuple[str | int, ...]) -> list[str | None]:
        return [None if isinstance(part, int) else part for part in route]

    shapes = [shape(route) for route in listing.routes.get(key, [])]
    return {text_of(value) for route, value in leaves(listing.result) if shape(route) in shapes}


def _unmade(deviations: Deviations, write: MissingWrite) -> Finding:
    """The bare fact. It says "never called" only of a tool that was never called on that record."""
    index, required, solution = deviations.index, write.required, deviations.solution
    text = "no call made the required change" + (f" to {_in_words(write.record)}" if write.record else "")
    if required and solution:
        keys = required.arg_values.intersection(write.record[-1:])
        where = f" on {_in_words(write.record)}" if keys else ""
        made = [call for call in index.calls if call.tool == required.tool and keys <= call.arg_values]
        wanted = [call for call in solution.calls if call.tool == required.tool and keys <= call.arg_values]
        went_through = [call for call in made if call.error is None]
        if not made:
            text = f"{required.tool} was never called{where}"
        elif 0 < len(went_through) < len(wanted):
            text = f"{required.tool} went through {_times(len(went_through))}{where}"
            text += f", and {solution.name} calls it {_times(len(wanted))}"
            if all(each.kind == "wrong" for each in write.discrepancies):
                lacking = Remark(
                    went_through[-1].place, f"{solution.name} also passes {shown(required.args)}"
                )
                lead = Remark(lacking.place, text, role="written")
                return Finding("gave_up", lead, support=Support.WORDS, details=[lacking])
    return Finding("gave_up", Remark(index.last_act, text, True, "stopped"), support=Support.DISCREPANCY)


def _tool_for(index: TrialIndex, write: MissingWrite) -> str | None:
    """The required call's tool, or else the offered tool that fits the missing change best."""
    if write.required:
        return write.required.tool
    about = [[each.pattern or "", or_null(each.expected)] for each in write.discrepancies]
    texts = [text for route, value in leaves(about) for text in (name_at(route), text_of(value)[:60])]
    spoken = {stem for text in texts for stem in stems(text) if len(stem) > 2}
    reading = index.trial.task.checks.read_tools if index.trial.task.checks else ()
    offered = {tool.name: list(tool.parameters.get("properties") or ()) for tool in index.trial.task.tools}

    def fit(names: list[str]) -> int:
        own = {stem for name in names for stem in stems(name) if len(stem) > 2}
        return sum(any(each.startswith(stem) or stem.endswith(each) for each in spoken) for stem in own)

    fits = {
        name: 2 * fit([name]) + fit(parameters)
        for name, parameters in offered.items()
        if name not in reading and not is_named_as_read(name)
    }
    best = [name for name, score in fits.items() if score and score == max(fits.values())]
    return best[0] if len(best) == 1 else None


def _in_words(record: Path) -> str:
    """A record's key, with its collection if the key is only a number."""
    return "/".join(record[-2:]) if record[-1].isdigit() else record[-1]


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
