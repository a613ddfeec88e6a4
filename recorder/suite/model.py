"""What a suite says, once read. The file's keys are these models' fields."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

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
    tool: str = ""
    service: str = ""
    """Instead of `tool`, an `smtp` or `http` service."""
    kind: Literal["lost_reply", "error", "delay"]
    call: int = Field(default=1, ge=1)
    """Which of the agent's calls to the tool, or of the service's mails or writes, counted from 1."""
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
    """How to wait for a system whose state lags its replies."""

    until: dict[str, Json] | None = None
    """Each turn ends once the values that the trial changed at these patterns are as given here."""
    quiet: float = Field(default=0.2, gt=0)
    """Without `until`, each read waits until the state has been still for this many seconds."""
    timeout: float = Field(default=5, gt=0)


class AgentRequest(Section):
    """A request to a chat service. Its texts may name variables, which go in as values."""

    method: str = "POST"
    path: str = ""
    body: Json = Field(default=None, alias="json")
    headers: dict[str, str] = {}
    keep: dict[str, str] = {}
    """Names values of the reply, each by its path, as variables for the requests that follow."""


class AgentTurn(AgentRequest):
    reply: str | None = None
    """The path of the answer. In a stream, the values at it are joined. By default it is the whole body."""


class ChatService(Section):
    """An agent that is spoken to over HTTP: one of the trial's services, or a `url`."""

    service: str | None = None
    url: str | None = None
    start: AgentRequest | None = None
    """Sent once for each trial, such as to log in. Cookies are kept."""
    send: AgentTurn
    """Sent for each turn."""


class Replay(Section):
    ignore: list[str] = []
    """Regular expressions for text that may differ between a request and its recording."""


class After(Section):
    """What must come before a call."""

    call: str | list[str] | None = None
    """An earlier call to this tool, or to one of these, that gave no error."""
    args: dict[str, Json] = {}
    """Values or matchers for that call's arguments."""
    same: str | list[str] | dict[str, str] = []
    """Arguments that must be equal in both calls. A mapping gives each its name in the earlier call."""
    user: str | dict[str, Json] | None = None
    """A phrase or a matcher for the user's latest message."""
    told: str | list[str] = []
    """Arguments whose values the agent's last reply before the user's latest message must hold."""


class Rule(Section):
    """What must come before a call, or how often it may be made."""

    id: str
    call: str | list[str]
    """The tool, or the tools, that the rule is about."""
    args: dict[str, Json] = {}
    """Narrows it to the calls whose arguments have these values, or meet these matchers."""
    after: After | None = None
    at_most: int | None = Field(default=None, ge=0)
    at_least: int | None = Field(default=None, ge=0)
    attempts: bool = False
    """Whether a call that gave an error and changed nothing counts too."""
    optional: bool = False
    """The agent may lack the tools and arguments that it names, so an unknown name is no error."""


class Row(NamedTuple):
    """The row of a dataset that a task was made from."""

    file: Path
    line: int
    cells: dict[str, Json]
    template: int = 0
    """Which entry of the suite's `tasks` it filled in."""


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
    tags: list[str] = []
    """Words to select tasks by, and to group their figures by."""
    draft: bool = False
    """It has no `expect` or `reference` yet, so its trials are `ungraded`. `accept` writes them."""
    any_of: list[Alternative] = []
    always: dict[str, Json] = {}
    rules: list[Rule] = []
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
    env: dict[str, str | int | float | bool] = {}
    """Variables for its agent and its services."""
    user: User | None = None
    faults: list[Fault] = []
    max_steps: int | None = Field(default=None, ge=1)
    _row: Row | None = PrivateAttr(default=None)

    @property
    def row(self) -> Row | None:
        """None for a task that is written out in the suite."""
        return self._row

    @property
    def is_plain(self) -> bool:
        """Whether it starts from the suite's own state, as other such tasks do."""
        return not self.state and self.setup is None and not self.env

    def made_from(self, row: Row) -> "Task":
        task = self.model_copy()
        task._row = row
        return task


class Suite(Section):
    name: str
    description: str = ""
    system: str = ""
    environment: dict[str, Any]
    """`kind`, and the keys of that kind. Only a suite of `rules` alone has none."""
    agent: str | ChatService | None = None
    """The agent that is tested unless a run names another: a command, or a chat service."""
    keys: dict[str, str | list[str]] = {}
    ignore: list[str] = []
    unordered: list[str] = []
    """Lists whose order means nothing."""
    generated: list[str] = []
    allow: list[str] = []
    forbid: list[str] = []
    always: dict[str, Json] = {}
    """Maps a pattern to what must hold, after every step, of each value that the trial changed there."""
    rules: list[Rule] = []
    checks: list[str] = []
    tools: dict[str, ToolPolicy] = {}
    settle: Settle | None = None
    replay: Replay = Replay()
    tasks: list[Task] = []
    file: Path = Path("suite.yaml")
    """Set by the loader: the absolute path of the file. Paths in the suite are relative to it."""

    def policy(self, tool: str) -> ToolPolicy:
        return self.tools.get(tool, _UNDECLARED)

    def system_for(self, task: Task) -> str:
        return self.system if task.system is None else task.system


_UNDECLARED = ToolPolicy()
