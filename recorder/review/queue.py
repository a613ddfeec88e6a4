"""Failures grouped by cause, worst first, or by why they happened."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from recorder.diagnosis.evidence import KIND_IN_WORDS
from recorder.judging.causes import Cause
from recorder.records.runs import RunRecord
from recorder.records.verdicts import HANDED_OFF, RANKS
from recorder.review.escalations import began_after_fix, cause_in_words
from recorder.review.why import whys_as_causes
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.escalations import StoredEscalation, stored_escalations, with_cause
from recorder.store.totals import FailedTrial, failed_trials

Standing: TypeAlias = Literal["new", "known", "regressed"]
"""A problem is `known` once it has an escalation, and `regressed` if that was fixed before the run began."""


@dataclass(slots=True)
class Group:
    cause: Cause
    trials: list[str] = field(default_factory=list)
    """A trial with several causes is in several groups."""
    reviewed: set[str] = field(default_factory=set)
    """Those that have a label or a ruling."""
    known: dict[str, str] = field(default_factory=dict)
    """For each hand-off, its call and what is known of the outcome."""
    escalation: int | None = None
    standing: Standing = "new"
    by_why: bool = False
    """The cause is then a kind of diagnosis and its tool."""

    @property
    def words(self) -> str:
        if not self.by_why or self.cause.kind not in KIND_IN_WORDS:
            return cause_in_words(self.cause)
        return KIND_IN_WORDS[self.cause.kind] + (f" ({self.cause.tool})" if self.cause.tool else "")

    def add(self, trial: FailedTrial) -> None:
        self.trials.append(trial.id)
        if trial.error and self.cause.kind == HANDED_OFF:
            self.known[trial.id] = trial.error
        if trial.labelled or trial.ruling:
            self.reviewed.add(trial.id)

    def to_json(self) -> dict[str, Json]:
        known = {"known": self.known} if self.known else {}
        about = {name: getattr(self, name) for name in ("trials", "escalation", "standing", "words")}
        return {**self.cause._asdict(), **about, "reviewed": len(self.reviewed), **known}


def queue_of(store: Store, run: RunRecord, among: Collection[str] | None = None) -> list[Group]:
    """Hand-offs come first. `among` holds the ids that a filter leaves."""
    return _by_cause(store, run, _waiting(store, run, among))


def _by_cause(store: Store, run: RunRecord, waiting: Sequence[FailedTrial]) -> list[Group]:
    groups: dict[Cause, Group] = {}
    for trial in waiting:
        for cause in trial.causes:
            (groups.get(cause) or groups.setdefault(cause, Group(cause))).add(trial)
    if stored := stored_escalations(store, run.id):
        excused = {trial.id for trial in waiting if trial.ruling == "pass"}
        for group in groups.values():
            _recognise(group, with_cause(stored, group.cause), run, excused)
    return sorted(groups.values(), key=lambda g: (RANKS[g.cause.kind], -len(g.trials), str(g.cause)))


def queue_by_why(store: Store, run: RunRecord, among: Collection[str] | None = None) -> list[Group]:
    """Largest first. Each trial is in one group, and one with no diagnosis keeps its worst cause."""
    whys = whys_as_causes(store, run)
    groups: dict[Cause, Group] = {}
    waiting = _waiting(store, run, among)
    for trial in waiting:
        cause = whys.get(trial.id, trial.causes[0])
        groups.setdefault(cause, Group(cause, by_why=trial.id in whys)).add(trial)
    by_cause = [group for group in _by_cause(store, run, waiting) if group.escalation]
    for group in groups.values():
        _inherit(group, by_cause)
    return sorted(groups.values(), key=lambda g: (g.cause.kind != HANDED_OFF, -len(g.trials), str(g.cause)))


def standing_counts(groups: Iterable[Group]) -> str:
    """As in "2 new, 5 known, 1 regressed"."""
    counts = Counter(group.standing for group in groups)
    return ", ".join(f"{counts[standing]:,} {standing}" for standing in get_args(Standing))


def new_first(groups: Iterable[Group]) -> list[Group]:
    """Then what has regressed, and last what is known. Within each the order stays."""
    return sorted(groups, key=lambda group: ("new", "regressed", "known").index(group.standing))


def _waiting(store: Store, run: RunRecord, among: Collection[str] | None) -> list[FailedTrial]:
    """A hand-off leaves the queue once it is ruled on."""
    return [
        trial
        for trial in failed_trials(store, run)
        if (among is None or trial.id in among) and not (trial.verdict == "ungraded" and trial.ruling)
    ]


def _recognise(
    group: Group, candidates: Sequence[StoredEscalation], run: RunRecord, excused: set[str]
) -> None:
    for stored in candidates:
        if inside := set(group.trials) - stored.state.taken_out:
            if began_after_fix(stored, run) and inside - excused:
                group.escalation, group.standing = stored.id, "regressed"
                return
            group.escalation, group.standing = group.escalation or stored.id, "known"


def _inherit(group: Group, escalated: Sequence[Group]) -> None:
    """A group by why is known only if all its trials are. It names the escalation that has most of them."""
    own = set(group.trials)
    touching = [each for each in escalated if not own.isdisjoint(each.trials)]
    regressed = [each for each in touching if each.standing == "regressed"]
    if regressed or not own.difference(*(each.trials for each in touching)):
        largest = max(regressed or touching, key=lambda each: len(own.intersection(each.trials)))
        group.escalation, group.standing = largest.escalation, largest.standing
