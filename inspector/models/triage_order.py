"""The order in which to decide groups of failures, so that few decisions cover them all."""

import heapq
from collections.abc import Sequence

from recorder.records.verdicts import RANKS
from recorder.review.queue import Group


def triage_order(groups: Sequence[Group]) -> list[Group]:
    """Groups that between them hold every trial. The worst kind is first, and within a kind the group with
    the most trials that no earlier one holds. Groups overlap, so many are not needed."""
    covered: set[str] = set()
    waiting = [(RANKS[group.cause.kind], -len(group.trials), place) for place, group in enumerate(groups)]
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
