"""What reviewers said about a trial, and whether that amounts to a dispute.

Entries are only ever added. One is undone by a later entry that names it in `undoes`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import combinations
from typing import Literal, Protocol, TypeAlias, TypeVar, get_args

from recorder.errors import BadInput
from recorder.records.runs import Ruled, fingerprint, new_id, now
from recorder.records.verdicts import Judgement, Verdict

LabelName: TypeAlias = Literal[
    "escalate", "agent_error", "check_wrong", "environment_fault", "acceptable", "user_fault"
]
Severity: TypeAlias = Literal["low", "medium", "high"]
Party: TypeAlias = Literal["agent", "user", "task", "environment"]

LABELS: tuple[LabelName, ...] = get_args(LabelName)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
PARTIES: tuple[Party, ...] = get_args(Party)
EXCUSING: tuple[LabelName, ...] = ("check_wrong", "acceptable")
_ACTIONABLE = ("agent_error", "environment_fault", "user_fault")
_LONGEST_DETAIL = 100


class Undoable(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def at(self) -> str: ...
    @property
    def undoes(self) -> str | None: ...


Entry = TypeVar("Entry", bound=Undoable)


@dataclass(frozen=True, slots=True)
class Label:
    trial: str
    label: LabelName | None
    """The label. None takes back this reviewer's label on the same thing."""
    reviewer: str
    discrepancy: str | None = None
    step: int | None = None
    severity: Severity | None = None
    note: str | None = None
    at: str = field(default_factory=now)
    id: str = field(default_factory=new_id)
    detail: str | None = None
    """The team's own word, as in `agent_error/never_looked_up`."""
    undoes: str | None = None
    """The id of an earlier label. The one that it replaced then stands again, with its own date."""

    @property
    def name(self) -> str:
        """The label with its detail, as it is typed."""
        return f"{self.label}/{self.detail}" if self.detail else self.label or ""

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
    """The fingerprint of the discrepancies that were ruled on."""
    at: str = field(default_factory=now)
    id: str = field(default_factory=new_id)
    label: LabelName | None = None
    """The label that stands, where reviewers differed."""
    undoes: str | None = None
    """The id of an earlier ruling. This entry then only takes that one back."""


@dataclass(frozen=True, slots=True)
class Correction:
    """A reviewer's own cause of a failure, which stands in place of ours."""

    trial: str
    kind: str
    party: Party
    reviewer: str
    step: int | None = None
    message: int | None = None
    tool: str | None = None
    note: str | None = None
    at: str = field(default_factory=now)
    id: str = field(default_factory=new_id)
    undoes: str | None = None


ReviewEntry: TypeAlias = Label | Ruling | Correction


def in_force(history: Iterable[Entry]) -> list[Entry]:
    """The entries that were not undone, oldest first. An undoing can itself be undone."""
    undone, standing = set[str](), []
    for entry in sorted(history, key=lambda entry: (entry.at, entry.id), reverse=True):
        if entry.id in undone:
            continue
        if entry.undoes:
            undone.add(entry.undoes)
        else:
            standing.append(entry)
    return standing[::-1]


def undoing(entry: ReviewEntry, reviewer: str, note: str = "") -> ReviewEntry:
    """The entry that takes this one back."""
    blank = (
        Label(entry.trial, None, reviewer, entry.discrepancy, entry.step)
        if isinstance(entry, Label)
        else entry
    )
    return replace(blank, undoes=entry.id, reviewer=reviewer, note=note, id=new_id(), at=now())


def parse_label(text: str) -> tuple[LabelName, str | None]:
    """A label and its detail. The label may be in any letter case, and the detail stays as typed."""
    name, slash, detail = (part.strip() for part in text.partition("/"))
    label = next((known for known in LABELS if known == name.lower()), None)
    if label is None:
        raise BadInput(f"{name[:50]!r} is not a label; use one of {', '.join(LABELS)}")
    if slash and not (0 < len(detail) <= _LONGEST_DETAIL and detail.isprintable()):
        raise BadInput(f"your own word after {label}/ must be 1 to {_LONGEST_DETAIL} printable characters")
    return label, detail or None


def current_labels(history: Iterable[Label]) -> list[Label]:
    """Each reviewer's last word on each thing, oldest first."""
    ordered = in_force(history)
    last = {(label.subject, label.reviewer): label for label in ordered}
    return [label for label in ordered if label.label and last[label.subject, label.reviewer] is label]


def visible_to(reviewer: str, history: Sequence[Label]) -> list[Label]:
    """The labels shown in a blind review: others' appear once this reviewer has labelled the trial."""
    done = {label.trial for label in current_labels(history) if label.reviewer == reviewer}
    return [label for label in history if label.reviewer == reviewer or label.trial in done]


def last_ruling(history: Iterable[Ruling]) -> Ruling | None:
    return next(reversed(in_force(history)), None)


def agree(one: LabelName | None, other: LabelName | None) -> bool:
    """Whether two labels agree. `escalate` says that someone must act, which fits any party's fault."""
    return one == other or any({one, other} == {"escalate", fault} for fault in _ACTIONABLE)


def pairs_on_one_thing(labels: Sequence[Label]) -> Iterator[tuple[Label, Label]]:
    """The pairs of two reviewers' current labels on one thing, each with the earlier first.

    A label on a trial is about each of its discrepancies, except those that its reviewer labelled apart.
    """
    given = {(label.subject, label.reviewer) for label in labels}

    def covers(whole: Label, part: Label) -> bool:
        on_trial = whole.discrepancy is None and whole.step is None
        return on_trial and part.discrepancy is not None and (part.subject, whole.reviewer) not in given

    by_trial = defaultdict(list)
    for label in labels:
        by_trial[label.trial].append(label)
    for own in by_trial.values():
        for one, other in combinations(own, 2):
            same = one.subject == other.subject or covers(one, other) or covers(other, one)
            if same and one.reviewer != other.reviewer:
                yield one, other


def dispute_reasons(
    judgement: Judgement, source_verdict: Verdict | None, history: Sequence[Label], rulings: Sequence[Ruling]
) -> list[str]:
    """Why a trial is disputed, in a person's words. Empty if it is not."""
    ruling = last_ruling(rulings) if rulings else None
    verdict = ruling.verdict if ruling else judgement.verdict
    reasons = []
    if ruling and ruling.fingerprint != fingerprint(judgement):
        reasons.append("a regrade changed the discrepancies after the ruling")
    if not ruling and source_verdict != verdict and {source_verdict, verdict} <= {"pass", "fail"}:
        reasons.append(f"the log says {source_verdict} and the checks say {verdict}")
    if history:
        standing = {None, *(found.id for found in judgement.discrepancies)}
        labels = [label for label in current_labels(history) if label.discrepancy in standing]
        reasons += _conflicts(labels, verdict, ruling)
    return list(dict.fromkeys(reasons))


def _conflicts(labels: Sequence[Label], verdict: Verdict, ruling: Ruling | None) -> Iterator[str]:
    """The labels that conflict. A ruling settles earlier ones, and replaces them if it names a label."""
    since, upheld = (ruling.at, ruling.label) if ruling else ("", None)
    later = [label for label in labels if label.at > since]
    for one, other in pairs_on_one_thing(later if upheld else labels):
        if other.at > since and not agree(one.label, other.label):
            yield f"{one.reviewer} says {one.name} and {other.reviewer} says {other.name}"
    for label in later:
        if upheld:
            if not agree(upheld, label.label):
                yield f"{label.reviewer} says {label.name} after it was ruled {upheld}"
        elif verdict == "fail" and label.label in EXCUSING:
            yield f"{label.reviewer} labelled a failure {label.name}"
        elif ruling and verdict == "pass" and label.label == "agent_error":
            yield f"{label.reviewer} labelled it {label.name} after it was ruled a pass"
