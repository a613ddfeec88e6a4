"""A run's failures in groups: each in the group of its cause, or in one for each of its symptoms."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from recorder.judging.symptoms import Signature
from recorder.records.labels import Party
from recorder.records.runs import RunRecord
from recorder.records.verdicts import HANDED_OFF, RANKS
from recorder.review.causes import causes_in
from recorder.review.escalations import began_after_fix, cause_in_words, members_in
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.escalations import stored_escalations, with_cause
from recorder.store.totals import FailedTrial, failed_trials
from recorder.text import natural_key

Standing: TypeAlias = Literal["new", "known", "regressed"]
"""A problem is `known` once it has an escalation, and `regressed` if that was fixed before the run began."""


@dataclass(slots=True)
class Group:
    cause: Signature
    by_why: bool = False
    """Whether `cause` is the kind and tool of a diagnosis, and not those of a discrepancy."""
    trials: list[str] = field(default_factory=list)
    reviewed: set[str] = field(default_factory=set)
    """The trials that have a label or a ruling."""
    known: dict[str, str] = field(default_factory=dict)
    """For each hand-off, its call and what is known of the outcome."""
    parties: Counter[Party] = field(default_factory=Counter)
    escalation: int | None = None
    standing: Standing = "new"

    @property
    def party(self) -> Party | None:
        """The party that most of its causes name. A group by path has none."""
        return self.parties.most_common(1)[0][0] if self.parties else None

    @property
    def words(self) -> str:
        """What its failures share, without the tool."""
        return cause_in_words(self.cause._replace(tool=None), self.by_why)

    @property
    def title(self) -> str:
        return cause_in_words(self.cause, self.by_why)

    def add(self, trial: FailedTrial) -> None:
        self.trials.append(trial.id)
        if trial.error and self.cause.kind == HANDED_OFF:
            self.known[trial.id] = trial.error
        if trial.labelled or trial.ruling:
            self.reviewed.add(trial.id)

    def to_json(self) -> dict[str, Json]:
        known = {"known": self.known} if self.known else {}
        about = {name: getattr(self, name) for name in ("trials", "escalation", "standing", "party")}
        return {**self.cause._asdict(), **about, "words": self.title, "reviewed": len(self.reviewed), **known}


def queue_of(store: Store, run: RunRecord, among: Collection[str] | None = None) -> list[Group]:
    """A group for each symptom, hand-offs and the worst first. `among` has the ids that a filter leaves."""
    groups: dict[Signature, Group] = {}
    for trial in _waiting(store, run, among):
        for symptom in trial.causes:
            (groups.get(symptom) or groups.setdefault(symptom, Group(symptom))).add(trial)
    _find_escalations(store, run, groups.values())
    return sorted(groups.values(), key=lambda g: (RANKS[g.cause.kind], -len(g.trials), natural_key(g.title)))


def queue_by_why(store: Store, run: RunRecord, among: Collection[str] | None = None) -> list[Group]:
    """Each trial in one group, largest first. One with no cause, such as a hand-off, goes by symptom."""
    waiting = _waiting(store, run, among)
    causes = causes_in(store, run)
    groups: dict[tuple[Signature, bool], Group] = {}
    for trial in waiting:
        blame = causes.get(trial.id)
        key = (blame.cause, True) if blame else (trial.causes[0], False)
        group = groups.get(key) or groups.setdefault(key, Group(*key))
        group.add(trial)
        if blame:
            group.parties[blame.party] += 1
    _find_escalations(store, run, groups.values())
    return sorted(groups.values(), key=lambda g: (g.by_why, -len(g.trials), g.words, g.title))


def standing_counts(groups: Iterable[Group]) -> str:
    """How many groups have each standing, as in "2 new, 5 known, 1 regressed"."""
    counts = Counter(group.standing for group in groups)
    return ", ".join(f"{counts[standing]:,} {standing}" for standing in get_args(Standing))


def new_first(groups: Iterable[Group]) -> list[Group]:
    """New groups, then regressed ones, and last the known. Within each the order stays."""
    return sorted(groups, key=lambda group: ("new", "regressed", "known").index(group.standing))


def _waiting(store: Store, run: RunRecord, among: Collection[str] | None) -> list[FailedTrial]:
    """A hand-off leaves the queue once it is ruled on."""
    return [
        trial
        for trial in failed_trials(store, run)
        if (among is None or trial.id in among) and not (trial.verdict == "ungraded" and trial.ruling)
    ]


def _find_escalations(store: Store, run: RunRecord, groups: Iterable[Group]) -> None:
    """Gives each group its escalation and its standing."""
    if not (stored := stored_escalations(store, run.id)):
        return
    members = {number: set(trials) for number, trials in members_in(store, run, stored).items()}
    for group in groups:
        own = with_cause(stored, group.cause, group.by_why)
        own = [each for each in own if not each.state.taken_out.issuperset(group.trials)]
        others = [each for each in stored if each.by_why != group.by_why]
        shared = {each.id: members[each.id].intersection(group.trials) for each in (*own, *others)}
        others = sorted((each for each in others if shared[each.id]), key=lambda each: -len(shared[each.id]))
        # An escalation about one tool must not hide a mistake with another in the same trials.
        related = [each for each in others if len({each.cause.tool, group.cause.tool} - {None}) < 2]
        covered = not set(group.trials).difference(*(shared[each.id] for each in related))
        if back := [each for each in (*own, *others) if shared[each.id] and began_after_fix(each, run)]:
            group.escalation, group.standing = back[0].id, "regressed"
        elif own or covered:
            group.escalation, group.standing = (own or related)[0].id, "known"
