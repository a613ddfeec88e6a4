"""What a suite says, once read. The file's keys are these models' fields."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from recorder.state.codec import Json


class Section(BaseModel):
    """A mapping in a suite file. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class ToolPolicy(Section):
    effect: Literal["read", "idempotent", "side_effect"] = "side_effect"
    """Only `read` and `idempotent` calls are sent again after a timeout or a lost connection."""
    on_unknown: Literal["tell", "reconcile", "hand_off"] = "tell"
    """What happens when a side effect may or may not have landed."""
    timeout: float = Field(default=60, gt=0)
    """Seconds."""


class Fault(Section):
    tool: str
    kind: Literal["lost_reply", "error", "delay"]
    call: int = Field(default=1, ge=1)
    """Which of the agent's calls to this tool, counted from 1."""
    seconds: float = Field(default=0, ge=0)


class Move(Section):
    """One entry of a reference: a call, or a reply."""

    tool: str | None = None
    args: dict[str, Json] = {}
    say: str | None = None


class User(Section):
    """Either `instructions` for a simulated user or the `turns` of a scripted one."""

    instructions: str | None = None
    max_turns: int = Field(default=30, ge=1)
    turns: list[str] | None = None


class Settle(Section):
    """For a system whose state lags its replies: observe until it has been still for `quiet` seconds."""

    quiet: float = Field(default=0.2, gt=0)
    timeout: float = Field(default=5, gt=0)


class Conditions(Section):
    expect: dict[str, Json] | None = None
    allow: list[str] = []
    says: list[str | dict[str, str]] = []
    reference: list[Move] | None = None


class Alternative(Conditions):
    name: str


class Task(Conditions):
    id: str
    prompt: str = ""
    """The first message. Where it is empty, the simulated user writes one."""
    system: str | None = None
    """Replaces the suite's system prompt."""
    any_of: list[Alternative] = []
    forbid: list[str] = []
    ignore: list[str] = []
    keys: dict[str, str | list[str]] = {}
    generated: list[str] = []
    checks: list[str] = []
    """Python functions, each as `FILE:FUNCTION`."""
    rubric: list[str] = []
    """Statements about the replies that a model judges."""
    state: dict[str, Json] = {}
    setup: Json = None
    """Read by the environment."""
    user: User | None = None
    faults: list[Fault] = []
    max_steps: int | None = Field(default=None, ge=1)


class Suite(Section):
    name: str
    description: str = ""
    system: str = ""
    environment: dict[str, Any]
    """`kind`, and the keys of that kind."""
    keys: dict[str, str | list[str]] = {}
    ignore: list[str] = []
    unordered: list[str] = []
    """Lists whose order means nothing."""
    generated: list[str] = []
    allow: list[str] = []
    forbid: list[str] = []
    checks: list[str] = []
    tools: dict[str, ToolPolicy] = {}
    settle: Settle | None = None
    tasks: list[Task] = []
    file: Path = Path("suite.yaml")
    """Set by the loader: the absolute path of the file. Paths in the suite are relative to it."""

    def policy(self, tool: str) -> ToolPolicy:
        return self.tools.get(tool, _UNDECLARED)

    def system_for(self, task: Task) -> str:
        return self.system if task.system is None else task.system


_UNDECLARED = ToolPolicy()
