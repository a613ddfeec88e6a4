"""A run's groups of failures and its filter, as one reviewer may see them."""

from dataclasses import dataclass, field, replace

from inspector.models.review_session import ReviewSession
from recorder.judging.symptoms import Signature
from recorder.records.runs import RunRecord
from recorder.review.queue import Group, Standing, queue_by_why, queue_of
from recorder.review.selection import select_trials
from recorder.store.filtering import TrialFilter
from recorder.store.reviews import labelled_by

NOT_MINE = "unreviewed:me"
_ORDER: tuple[Standing, ...] = ("new", "regressed", "known")
_ABOUT_REVIEWS = ("label", "escalation", "is:disputed", "is:ruled")


@dataclass(frozen=True)
class RunQueue:
    query: str = ""
    matching: set[str] | None = None
    """The trials that the filter leaves, or None for all."""
    groups: list[Group] = field(default_factory=list)
    """By path. What is new comes first."""
    by_why: list[Group] | None = None
    """None until they are asked for, since each failure must be read."""
    mine: set[str] | None = None
    """The trials that this reviewer has labelled, where only those count as reviewed."""
    first_standing: dict[Signature, Standing] = field(default_factory=dict)
    """How each group stood when it was first seen. It orders them, so no row moves as it is escalated."""

    def read(self, review: ReviewSession, run: RunRecord, query: str, by_why: bool) -> "RunQueue":
        """The queue as it is now. It waits on the store."""
        wanted = TrialFilter.parse(query)
        own_only = review.blind or "me" in wanted.values("unreviewed")
        mine = labelled_by(review.store, run, review.who.known) if own_only else None
        matching = _matching(review, run, wanted, mine or set())
        if matching is not None and query == self.query:  # or the next key would meet another trial
            matching |= review.touched & (self.matching or set())
        standings = dict(self.first_standing)

        def seen(groups: list[Group]) -> list[Group]:
            if mine is not None:
                groups = [_for_one_reviewer(group, mine, review.blind) for group in groups]
            for group in groups:
                standings.setdefault(group.cause, group.standing)
            return sorted(groups, key=lambda group: _ORDER.index(standings[group.cause]))

        groups = seen(queue_of(review.store, run, matching))
        whys = seen(queue_by_why(review.store, run, matching)) if by_why else None
        return RunQueue(query, matching, groups, whys, mine, standings)


def _matching(review: ReviewSession, run: RunRecord, wanted: TrialFilter, mine: set[str]) -> set[str] | None:
    def ids(parts: list[tuple[str, str]]) -> set[str]:
        name = review.reviewer if ("unreviewed", "me") in parts else None
        return {trial.id for trial in select_trials(review.store, run, TrialFilter(tuple(parts)), name)}

    if not wanted.parts:
        return None
    parts = list(wanted.parts)
    telling = [part for part in parts if part[0] in _ABOUT_REVIEWS or ":".join(part) in _ABOUT_REVIEWS]
    if not review.blind or not telling:
        return ids(parts)
    # To a blind reviewer, a trial that they have not labelled has no label, dispute, ruling or escalation.
    unlabelled = ("label", "none") in telling and all(key == "label" for key, _ in telling)
    rest = ids([part for part in parts if part not in telling]) - mine if unlabelled else set()
    return (ids(parts) & mine) | rest


def _for_one_reviewer(group: Group, mine: set[str], blind: bool) -> Group:
    own = replace(group, reviewed=mine.intersection(group.trials))
    return replace(own, escalation=None, standing="new") if blind and not own.reviewed else own
