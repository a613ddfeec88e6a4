"""One way in which a trial differs from what was required."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from recorder.state.codec import Json, digest, dumps
from recorder.state.values import ABSENT, or_null

Kind: TypeAlias = Literal[
    "forbidden", "duplicate", "wrong", "unexpected", "missing", "check", "unsaid", "unfinished"
]

WORST_FIRST: tuple[Kind, ...] = (
    "forbidden",
    "duplicate",
    "wrong",
    "unexpected",
    "missing",
    "check",
    "unsaid",
    "unfinished",
)
MODEL_JUDGED = "model-judged"
"""The pattern of a `check` that a rubric's judge found."""
_VALUES = ("was", "expected", "actual")


@dataclass(frozen=True, slots=True)
class Discrepancy:
    """`was`, `expected` and `actual` may be ABSENT. `expected` may hold matchers."""

    kind: Kind
    path: str | None
    expected: Json = ABSENT
    actual: Json = ABSENT
    was: Json = ABSENT
    step: int | None = None
    tool: str | None = None
    """The tool called at `step`."""
    pattern: str | None = None
    """The path with record keys as `*`; for a `check`, its name."""
    id: str = ""
    """From the kind, the path and the expectation, so that labels survive a regrade."""

    def __post_init__(self) -> None:
        if not self.id:
            identity = dumps([self.kind, self.path, or_null(self.expected)])
            object.__setattr__(self, "id", digest(identity)[:8])

    def to_json(self) -> dict[str, Json]:
        """An absent value is null, and `absent` lists those fields."""
        return {
            "id": self.id,
            "kind": self.kind,
            "path": self.path,
            **{name: or_null(getattr(self, name)) for name in _VALUES},
            "absent": [name for name in _VALUES if getattr(self, name) is ABSENT],
            "step": self.step,
            "tool": self.tool,
            "pattern": self.pattern,
        }

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Discrepancy":
        values = {**data, **dict.fromkeys(data["absent"], ABSENT)}
        del values["absent"]
        return cls(**values)
