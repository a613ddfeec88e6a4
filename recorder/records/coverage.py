"""What the recorder saw of a trial, and what it did not. `judging/coverage.py` weighs both."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from providers.protocol import ToolSpec
from recorder.errors import TrialFault

Hidden: TypeAlias = Literal["anything", "changes", "calls", "result", "ending"]
"""What a blind spot may hide, which decides the checks that it stops and the discrepancies that stand.

- `anything`: the trial cannot pass, and every discrepancy stands.
- `changes` to the state: it cannot pass, and a `missing` change may have been made after all.
- `calls`: no rule about calls can pass, and too few calls break none. The state is judged as usual.
- `result`: only what one call returned, on which no verdict rests.
- `ending`: all that would have followed. Only what was already forbidden or broke a rule stands.
"""


@dataclass(frozen=True, slots=True)
class BlindSpot:
    """Something that the recorder could not see. The texts are clauses, with no capital and no full stop."""

    cause: str
    """What was not seen, and why."""
    remedy: str = ""
    """What the user should change."""
    hides: Hidden = "anything"
    resumable: bool = False
    """Whether another attempt may succeed with nothing changed, so that `resume` is worth advising."""
    check: str = ""
    """The checks that it stands in the way of. Judging names them, unless one check alone has met it."""
    symptom: str = ""
    """A regex, for a spot that counts only if the agent met an error whose text it finds."""
    tool: str = ""
    argument: str = ""
    """With these, a spot that hides `calls` hides only those to one tool, or only one of their arguments."""

    def __str__(self) -> str:
        text = f"{self.cause}; {self.remedy}" if self.remedy else self.cause
        return f"{self.check} could not be tested: {text}" if self.check else text


class Unseen(TrialFault):
    """Raised for a blind spot after which the trial, or the check that met it, cannot go on."""

    def __init__(self, spot: BlindSpot) -> None:
        super().__init__(str(spot))
        self.spot = spot


@dataclass
class ModelUse:
    """What the user's own agent was seen to ask of its model in one trial."""

    requests: int = 0
    tools: dict[str, list[str]] = field(default_factory=dict)
    """The arguments of each tool that the model was offered."""
    traced: list[str] = field(default_factory=list)
    """The tools that report their own calls, whether or not they made any."""

    def add_request(self, tools: Iterable[ToolSpec] = ()) -> None:
        self.requests += 1
        for tool in tools:
            self.tools[tool.name] = list(
                {**dict.fromkeys(self.tools.get(tool.name, ())), **arguments_of(tool)}
            )


@dataclass
class Tested:
    """What the rules of one trial were tested on."""

    rules: dict[str, int] = field(default_factory=dict)
    """The number of calls, by the id of each rule."""
    always: dict[str, int] = field(default_factory=dict)
    """The number of changed values, by each pattern of `always`."""


def arguments_of(tool: ToolSpec) -> dict[str, object]:
    properties = tool.parameters.get("properties")
    return properties if isinstance(properties, dict) else {}
