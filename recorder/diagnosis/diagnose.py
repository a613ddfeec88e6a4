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
    Remark,
    Support,
)
from recorder.diagnosis.language.omissions import read_omission
from recorder.diagnosis.language.replies import contradicted, unsaid
from recorder.diagnosis.language.story import told
from recorder.diagnosis.trial_index import TrialIndex
from recorder.records.runs import TrialRecord

_MOST_FINDINGS = 6
_STORY_LINES = 2
"""With the cause, these make the three lines that a reviewer reads first."""


def diagnose(
    trial: TrialRecord, passing: TrialRecord | None = None, more: Sequence[Evidence] = ()
) -> Diagnosis:
    """`passing` is a repeat of the same task that passed. `more` was found by trying calls."""
    if trial.summary.verdict != "fail":
        return Diagnosis()
    index, repeat = TrialIndex(trial), TrialIndex(passing) if passing else None
    deviations = Deviations(index, solution_for(index, repeat))
    findings = [*_findings(deviations), *_tried(index, more)] or [unexplained(index)]
    cause, *others = sorted(findings, key=_order_of_blame)[:_MOST_FINDINGS]
    if repeat and cause.tool:
        cause.details.append(Remark(cause.lead.place, _in_a_pass(index, cause, repeat)))
    mistakes = _explained([cause, *others])
    first = _read_first(cause, others)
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


def _read_first(cause: Finding, others: Sequence[Finding]) -> list[Evidence]:
    """The cause and its story. Other mistakes fill the lines that a short story leaves."""
    lines = [cause.line(each) for each in (cause.lead, *_story_of(cause)[:_STORY_LINES])]
    leads = {found.lead.place: found for found in reversed(others)}
    taken = {each.place for each in (cause.lead, *_story_of(cause)[:_STORY_LINES])}
    elsewhere = [
        found for found in others if found is leads[found.lead.place] and found.lead.place not in taken
    ]
    # A reading cannot displace a fact as the cause, but one of an earlier mistake must be read with it.
    for found in elsewhere:
        if found.support in (Support.CLAIM, Support.WORDS) and found.lead.place < cause.began:
            return [*lines[:_STORY_LINES], found.line(found.lead)]
    return [*lines, *(found.line(found.lead) for found in elsewhere)][: 1 + _STORY_LINES]


def _story_of(found: Finding) -> list[Remark]:
    """The lines of a story, one for each place."""
    lines = {found.lead.place: found.lead}
    for each in found.story:
        lines.setdefault(each.place, each)
    return list(lines.values())[1:]


def _explained(findings: Sequence[Finding]) -> list[ExplainedMistake]:
    """Each finding's lines, of which none is given twice. Only the cause's story is told in full."""
    mistakes, said = [], set[tuple[int, str]]()
    for found in findings:
        story, lines = _story_of(found), []
        in_order = sorted([found.lead, *story[:_STORY_LINES]], key=lambda each: each.place)
        rest = story[_STORY_LINES:] if found is findings[0] else []
        for each in [*in_order, *rest, *found.details]:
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
