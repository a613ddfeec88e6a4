"""A run's report: the machine's figures, the ruled ones, and how far the review has got."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations

from recorder.records.labels import Label, current_labels
from recorder.records.runs import RunRecord
from recorder.review.metrics import Figures, figures
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.reviews import label_history
from recorder.store.totals import Spending, TrialClass, totals_of


@dataclass(frozen=True, slots=True)
class Review:
    to_review: int
    """Failed and ungraded trials."""
    reviewed: int
    """Those of them with a label or a ruling."""
    disputed: int
    rulings: int
    reviewers: int
    compared: int
    """Pairs of labels by two reviewers on the same thing."""
    agreement: float | None
    """The share of those pairs that agree."""
    kappa: float | None
    """The same beyond chance (Fleiss), where 0 is chance and 1 is full agreement."""


@dataclass(frozen=True, slots=True)
class Report:
    run: RunRecord
    machine: Figures
    ruled: Figures
    review: Review
    spending: Spending

    def to_json(self) -> dict[str, Json]:
        run = self.run
        return {
            "run": run.name,
            "model": run.model,
            "suite": run.suite,
            "status": run.status,
            "grading": run.grading,
            "parent": run.parent,
            **self.machine.to_json(),
            "ruled": self.ruled.to_json(),
            "review": asdict(self.review),
            **asdict(self.spending),
        }


def report_of(store: Store, run: RunRecord) -> Report:
    kinds, spending = totals_of(store, run)
    machine = figures(run, kinds)
    ruled = figures(run, kinds, ruled=True) if any(kind.ruling for kind in kinds) else machine
    return Report(run, machine, ruled, _review(kinds, current_labels(label_history(store, run))), spending)


def _review(kinds: Counter[TrialClass], labels: Sequence[Label]) -> Review:
    newest = [(kind, count) for kind, count in kinds.items() if kind.newest]
    wanting = [(kind, count) for kind, count in newest if kind.verdict in ("fail", "ungraded")]
    opinions = defaultdict(list)
    for label in labels:
        opinions[label.subject].append(label.label)
    pairs = [pair for given in opinions.values() for pair in combinations(given, 2)]
    agreement = sum(one == other for one, other in pairs) / len(pairs) if pairs else None
    shares = Counter(name for pair in pairs for name in pair)
    chance = sum((count / shares.total()) ** 2 for count in shares.values())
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
