"""What reviewers said about a trial, and whether that amounts to a dispute. Both lists are append-only."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, TypeAlias, get_args

from recorder.records.runs import Ruled, fingerprint, new_id, now
from recorder.records.verdicts import Judgement, Verdict

LabelName: TypeAlias = Literal["escalate", "agent_error", "check_wrong", "environment_fault", "acceptable"]
Severity: TypeAlias = Literal["low", "medium", "high"]

LABELS: tuple[LabelName, ...] = get_args(LabelName)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
EXCUSING: tuple[LabelName, ...] = ("check_wrong", "acceptable")


@dataclass(frozen=True, slots=True)
class Label:
    trial: str
    label: LabelName | None
    """None takes back this reviewer's label on the same thing."""
    reviewer: str
    discrepancy: str | None = None
    step: int | None = None
    severity: Severity | None = None
    note: str | None = None
    at: str = field(default_factory=now)
    id: str = field(default_factory=new_id)

    @property
    def subject(self) -> tuple[str, str | None, int | None]:
        """The thing that is labelled: a discrepancy, else a step, else the trial."""
        return self.trial, self.discrepancy, None if self.discrepancy else self.step

    def to_json(self) -> dict[str, object]:
        return asdict(self)


@dataclass(frozen=True, slots=True)
class Ruling:
    trial: str
    verdict: Ruled
    reviewer: str
    note: str
    fingerprint: str
    """Of the discrepancies that were ruled on."""
    at: str = field(default_factory=now)
    id: str = field(default_factory=new_id)


def current_labels(history: Iterable[Label]) -> list[Label]:
    """Each reviewer's last word on each thing, oldest first."""
    ordered = sorted(history, key=lambda label: (label.at, label.id))
    last = {(label.subject, label.reviewer): label for label in ordered}
    return [label for label in ordered if label.label and last[label.subject, label.reviewer] is label]


def last_ruling(rulings: Iterable[Ruling]) -> Ruling | None:
    return max(rulings, key=lambda ruling: (ruling.at, ruling.id), default=None)


def dispute_reasons(
    judgement: Judgement, source_verdict: Verdict | None, history: Sequence[Label], rulings: Sequence[Ruling]
) -> list[str]:
    """Why a trial is disputed, in a person's words. Empty if it is not."""
    ruling = last_ruling(rulings)
    standing = {None, *(found.id for found in judgement.discrepancies)}
    labels = [label for label in current_labels(history) if label.discrepancy in standing]
    verdict = ruling.verdict if ruling else judgement.verdict
    reasons = []
    if ruling and ruling.fingerprint != fingerprint(judgement):
        reasons.append("a regrade changed the discrepancies after the ruling")
    if not ruling and source_verdict != verdict and {source_verdict, verdict} <= {"pass", "fail"}:
        reasons.append(f"the log says {source_verdict} and the checks say {verdict}")
    for index, label in enumerate(labels):
        if ruling and label.at <= ruling.at:
            continue
        reasons += [
            f"{other.reviewer} says {other.label} and {label.reviewer} says {label.label}"
            for other in labels[:index]
            if other.subject == label.subject and other.label != label.label
        ]
        if verdict == "fail" and label.label in EXCUSING:
            reasons.append(f"{label.reviewer} labelled a failure {label.label}")
        elif ruling and verdict == "pass" and label.label == "agent_error":
            reasons.append(f"{label.reviewer} labelled it agent_error after it was ruled a pass")
    return list(dict.fromkeys(reasons))
