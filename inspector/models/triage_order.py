"""The order in which to decide groups of failures, so that few decisions cover them all."""

import heapq
from collections.abc import Mapping, Sequence

from recorder.judging.causes import Cause
from recorder.records.verdicts import RANKS
from recorder.review.queue import Group, Standing


def triage_order(groups: Sequence[Group]) -> list[Group]:
    """Groups that between them hold every trial. The worst kind is first, and within a kind the group with
    the most trials that no earlier one holds. Groups overlap, so many are not needed."""
    covered: set[str] = set()
    waiting = [
        (len(RANKS) if group.by_why else RANKS[group.cause.kind], -len(group.trials), place)
        for place, group in enumerate(groups)
    ]
    heapq.heapify(waiting)
    ordered = []
    while waiting:
        rank, hoped, place = heapq.heappop(waiting)
        fresh = set(groups[place].trials) - covered
        if len(fresh) == -hoped:  # counts only fall, so one that still holds is the largest
            ordered.append(groups[place])
            covered |= fresh
        elif fresh:
            heapq.heappush(waiting, (rank, -len(fresh), place))
    return ordered


def undecided(ordered: Sequence[Group]) -> list[Group]:
    """Those that will still have an unreviewed trial when their turn comes."""
    covered = {trial for group in ordered for trial in group.reviewed}
    left = []
    for group in ordered:
        if not covered.issuperset(group.trials):
            left.append(group)
            covered.update(group.trials)
    return left


class TriagePlan:
    """New problems come first, then those that have regressed. A known one has had its decision."""

    def __init__(self, groups: Sequence[Group], first_standing: Mapping[Cause, Standing]) -> None:
        def that_were(standing: Standing) -> list[Group]:
            return [group for group in groups if first_standing[group.cause] == standing]

        new, regressed = triage_order(that_were("new")), that_were("regressed")
        self.needed = {group.cause for group in new + regressed}
        self.groups = [*new, *regressed, *(group for group in groups if group.cause not in self.needed)]
        waiting = undecided(new) + [group for group in regressed if len(group.reviewed) < len(group.trials)]
        self.undecided = {group.cause for group in waiting if group.standing != "known"}
        self.reviewed = len({trial for group in groups for trial in group.reviewed})
        self.failures = len({trial for group in groups for trial in group.trials})
