"""A trial is an append-only list of these events. Runs and importers produce the same ones."""

import re
from collections.abc import Callable, Iterable
from dataclasses import MISSING, asdict, dataclass, field, fields
from operator import attrgetter
from typing import Any, Literal, TypeAlias, TypeVar, assert_never, dataclass_transform

from providers.protocol import Message, ToolCall, Usage
from recorder.records.coverage import BlindSpot
from recorder.records.earlier import typed_note
from recorder.state.codec import Json, to_text
from recorder.state.patches import Patch

T = TypeVar("T")
Effect: TypeAlias = Literal["read", "idempotent", "side_effect"]
NoteKind: TypeAlias = Literal[
    "forbidden",
    "read_wrote",
    "fault",
    "unknown_outcome",
    "unsettled",
    "steered",
    "approved",
    "forked",
    "info",
    "rule",
    "unread",
    "gap",
    "overlap",
    "late",
]
"""`rule`: a rule was broken. `unread`: a part of a log that may be a call, so the trial stays `ungraded`.
`gap`: something happened that the recorder could not see. `overlap`: under `watch`, a bad change that
another conversation may have made. `late`: one that came after the call that may have caused it.
`steered`: a person refused a held call, so the trial is not scored. `approved`: a person let a held call go
as it was, which changes nothing."""
ALERT_KINDS: tuple[NoteKind, ...] = ("forbidden", "rule", "overlap", "late")
"""The kinds of note that a person is told of at once."""
Topic: TypeAlias = Literal["no_request", "call_not_run"]
"""`no_request`: nothing passed the relay in a turn. `call_not_run`: a logged call never reached its tool."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def _read_only(kind: type[T]) -> type[T]:
    """A dataclass that only the type checker freezes. One that is really frozen is thrice as slow to make."""
    return dataclass(slots=True, unsafe_hash=True)(kind)


@_read_only
class Said:
    """A message from the user or the agent. The system prompt belongs to the task."""

    role: Literal["system", "user", "assistant"]
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    """The calls that the message asks for. Each one that is run has its own `Called`."""
    native: dict[str, Any] | None = None
    usage: Usage | None = None
    seconds: float | None = None
    relayed: bool = False
    """A model said it to the user's agent program, or to a log's harness. The user never read it."""
    agent: str = ""
    """The sub-agent whose conversation this belongs to, if any. Such a message is always `relayed`."""

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant" and bool(self.text) and not self.relayed


@_read_only
class Called:
    """The intent to make a call. With no `Returned` after it, it was in flight when the trial stopped."""

    step: int
    tool: str
    args: Json
    """The arguments: a mapping, or the agent's own text where that was not a JSON object."""
    call_id: str = ""
    effect: Effect = "side_effect"
    agent: str = ""
    """The sub-agent that made the call, if any."""
    within: int | None = None
    """The earlier step inside whose call this one was made, where a log says so."""
    awaited: list[int] = field(default_factory=list)
    """The steps of earlier messages whose results came only after this was asked for, where a log says so."""


@_read_only
class Returned:
    step: int
    result: Json = None
    error: str | None = None
    patch: Patch = field(default_factory=list)
    """The patch from the state before the call to the state after it."""
    seconds: float | None = None
    replayed: str | None = None
    """What the tool answered when a log was replayed, where that differs from the logged result."""
    together: tuple[int, ...] = ()
    """All the steps that may have made `patch`, where several calls ran between two looks at the state.

    Each of them carries this. The patch sits on the last that is not `read`.
    """

    @property
    def text(self) -> str:
        """What the agent read."""
        if self.error is not None:
            return self.error
        return self.result if isinstance(self.result, str) else to_text(self.result)


@dataclass(frozen=True, slots=True)
class Noted:
    """Something that the recorder saw or did, and that the agent was not told."""

    kind: NoteKind
    text: str
    step: int | None = None
    spot: BlindSpot | None = None
    """For a `gap`: what it hides, and what to change."""
    topic: Topic | None = None
    """What an `info` note says, where code acts on it."""

    def __post_init__(self) -> None:
        if self.kind == "gap" and self.spot is None:  # one that does not say what it hides may hide anything
            object.__setattr__(self, "spot", BlindSpot(self.text))

    @classmethod
    def of(cls, spot: BlindSpot, step: int | None = None) -> "Noted":
        return cls("gap", str(spot), step, spot)


@dataclass(frozen=True, slots=True)
class ChangedOutside:
    """A change that no call of this trial made. It never stands between a call and its result."""

    after_step: int
    patch: Patch


Event: TypeAlias = Said | Called | Returned | Noted | ChangedOutside

_TYPES: dict[str, type[Event]] = {
    "said": Said,
    "called": Called,
    "returned": Returned,
    "noted": Noted,
    "outside": ChangedOutside,
}
_LONGEST_ERROR_AS_RESULT = 300
_TAGS = {kind: tag for tag, kind in _TYPES.items()}
_DEFAULTS = {
    kind: [(item.name, [] if item.default_factory is not MISSING else item.default) for item in fields(kind)]
    for kind in _TAGS
}


def _are_unset(kind: type[Event], but: str) -> Callable[[Event], bool]:
    """A quick test of whether all of an event's fields, but for those named, are at their defaults."""
    names, defaults = zip(*(each for each in _DEFAULTS[kind] if each[0] not in but.split()), strict=True)
    values_of = attrgetter(*names)
    return lambda event: bool(values_of(event) == defaults)


_is_usual_call = _are_unset(Called, but="step tool args call_id")
_is_usual_result = _are_unset(Returned, but="step result patch seconds")


def event_to_json(event: Event) -> dict[str, Json]:
    """An event as JSON, without the fields that are at their defaults."""
    if type(event) is Called and event.call_id and _is_usual_call(event):  # most events are one of these two
        return {
            "type": "called",
            "step": event.step,
            "tool": event.tool,
            "args": event.args,
            "call_id": event.call_id,
        }
    if (
        type(event) is Returned
        and event.patch
        and None not in (event.result, event.seconds)
        and _is_usual_result(event)
    ):
        return {
            "type": "returned",
            "step": event.step,
            "result": event.result,
            "patch": event.patch,
            "seconds": event.seconds,
        }
    kind = type(event)
    data: dict[str, Json] = {"type": _TAGS[kind]}
    for name, default in _DEFAULTS[kind]:
        if (value := getattr(event, name)) != default:
            data[name] = value
    if isinstance(event, Said):
        if event.calls:
            data["calls"] = [[call.id, call.name, call.arguments] for call in event.calls]
        if event.usage:
            data["usage"] = {item.name: getattr(event.usage, item.name) for item in fields(Usage)}
    elif "together" in data:
        data["together"] = list(data["together"])
    elif "spot" in data:
        data["spot"] = asdict(data["spot"])
    return data


def event_from_json(data: dict[str, Json]) -> Event:
    values = dict(data)
    kind = _TYPES[values.pop("type")]
    if kind is Noted:
        values = typed_note(values)
    if "calls" in values:
        values["calls"] = tuple(ToolCall(*call) for call in values["calls"])
    if "usage" in values:
        values["usage"] = Usage(**values["usage"])
    if "together" in values:
        values["together"] = tuple(values["together"])
    if "spot" in values:
        values["spot"] = BlindSpot(**values["spot"])
    return kind(**values)


def blind_spots(events: Iterable[Event]) -> list[BlindSpot]:
    return [event.spot for event in events if isinstance(event, Noted) and event.spot]


def met_error(pattern: str, events: Iterable[Event]) -> bool:
    """Whether a regex is found in a call's error, in a short text that a call gave, or in a crash's note."""
    for event in events:
        if isinstance(event, Returned):
            is_short = isinstance(event.result, str) and len(event.result) <= _LONGEST_ERROR_AS_RESULT
            text = event.error or (event.result if is_short else "")
        else:
            text = event.text if isinstance(event, Noted) and event.kind == "info" else ""
        if text and re.search(pattern, text):
            return True
    return False


def notes_on(topic: Topic, events: Iterable[Event]) -> list[Noted]:
    return [event for event in events if isinstance(event, Noted) and event.topic == topic]


def replies(events: Iterable[Event]) -> list[str]:
    """All that the agent said to the user."""
    return [event.text for event in events if isinstance(event, Said) and event.is_reply]


def conversation(events: Iterable[Event]) -> list[Message]:
    """The events as a model can be given them: every call has its result, and every result its call."""
    messages: list[Message] = []
    asking: int | None = None
    pending: Called | None = None
    used: set[str] = set()
    asked: list[ToolCall] = []

    def close_round() -> None:
        # A message keeps its signed blocks only if all its calls were run as it asked for them.
        if asking is not None and tuple(asked) != (message := messages[asking]).calls:
            messages[asking] = Message("assistant", message.text, message.reasoning, tuple(asked))
        asked.clear()

    for event in events:
        match event:
            case Said(role="user" | "assistant" as role, relayed=False):
                close_round()
                asking = len(messages) if role == "assistant" else None
                messages.append(Message(role, event.text, event.reasoning, event.calls, native=event.native))
            case Called():
                pending = event
            case Returned() if pending:
                if asking is None or (asked and len(asked) >= len(messages[asking].calls)):
                    close_round()
                    asking = len(messages)
                    messages.append(Message("assistant"))
                asked.append(_tool_call(pending, messages[asking].calls[len(asked) :], used))
                failed = event.error is not None
                messages.append(Message("tool", event.text, call_id=asked[-1].id, is_error=failed))
            case Said() | Returned() | Noted() | ChangedOutside():
                pass
            case _:
                assert_never(event)
    close_round()
    return [message for message in messages if message.role != "assistant" or message.text or message.calls]


def _tool_call(called: Called, planned: tuple[ToolCall, ...], used: set[str]) -> ToolCall:
    """The call as its message asked for it, with an id that is not yet `used`."""
    call = planned[0] if planned else ToolCall(called.call_id, called.tool, to_text(called.args))
    if not call.id or call.id in used:
        call = ToolCall(f"call_step_{called.step}", call.name, call.arguments)
    used.add(call.id)
    return call
