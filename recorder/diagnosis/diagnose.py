"""Runs every analysis on a failed trial, picks the cause, and puts first the places to read first."""

from collections.abc import Iterator, Sequence
from itertools import islice

from recorder.diagnosis.calls.deviations import Deviations
from recorder.diagnosis.calls.judged import judged_findings, unexplained
from recorder.diagnosis.calls.missing_writes import missing_writes
from recorder.diagnosis.calls.required import solution_for
from recorder.diagnosis.calls.wrong_writes import FaultyCall, in_full, wrong_writes
from recorder.diagnosis.evidence import (
    KIND_IN_WORDS,
    Diagnosis,
    Evidence,
    ExplainedMistake,
    Finding,
    Moment,
    Remark,
    Support,
    Weight,
)
from recorder.diagnosis.first_lines import FIRST_LINES, first_lines
from recorder.diagnosis.language.omissions import read_omission
from recorder.diagnosis.language.replies import contradicted, unsaid
from recorder.diagnosis.language.story import told
from recorder.diagnosis.trial_index import TrialIndex
from recorder.records.runs import TrialRecord

_MOST_FINDINGS = 6


def diagnose(
    trial: TrialRecord, passing: TrialRecord | None = None, more: Sequence[Evidence] = ()
) -> Diagnosis:
    """`passing` is a repeat of the same task that passed. `more` was found by trying calls."""
    if trial.summary.verdict != "fail":
        return Diagnosis()
    index, repeat = TrialIndex(trial), TrialIndex(passing) if passing else None
    deviations = Deviations(index, solution_for(index, repeat))
    findings = [*_findings(deviations), *_tried(index, more)] or [unexplained(index)]
    cause, *others = _merged(sorted(findings, key=_order_of_blame))[:_MOST_FINDINGS]
    if repeat and cause.tool:
        cause.details.append(Remark(cause.lead.place, _in_a_pass(index, cause, repeat)))
    chosen = first_lines(index, cause, others)
    mistakes = _explained([cause, *others], [remark for found, remark in chosen if found is cause])
    first = [found.line(remark) for found, remark in chosen]
    rest = (line for mistake in mistakes for line in mistake.lines if line not in first)
    return Diagnosis(first[0], [*first, *rest], mistakes)


def _findings(deviations: Deviations) -> Iterator[Finding]:
    index = deviations.index
    for faulty in islice(wrong_writes(deviations), _MOST_FINDINGS):
        yield told(deviations, faulty)
    for omission in missing_writes(deviations):
        yield from read_omission(deviations, omission)
    for found in judged_findings(deviations):
        step = found.lead.place.step if found.kind == "broke_rule" and found.tool else None
        yield told(deviations, FaultyCall(found, index.calls[step - 1])) if step else found
    yield from contradicted(deviations)
    yield from unsaid(deviations)


def _tried(index: TrialIndex, more: Sequence[Evidence]) -> Iterator[Finding]:
    for each in more:
        if place := index.place_of(each.step, each.message):
            lead = Remark(place, each.text, each.thin, value=each.value)
            yield Finding(
                each.kind, lead, each.tool, each.party, Support.CONSEQUENCE if each.thin else Support.CALL
            )


def _order_of_blame(found: Finding) -> tuple[Support, int, int]:
    """The cause is the earliest of the best supported findings."""
    kinds = list(KIND_IN_WORDS)
    return (
        found.support,
        found.lead.place.position,
        kinds.index(found.kind) if found.kind in kinds else len(kinds),
    )


def _merged(findings: Sequence[Finding]) -> list[Finding]:
    """One refusal or claim may account for several changes that one call would have made."""
    kept: list[Finding] = []
    for found in findings:
        alike = (
            each
            for each in kept
            if (each.kind, each.lead.place, each.lead.quote)
            == (found.kind, found.lead.place, found.lead.quote)
        )
        if found.lead.quote and (first := next((e for e in alike if found.tool in (None, e.tool)), None)):
            first.details += found.details
        else:
            kept.append(found)
    return kept


def _story_of(found: Finding, shown: Sequence[Remark]) -> list[Remark]:
    """The lines of a story that bear on the mistake, one for each place that is not shown already."""
    lines: dict[Moment, Remark] = {}
    for each in found.story:
        if each.weight is not Weight.ASIDE and all(each.place != other.place for other in shown):
            lines.setdefault(each.place, each)
    return list(lines.values())


def _explained(findings: Sequence[Finding], read_first: Sequence[Remark]) -> list[ExplainedMistake]:
    """Each finding's lines, of which none is given twice. Its asides come last."""
    mistakes, said = [], set[tuple[int, str]]()
    for found in findings:
        shown = read_first if found is findings[0] else [found.lead]
        story, lines = _story_of(found, shown), []
        told_with = story if found is findings[0] else story[: FIRST_LINES - 1]
        narrated = [each for each in (*shown, *told_with) if each not in found.details]
        in_order = sorted(narrated, key=lambda each: each.place)
        for each in sorted([*in_order, *found.details], key=lambda each: each.weight is Weight.ASIDE):
            if (key := (each.place.position, each.text)) not in said:
                said.add(key)
                lines.append(found.line(each))
        if (lead := found.line(found.lead)) in lines:
            mistakes.append(ExplainedMistake(lead, lines))
    return mistakes


def _in_a_pass(index: TrialIndex, cause: Finding, passing: TrialIndex) -> str:
    """What a repeat that passed did with the tool at fault."""
    own = index.calls[cause.lead.place.step - 1].arg_values if cause.lead.place.step else set()
    calls, made = ([c for c in each.calls if c.wrote and c.tool == cause.tool] for each in (passing, index))
    identities = {call.identity for call in made}
    others = [call for call in calls if call.identity not in identities]
    passed = f"repeat {passing.trial.summary.repeat} passed"
    if others:
        return f"{passed}, with {in_full(max(others, key=lambda call: len(call.arg_values & own)))}"
    return f"{passed}, with fewer writes by {cause.tool}" if len(calls) < len(made) else passed
