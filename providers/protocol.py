"""What a model provider is given and what it gives back. No SDK type crosses this line."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Role = Literal["user", "assistant", "tool"]
Stop = Literal["done", "truncated", "refused"]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema for the arguments."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    """Unique within its conversation, even where the model repeated or left out its own."""
    name: str
    """The tool's own name, whatever it had to be called on the wire."""
    arguments: str
    """As the model wrote them. They may be empty or broken."""


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    """For a `tool` message, the call that it answers."""
    is_error: bool = False
    native: dict[str, Any] | None = None
    """JSON that the provider needs back unchanged (signed thinking blocks, say), under its own name.

    A conversation may be continued by another provider, which leaves out what is not its own.
    """


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    """All input, cached tokens included."""
    output_tokens: int = 0
    """All output, reasoning tokens included."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    """In the currency of the prices given; None where no price is known."""


@dataclass(frozen=True, slots=True)
class Reply:
    message: Message
    stop: Stop = "done"
    """With `done`, the content decides: calls are run, and a message without any ends the turn."""
    usage: Usage | None = None
    cause: str = ""
    """The server's words, where it cut the reply off, refused it, or rejected its calls as broken."""


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    on_text: Callable[[str], None] | None = None
    """Called with the whole text of the reply so far, as it streams."""
    task: str = ""
    repeat: int = 1
    """`task` and `repeat` choose a scripted agent's replies. They are never sent to a model."""
    inherited: int = 0
    """How many of the first messages another agent produced, before a fork."""


@dataclass(frozen=True, slots=True)
class Prices:
    """Per million tokens. Cached input costs as much as other input unless it has its own price."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None


@dataclass(frozen=True, slots=True)
class ModelSettings:
    """Stored with a run, so it holds no key."""

    base_url: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Extra fields of each request, such as `temperature`."""
    stream: bool = True
    timeout: float = 300.0
    retries: int = 5
    prices: Prices | None = None


Throttle = Callable[[], Awaitable[None]]
"""Awaited before every request, retries included."""


class Provider(Protocol):
    """One instance serves all trials of a run at once, so it keeps nothing about a conversation."""

    async def complete(self, request: Request) -> Reply:
        """Return the model's next message. A full context is a `truncated` reply, not an error."""

    async def aclose(self) -> None:
        """Release connections."""


class ProviderError(Exception):
    """The provider failed for good on this request. The text is one line and holds no key."""


class ProviderSetupError(ProviderError):
    """No request can succeed (a wrong key or model name, a broken script), so the run stops."""
