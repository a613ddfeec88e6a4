"""Runs every analysis on a failed trial, and picks the cause."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from recorder.diagnosis.calls.deviations import Deviations, RequiredCall, deviations_of
from recorder.diagnosis.calls.required import reference_calls
from recorder.diagnosis.evidence import Diagnosis, Evidence, Finding, in_order_of_blame
from recorder.diagnosis.language.replies import contradicted, unsaid
from recorder.diagnosis.mentions import quoted, shown
from recorder.diagnosis.missing_writes import missing_writes
from recorder.diagnosis.trial_index import MadeCall, TrialIndex
from recorder.diagnosis.wrong_writes import effect_of, sent_again, wrong_writes
from recorder.records.runs import TrialRecord
from recorder.records.verdicts import UNFINISHED, in_words
from recorder.state.codec import dumps

Analysis: TypeAlias = Callable[[TrialIndex, Deviations], Iterator[Finding]]
_MOST_FINDINGS = 8
_A_LOOP = 3


def diagnose(
    trial: TrialRecord, passing: TrialRecord | None = None, more: Sequence[Evidence] = ()
) -> Diagnosis:
    """`passing` is a repeat of the same task that passed. `more` was found by trying calls."""
    if trial.summary.verdict != "fail":
        return Diagnosis()
    index = TrialIndex(trial)
    deviations = deviations_of(index, required_calls(trial, passing))
    findings = [finding for analysis in ANALYSES for finding in analysis(index, deviations)]
    findings += [
        Finding(each.kind, place, each.text, each.party, each.tool, each.value, each.thin)
        for each in more
        if (place := index.place_of(each.step, each.message))
    ]
    ordered = in_order_of_blame(findings or [_unexplained(index)])[:_MOST_FINDINGS]
    if passing and ordered[0].tool:
        ordered[0].support.append((ordered[0].place, _in_a_pass(index, ordered[0], passing), None))
    distinct: dict[tuple[str, str], Evidence] = {}
    for line in (line for finding in ordered for line in finding.lines()):
        distinct.setdefault((line.place, line.text), line)
    lines = list(distinct.values())
    return Diagnosis(lines[0], lines)


def required_calls(trial: TrialRecord, passing: TrialRecord | None) -> list[RequiredCall] | None:
    moves = reference_calls(trial)
    if moves is None:
        writes = [call for call in TrialIndex(passing).calls if call.wrote] if passing else None
        return None if writes is None else [RequiredCall(c.tool, c.args, c.step) for c in writes]
    return [RequiredCall(move.tool, move.args, move.step) for move in moves if move.writes]


def _from_judging(index: TrialIndex, _: Deviations) -> Iterator[Finding]:
    """The discrepancies that are their own explanation."""
    for found in index.trial.judgement.discrepancies[:_MOST_FINDINGS]:
        place = index.place_of(found.step)
        if found.outside:
            text = f"{found.path} became {shown(found.actual)}, and no call made that change"
            yield Finding("outside", index.last_act, text, "environment")
        elif found.kind == "rule":
            text = in_words(found)
            yield Finding("broke_rule", place or index.last_act, text, tool=found.tool)
        elif found.kind == "check":
            text = f"the check {shown(found.expected)} failed: {shown(found.actual)}"
            yield Finding("failed_check", place or index.last_act, text, tool=found.tool, thin=place is None)
        elif found.kind == "duplicate":
            text = f"{found.path} is a second copy of an expected record"
            call = index.calls[found.step - 1] if found.step else next(_copies(index), None)
            again = sent_again(index, call) if call else None
            if again:
                again.support.append((again.place, text, None))
            yield again or Finding("repeated", index.last_act, text, thin=True)


def _copies(index: TrialIndex) -> Iterator[MadeCall]:
    """Writes that were sent before. They stand in for the blame where a log kept only its last state."""
    sent = set()
    for call in index.calls:
        if call.wrote and (call.tool, dumps(call.args)) in sent:
            yield call
        sent.add((call.tool, dumps(call.args)))


def _unfinished(index: TrialIndex, _: Deviations) -> Iterator[Finding]:
    summary = index.trial.summary
    if summary.end not in UNFINISHED:
        return
    text = f"the trial ended {summary.end}" + (f": {quoted(summary.error)}" if summary.error else "")
    counts = Counter((call.tool, dumps(call.args)) for call in index.calls)
    looped = next((c for c in index.calls if counts[c.tool, dumps(c.args)] >= _A_LOOP), None)
    if looped:
        times = f"{looped.tool} {shown(looped.args)} was sent {counts[looped.tool, dumps(looped.args)]} times"
        yield Finding("unfinished", looped.place, f"{times}, and {text}", tool=looped.tool)
    else:
        yield Finding("unfinished", index.last_act, text)


def _unexplained(index: TrialIndex) -> Finding:
    for found in index.trial.judgement.discrepancies:
        if found.path is not None and (place := index.place_of(found.step)):
            text = f"{effect_of(found)}. No argument explains it: the calls' order or the system may"
            return Finding("wrong_value", place, text, tool=found.tool, thin=True)
    first = next((each for each in index.trial.judgement.discrepancies if each.path is not None), None)
    text = effect_of(first) if first else "the log says that it failed, and holds nothing that shows why"
    return Finding("unexplained", index.last_act, text, thin=True)


def _in_a_pass(index: TrialIndex, cause: Finding, passing: TrialRecord) -> str:
    """What a repeat that passed did with the tool at fault."""
    own = index.calls[cause.place.step - 1].arg_values if cause.place.step else set()
    calls = [call for call in TrialIndex(passing).calls if call.wrote and call.tool == cause.tool]
    made = [call.args for call in index.calls if call.wrote and call.tool == cause.tool]
    other = max((c for c in calls if c.args not in made), key=lambda c: len(c.arg_values & own), default=None)
    if other:
        return f"repeat {passing.summary.repeat} passed, with {other.tool} {shown(other.args)}"
    if len(calls) < len(made):
        return f"repeat {passing.summary.repeat} passed without this call"
    return f"repeat {passing.summary.repeat} passed"


ANALYSES: tuple[Analysis, ...] = (
    wrong_writes,
    missing_writes,
    contradicted,
    unsaid,
    _from_judging,
    _unfinished,
)
