"""A run's report: the machine's figures, the ruled ones, and how far the review has got."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

from recorder.diagnosis.suspects import SuspectTask, suspect_tasks
from recorder.records.labels import Label, agree, current_labels, pairs_on_one_thing
from recorder.records.runs import RunRecord
from recorder.review.escalations import regressed_in
from recorder.review.metrics import Figures, figures
from recorder.review.statistics import Latency, latency_of
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.recordings import ReplayCounts, replay_counts
from recorder.store.reviews import label_history
from recorder.store.tasks import task_ids, task_tags
from recorder.store.totals import (
    RuleTrials,
    Spending,
    TrialClass,
    classes_of,
    durations,
    ever_passed,
    failed_trials,
    rule_use,
    scored_trials,
    spending_by_task,
)
from recorder.store.trials import list_trials


@dataclass(frozen=True, slots=True)
class Review:
    to_review: int
    """The number of failed and ungraded trials."""
    reviewed: int
    """The number of trials to review that have a label or a ruling."""
    disputed: int
    rulings: int
    reviewers: int
    compared: int
    """Pairs of labels by two reviewers on the same thing."""
    agreement: float | None
    """The share of those pairs that agree."""
    kappa: float | None
    """The agreement beyond chance (Fleiss), where 0 is chance and 1 is full agreement."""


class RuleUse(NamedTuple):
    """The number of trials in which one rule applied, and the number in which it was broken."""

    applied: int | None
    """None for trials that an earlier release judged, until they are regraded."""
    broken: int


@dataclass(frozen=True, slots=True)
class Report:
    run: RunRecord
    machine: Figures
    ruled: Figures
    review: Review
    spending: Spending
    seconds: Latency
    suspect_tasks: Sequence[SuspectTask]
    broken_rules: dict[str, int]
    """How many trials broke each rule, most first."""
    rules: dict[str, RuleUse]
    """By the id of each rule about calls."""
    always: dict[str, RuleUse]
    """By each pattern of `always`."""
    regressed: Sequence[int]
    """The escalations that were fixed before the run began, and that it shows again."""
    replay: ReplayCounts | None = None
    by_tag: dict[str, "Report"] | None = None

    def to_json(self) -> dict[str, Json]:
        run = self.run
        tags = {} if self.by_tag is None else {"by_tag": {t: r.to_json() for t, r in self.by_tag.items()}}
        return {
            "run": run.name,
            "model": run.model,
            "suite": run.suite,
            "status": run.status,
            "grading": run.grading,
            "parent": run.parent,
            "replay_of": run.replay_of,
            "requests": self.replay and {"replayed": self.replay.replayed, "sent": self.replay.sent},
            "diverged": self.replay and self.replay.diverged,
            **self.machine.to_json(),
            "ruled": self.ruled.to_json(),
            "review": asdict(self.review),
            **self.spending._asdict(),
            "seconds": self.seconds._asdict(),
            "suspect_tasks": [each._asdict() for each in self.suspect_tasks],
            "broken_rules": self.broken_rules,
            "rules": {name: use._asdict() for name, use in self.rules.items()},
            "always": {name: use._asdict() for name, use in self.always.items()},
            "regressed": list(self.regressed),
            **tags,
        }


class RunTotals:
    """Reads a run once, and then reports on all its tasks or on some."""

    def __init__(self, store: Store, run: RunRecord, classes: Counter[TrialClass] | None = None) -> None:
        """`classes` replaces the stored ones, for an earlier grading."""
        self._store, self._run = store, run
        self._classes = classes_of(store, run) if classes is None else classes
        self._spending = spending_by_task(store, run)
        self._replayed = replay_counts(store, run) if run.replay_of else None
        self._durations = durations(store, run)
        self._labels = current_labels(label_history(store, run))
        latest = classes is None  # what follows is kept for the latest grading only
        self._rule_breakers = failed_trials(store, run, "rule") if latest else []
        self._rule_use = rule_use(store, run) if latest else []
        self._regressed = regressed_in(store, run) if latest else {}
        self._suspects = suspects_of(store, run) if latest and not run.watching else []

    def report(self, tasks: Collection[str] | None = None) -> Report:
        def chosen(task: str) -> bool:
            return tasks is None or task in tasks

        run = self._run if tasks is None else replace(self._run, tasks=len(tasks))
        classes = Counter({alike: count for alike, count in self._classes.items() if chosen(alike.task)})
        machine = figures(run, classes)
        failed = [trial for trial in self._rule_breakers if chosen(trial.task)]
        labels = [each for each in self._labels if tasks is None or self._task_of[each.trial] in tasks]
        rules = Counter(
            rule for trial in failed for rule in {c.pattern or "" for c in trial.causes if c.kind == "rule"}
        )
        uses = _rule_uses([use for use in self._rule_use if chosen(use.task)], rules)
        return Report(
            run,
            machine,
            figures(run, classes, ruled=True) if any(alike.ruling for alike in classes) else machine,
            _review(classes, labels),
            Spending.total([spent for task, spent in self._spending.items() if chosen(task)]),
            latency_of(seconds for task, seconds in self._durations if chosen(task)),
            [each for each in self._suspects if chosen(each.task)],
            dict(sorted(rules.items(), key=lambda pair: (-pair[1], pair[0]))),
            uses["rules"],
            uses["always"],
            [
                n
                for n, ids in self._regressed.items()
                if tasks is None or any(self._task_of[t] in tasks for t in ids)
            ],
            replay=None
            if self._replayed is None
            else ReplayCounts.total(counts for task, counts in self._replayed.items() if chosen(task)),
        )

    @cached_property
    def _task_of(self) -> dict[str, str]:
        return {trial.id: trial.task for trial in list_trials(self._store, self._run, all_attempts=True)}


def suspects_of(store: Store, run: RunRecord) -> list[SuspectTask]:
    trials = scored_trials(store, run)
    never = {trial.task for trial in trials} - {trial.task for trial in trials if trial.passed}
    found = suspect_tasks(trials, ever_passed(store, run, never) if never else ())
    places = {task: place for place, task in enumerate(task_ids(store, run))} if found else {}
    # That nothing ever passed is the weakest sign: the task may only be hard.
    return sorted(found, key=lambda each: (each.kind == "never_passed", places.get(each.task, 0)))


def report_of(store: Store, run: RunRecord, *, by_tag: bool = False) -> Report:
    totals = RunTotals(store, run)
    if not by_tag:
        return totals.report()
    tagged = sorted(task_tags(store, run).items())
    return replace(totals.report(), by_tag={tag: totals.report(set(tasks)) for tag, tasks in tagged})


def figures_of(store: Store, run: RunRecord) -> Figures:
    """The machine's figures alone, which is quicker for a list of runs."""
    return figures(run, classes_of(store, run))


def _rule_uses(judged: Sequence[RuleTrials], broken: Counter[str]) -> dict[str, dict[str, RuleUse]]:
    """The use of each rule, under the suite's key for it."""
    uses: dict[str, dict[str, RuleUse]] = {"rules": {}, "always": {}}
    for _, key, name, applied in judged:
        earlier = uses[key].get(name)
        uses[key][name] = RuleUse(applied + ((earlier and earlier.applied) or 0), broken[name])
    for name in sorted(broken.keys() - {use.name for use in judged}):
        uses["always" if name.startswith("/") else "rules"][name] = RuleUse(None, broken[name])
    return uses


def _review(kinds: Counter[TrialClass], labels: Sequence[Label]) -> Review:
    newest = [(kind, count) for kind, count in kinds.items() if kind.newest]
    wanting = [(kind, count) for kind, count in newest if kind.verdict in ("fail", "ungraded")]
    pairs = [(one.label, other.label) for one, other in pairs_on_one_thing(labels)]
    agreement = sum(agree(*pair) for pair in pairs) / len(pairs) if pairs else None
    shares = Counter(name for pair in pairs for name in pair)
    by_chance = sum(
        shares[one] * shares[other] for one, other in product(shares, shares) if agree(one, other)
    )
    chance = by_chance / shares.total() ** 2 if pairs else 0
    return Review(
        to_review=sum(count for _, count in wanting),
        reviewed=sum(count for kind, count in wanting if kind.labelled or kind.ruling),
        disputed=sum(count for kind, count in newest if kind.disputed),
        rulings=sum(count for kind, count in newest if kind.ruling),
        reviewers=len({label.reviewer for label in labels}),
        compared=len(pairs),
        agreement=agreement,
        kappa=(agreement - chance) / (1 - chance) if agreement is not None and chance < 1 else None,
    )
