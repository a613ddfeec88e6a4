"""How a run is made. Stored with it, so that `resume` does the same. It holds no key."""

from dataclasses import asdict, dataclass, field, fields
from urllib.parse import urlsplit

from providers.protocol import ModelSettings, Prices
from recorder.errors import BadInput
from recorder.inputs.api_keys import masked_command, masked_settings
from recorder.limits import REPEATS
from recorder.state.codec import Json

DEFAULT_CONCURRENCY = 16
DEFAULT_MAX_STEPS = 100
DEFAULT_PROGRAM_TIMEOUT = 600.0
FUNCTION_PREFIX = "python/"
"""What the `model` of a run starts with, where its agent was a function given to the Python API."""


@dataclass(frozen=True, slots=True)
class RunSettings:
    suite_file: str
    """The absolute path of the suite."""
    model: str | None = None
    agent: str | None = None
    """The user's own program, in place of a model."""
    repeats: int = 1
    tasks: list[str] = field(default_factory=list)
    """The ids of the tasks to run. Empty stands for all."""
    tags: list[str] = field(default_factory=list)
    """Only the tasks that have one of these tags are run."""
    concurrency: int = DEFAULT_CONCURRENCY
    max_steps: int | None = None
    timeout: float | None = None
    """Seconds for a whole trial."""
    base_url: str | None = None
    options: dict[str, Json] = field(default_factory=dict)
    stream: bool = True
    retries: int = 5
    prices: dict[str, float] | None = None
    rate_limit: float | None = None
    """Requests a minute, to the agent's model."""
    max_cost: float | None = None
    max_tokens: int | None = None
    user_model: str | None = None
    user_base_url: str | None = None
    judge_model: str | None = None
    judge_base_url: str | None = None
    relay: bool = False
    suite_agent: bool = False
    """The agent is the suite's own, which is read from the suite each time. `agent` only names it."""
    folder: str | None = None
    """Where the run was started. A script's path and an agent's command are relative to it."""
    fork_step: int | None = None
    fork_say: str | None = None
    fork_prompt: str | None = None
    fork_system: str | None = None
    model_name: str | None = None
    """What the Python API was told to call its function's model."""
    watch: bool = False
    """The run follows a long-lived agent, which it need not have started."""
    replay: str | None = None
    """The name of the recorded run whose replies answer this one."""
    live: bool = False
    """In a replay, the real model takes over from the first request that differs."""

    def __post_init__(self) -> None:
        for url in filter(None, (self.base_url, self.user_base_url, self.judge_base_url)):
            if "@" in urlsplit(url).netloc:
                raise BadInput("a base URL is stored with the run, so it may not hold a user or password")
        if self.repeats > REPEATS:
            raise BadInput(f"a run may have at most {REPEATS:,} repeats")
        if self.live and not self.replay:
            raise BadInput("--live is for --replay; any other run is live already")
        if self.relay and self.model and not (self.agent or self.scripted):
            raise BadInput("--relay is for --agent; the messages of a --model are always recorded")
        if self.max_cost is not None and self.prices is None and not self.scripted:
            raise BadInput("--max-cost needs --price, since providers do not say what a reply cost")

    @property
    def scripted(self) -> bool:
        return (self.model or "").startswith("scripted/")

    @property
    def only_replays(self) -> bool:
        """Whether a recording gives every reply, so that no model is needed."""
        return bool(self.replay) and not self.live

    @property
    def agent_name(self) -> str:
        return self.model_name or self.model or f"agent/{masked_command(self.agent or 'watched')}"

    @property
    def trial_timeout(self) -> float | None:
        """The seconds that a trial may take. A program gets a default, since it could wait for ever."""
        return self.timeout or (DEFAULT_PROGRAM_TIMEOUT if self.agent else None)

    def model_settings(self) -> ModelSettings:
        prices = Prices(**self.prices) if self.prices else None
        return ModelSettings(self.base_url, self.options, self.stream, retries=self.retries, prices=prices)

    def to_json(self) -> dict[str, Json]:
        return masked_settings(asdict(self))

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "RunSettings":
        return cls(**{item.name: data[item.name] for item in fields(cls) if item.name in data})
