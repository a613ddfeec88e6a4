"""For a write that was never made, finds how far the calls got: listed, opened, tried, refused or queued."""

from collections.abc import Iterator
from typing import NamedTuple

from recorder.diagnosis.calls.arguments import Difference, as_argument, differences_in, ranked
from recorder.diagnosis.calls.deviations import Deviations, MissingWrite
from recorder.diagnosis.calls.wrong_writes import effect_of, in_full, traced
from recorder.diagnosis.evidence import Finding, Remark, Support
from recorder.diagnosis.mentions import is_distinctive, quoted, shown
from recorder.diagnosis.trial_index import MadeCall, TrialIndex, is_named_as_read, later
from recorder.judging.matchers import is_matcher
from recorder.records.events import Noted
from recorder.state.codec import Json
from recorder.state.links import OWN_KEY_FIELDS, is_id, name_words, stems
from recorder.state.paths import Path, format_path, parse_path
from recorder.state.values import ABSENT, leaves, name_at, or_null, same, text_of, values_in

_QUEUES = frozenset(stems("job queue outbox"))
_WAITING = frozenset({"pending", "queued", "scheduled", "waiting", "todo", "running"})


class Omission(NamedTuple):
    """What the calls show of a missing write. The conversation may show more."""

    write: MissingWrite
    finding: Finding
    attempt: MadeCall | None = None
    """The call that tried to make it."""
    difference: Difference | None = None


def missing_writes(deviations: Deviations) -> Iterator[Omission]:
    for write in deviations.missing:
        if attempt := _attempt_at(deviations, write):
            omission = _refused(deviations, write, attempt)
        else:
            found = (
                _late(deviations, write) or _unopened(deviations.index, write) or _unmade(deviations, write)
            )
            omission = Omission(write, found)
        found = omission.finding
        found.tool = found.tool or _tool_for(deviations.index, write)
        found.details += [Remark(found.lead.place, effect_of(each)) for each in write.discrepancies[:1]]
        yield omission


def _attempt_at(deviations: Deviations, write: MissingWrite) -> MadeCall | None:
    """The first call that tried to make it and came to nothing, or else the last that missed its record."""
    index, required = deviations.index, write.required
    idle = [
        call
        for call in index.calls
        if call.may_write
        and call not in deviations.counterparts
        and not deviations.effects.counted(call)
        and (call.tool == required.tool if required else call.error or call.tool == _tool_for(index, write))
        and not _was_put_right(deviations, call)
    ]
    for call in idle:
        aims_at_it = index.aims_at(call, write.record) if write.record else call.arg_values & write.values
        if not (aims_at_it or write.record or required):  # The new record may be made from another.
            aims_at_it = values_in([each.fields for each in index.records.named_in(call.args)]) & write.values
        if aims_at_it:
            return call
    return next((call for call in reversed(idle) if required or _other_key(index, call, write)), None)


def _was_put_right(deviations: Deviations, attempt: MadeCall) -> bool:
    """Whether the next call to the same tool did much the same, and went through."""
    again = next((c for c in deviations.index.calls[attempt.step :] if c.tool == attempt.tool), None)
    if again is None or not deviations.effects.counted(again):
        return False
    keys = [{value for value in call.arg_values if is_id(value)} for call in (attempt, again)]
    return 2 * len(attempt.arg_values & again.arg_values) > len(attempt.arg_values) and keys[0] <= keys[1]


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
            if is_sibling or (not named and _shape(text_of(used)) == _shape(key)):
                return as_argument(attempt, Difference(name, used, key))
    return None


def _shape(key: str) -> tuple[bool, bool]:
    return key.isdigit(), is_id(key)


def _refused(deviations: Deviations, write: MissingWrite, attempt: MadeCall) -> Omission:
    index, required = deviations.index, write.required
    answer = "" if attempt.error is None else f": {quoted(attempt.error)}"
    how = f"was refused{answer}" if answer else "did not make the required change"
    refusal = Remark(attempt.place, f"{attempt.tool} {how}", False, "refused", attempt.error)
    if any(isinstance(e, Noted) and e.kind == "fault" and e.step == attempt.step for e in index.trial.events):
        lead = refusal._replace(text=f"{refusal.text}. The task injected that fault")
        return Omission(write, Finding("gave_up", lead, attempt.tool), attempt)
    differences = list(differences_in(attempt.args, required.args if required else _wanted(attempt, write)))
    if not required and (key := _other_key(index, attempt, write)):
        differences = [key]
    if differences:
        difference = ranked(differences, write.discrepancies)[0]
        found = traced(
            index, attempt, difference, deviations.solution.name if required and deviations.solution else None
        )
        # With nothing but the expected state, it is a guess that the call was meant for this change.
        found.lead = found.lead._replace(thin=not required)
        found.details.insert(0, refusal)
        return Omission(write, found, attempt, difference)
    if attempt.error and (blocker := _blocker(deviations, write, attempt)):
        text = f"after {in_full(blocker)}, {attempt.tool} was refused at step {attempt.step}"
        lead = Remark(blocker.place, text, not required, "written")
        return Omission(write, Finding("blocked", lead, blocker.tool, story=[refusal]), attempt)
    return Omission(write, Finding("gave_up", refusal._replace(thin=not required), attempt.tool), attempt)


def _wanted(attempt: MadeCall, write: MissingWrite) -> Json:
    """The attempt's arguments, put right wherever a field of the same name is expected."""
    if not isinstance(attempt.args, dict):
        return attempt.args
    expected: dict[str, Json] = {}
    for each in write.discrepancies:
        is_record = isinstance(each.expected, dict) and not is_matcher(each.expected)
        expected |= (
            each.expected if is_record else dict.fromkeys(parse_path(each.path or "")[-1:], each.expected)
        )
    # The key of a new record is not the argument that names an old one.
    return {n: v if n in OWN_KEY_FIELDS else expected.get(n, v) for n, v in attempt.args.items()}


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


def _late(deviations: Deviations, write: MissingWrite) -> Finding | None:
    """Every required call was made, or a call left work in a queue that nothing had finished."""
    index, effects = deviations.index, deviations.effects
    done = [call for call in index.calls if call.error is None and effects.counted(call)]
    if write.required or not index.stepwise:
        return None
    for call in reversed([call for call in index.calls if call.wrote]):
        for path, was, record in effects.unjudged(call):
            if was is ABSENT and isinstance(record, dict) and _is_waiting_for(index, path, record, write):
                text = f"{in_full(call)} added {format_path(path)}, and that job seems still to wait"
                lead = Remark(call.place, text, True, "written")
                return Finding("late", lead, call.tool, "environment", Support.WORDS)
    if deviations.solution and done and not deviations.unmade and not deviations.wrong:
        text = (
            f"the agent made every call of {deviations.solution.name}, and a required change did not follow"
        )
        lead = Remark(done[-1].place, text, True, "written")
        return Finding("late", lead, done[-1].tool, "environment", Support.WORDS)
    for call in reversed(done):
        if not write.record and not _WAITING.isdisjoint(_said_by_result(call)):
            text = f"the result of {in_full(call)} says that work was left for later"
            return Finding(
                "late", Remark(call.place, text, True, "written"), call.tool, "environment", Support.WORDS
            )
    return None


def _said_by_result(call: MadeCall) -> set[str]:
    """The words of a short result. A record's own status may be "pending" too, so that word is left out."""
    text = text_of(call.answer)
    return set(name_words(text)) - {"pending"} if len(text) < 200 else set()


def _is_waiting_for(index: TrialIndex, path: Path, job: dict[str, Json], write: MissingWrite) -> bool:
    """Whether a new record that no check judges is a job which would have made the missing change."""
    last = index.keys.get(index.trial.history.final, path) if index.trial.history else ABSENT
    if not isinstance(last, dict):
        return False
    is_queue = not _QUEUES.isdisjoint(stem for part in path[:-1] for stem in stems(part))
    is_waiting = not _WAITING.isdisjoint(text.lower() for text in values_in(last))
    spoken = " ".join(values_in(job)).lower()
    is_about = any(stem in spoken for each in write.discrepancies for stem in stems(each.pattern or "")[:2])
    is_about = is_about or any(is_distinctive(value) and value.lower() in spoken for value in write.values)
    return (is_waiting or (is_queue and same(last, job))) and (is_about or (is_queue and not write.record))


def _unopened(index: TrialIndex, write: MissingWrite) -> Finding | None:
    """A result listed the record that had to change, and the agent opened others or none."""
    if not index.calls or not write.values.intersection(write.record[-1:]):
        return None
    key, history = write.record[-1], index.trial.history
    record = index.keys.get(history.initial, write.record) if history else {}
    if not isinstance(record, dict) or any(index.aims_at(call, write.record) for call in index.calls):
        return None
    field, name = " ".join([*write.record[-2:-1], "id"]) if key.isdigit() else "id", _in_words(write.record)
    sightings = list(index.in_results(key, index.end, field))
    was_shown = any(s.record and 2 * len(s.record.keys() & record.keys()) >= len(record) for s in sightings)
    if was_shown or any(index.names(turn.text, key, field) for turn in index.user_turns):
        return None
    if not sightings:
        lead = Remark(index.last_act, f"{name} had to change, and no call ever reached it", True, "stopped")
        return Finding("never_looked", lead, support=Support.DISCREPANCY)
    listing = index.calls[(sightings[-1].place.step or 1) - 1]
    listed = _listed_with(listing, key)
    opened = [call for call in index.calls[listing.step :] if not call.wrote and call.arg_values & listed]
    replies = later(index.replies, (opened[-1] if opened else listing).place)
    text = f"{name} had to change. It was listed at step {listing.step}, and never opened"
    lead = Remark(replies[0].place if replies else index.last_act, text, True, "stopped")
    found = Finding("never_looked", lead, support=Support.WORDS)
    if opened:
        count = len({value for call in opened for value in call.arg_values} & listed)
        text = f"the agent opened {count} of the {len(listed)} that were listed"
        found.story.append(Remark(opened[-1].place, text, thin=True))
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
    where = f" on {_in_words(write.record)}" if write.record else ""
    place, text = index.last_act, f"no call made the required change{where.replace(' on ', ' to ', 1)}"
    if required and solution:

        def is_alike(tool: str, values: set[str]) -> bool:
            return tool == required.tool and values.issuperset(write.record[-1:])

        made = [call for call in index.calls if is_alike(call.tool, call.arg_values)]
        wanted = sum(is_alike(call.tool, call.arg_values) for call in solution.calls)
        if went_through := [call for call in made if call.wrote]:
            times = _times(len(went_through))
            text = (
                f"{required.tool} went through {times}{where}, and {solution.name} calls it {_times(wanted)}"
            )
            lacking = Remark(went_through[-1].place, f"{solution.name} also passes {shown(required.args)}")
            if all(each.kind == "wrong" for each in write.discrepancies):
                lead = Remark(lacking.place, text, role="written")
                return Finding("gave_up", lead, required.tool, support=Support.WORDS, details=[lacking])
        else:
            text = f"{required.tool} {'never went through' if made else 'was never called'}{where}"
    return Finding("gave_up", Remark(place, text, True, "stopped"), support=Support.DISCREPANCY)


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
