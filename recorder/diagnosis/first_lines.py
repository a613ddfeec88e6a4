"""Chooses the three places that a reviewer reads first: the cause, and where else it was likely decided."""

from collections.abc import Iterator, Sequence
from itertools import chain

from recorder.diagnosis.evidence import Finding, Remark, Support, Weight
from recorder.diagnosis.language.turning_points import surroundings, turning_points
from recorder.diagnosis.trial_index import TrialIndex

FIRST_LINES = 3


def first_lines(index: TrialIndex, cause: Finding, others: Sequence[Finding]) -> list[tuple[Finding, Remark]]:
    """Each line comes with the finding that it belongs to. Only a very short trial has fewer."""
    chosen: dict[int, tuple[Finding, Remark]] = {}
    for found, remark in _candidates(index, cause, others):
        chosen.setdefault(index.turn_of(remark.place), (found, remark))
        if len(chosen) == FIRST_LINES:
            break
    return list(chosen.values())


def _candidates(
    index: TrialIndex, cause: Finding, others: Sequence[Finding]
) -> Iterator[tuple[Finding, Remark]]:
    """The likeliest places come first."""
    story = [each for each in cause.story if each.weight is not Weight.ASIDE]
    story = [each for each in story if index.turn_of(each.place) != index.turn_of(cause.lead.place)]
    yield from ((cause, each) for each in (cause.lead, *story[:1]))
    # A reading cannot displace a fact as the cause, but one of an earlier mistake must be read with it.
    for found in others:
        if found.support in (Support.CLAIM, Support.WORDS) and found.lead.place < cause.began:
            yield found, found.lead
    yield from ((cause, each) for each in story[1:2] if each.weight is Weight.TELLING)
    for found in others:
        if found.support < Support.DISCREPANCY and not _is_the_same_mistake(found, cause):
            yield found, found.lead
    yield from ((cause, each) for each in story)
    yield from (
        (found, found.lead) for found in others if found.support < Support.DISCREPANCY or found.lead.quote
    )
    points = turning_points(index, cause)
    before = [each for each in points if each.place < cause.lead.place]
    facts = [each for each in cause.details if not each.thin]
    yield from ((cause, each) for each in (*before[:1], *cause.story, *before, *facts, *points))
    yield from ((found, found.lead) for found in others)
    yield from ((cause, each) for each in chain(surroundings(index, cause.lead.place), cause.details))


def _is_the_same_mistake(found: Finding, cause: Finding) -> bool:
    is_same_value = cause.lead.value is not None and found.lead.value == cause.lead.value
    return found.kind == cause.kind and (found.tool == cause.tool or is_same_value)
