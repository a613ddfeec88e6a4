"""What validating a suite found."""

from dataclasses import asdict, dataclass, field
from typing import Literal, TypeAlias

from recorder.state.codec import Json
from recorder.suite.expectations import Place
from recorder.suite.loading import task_places
from recorder.suite.model import Suite, Task
from recorder.suite.yaml_reader import Document

ProblemKind: TypeAlias = Literal[
    "reference_fails",
    "reference_error",
    "noop_passes",
    "dirty_reset",
    "varies",
    "read_writes",
    "unknown_tool",
    "unknown_argument",
    "unknown_path",
    "bad_key",
    "fault",
    "unproven",
    "hole",
]
Level: TypeAlias = Literal["error", "warning"]


@dataclass(frozen=True, slots=True)
class SuiteProblem:
    level: Level
    kind: ProblemKind
    task: str | None
    line: int | None
    text: str


@dataclass(slots=True)
class TaskResult:
    task: str
    mutants: int = 0
    """Those that had another effect than the reference."""
    caught: int = 0
    varies: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Validation:
    findings: list[SuiteProblem]
    tasks: list[TaskResult]

    def passes(self, *, strict: bool = False) -> bool:
        return not any(strict or finding.level == "error" for finding in self.findings)

    def to_json(self, *, strict: bool = False) -> dict[str, Json]:
        return {"ok": self.passes(strict=strict), **asdict(self)}


class SuiteProblems:
    """Collects findings, each once, with the line that it is about."""

    def __init__(self, document: Document, suite: Suite) -> None:
        self._document, self._places = document, task_places(document, suite)
        self._found: dict[SuiteProblem, None] = {}

    def add(self, kind: ProblemKind, task: str | None, at: Place, text: str, level: Level = "error") -> None:
        """`at` starts at the task, if there is one."""
        start = () if task is None else self._places.get(task)
        line = None if start is None else self._document.line((*start, *at))
        self._found[SuiteProblem(level, kind, task, line, text)] = None

    def written(self, section: Suite | Task) -> dict[str, Json]:
        """As the file has it, without what the environment supplied. A template is filled in."""
        if isinstance(section, Suite):
            return dict(self._document.value)
        if section.id not in self._places:
            return {}
        entry = self._document.value["tasks"][self._places[section.id][1]]
        return section.model_dump(include=set(entry)) if section.row else dict(entry)

    def in_order(self) -> list[SuiteProblem]:
        return sorted(self._found, key=lambda finding: finding.line or 0)
