"""What the models of a trial were asked and what they answered, and where a replay of that went astray."""

from dataclasses import dataclass, field, fields
from typing import Literal, NamedTuple, TypeAlias

from recorder.state.codec import Json

Speaker: TypeAlias = Literal["agent", "user", "judge"]
"""Whose model a request is for: the agent's, the simulated user's or the rubric's judge's."""
OWN_ROUTE = "trialscope"
"""The route of a request that we make ourselves, and that so does not pass the relay."""


@dataclass(frozen=True, slots=True)
class StoredReply:
    body: Json = None
    form: Literal["json", "events", "text", "base64"] = "json"
    """The body of `events` is a list of each server-sent event's name and data."""
    status: int = 200
    """0 where no answer came."""
    content_type: str = "application/json"
    ending: Literal["whole", "cut", "abandoned"] = "whole"
    """The server `cut` the connection, or the agent `abandoned` it, before the reply's end."""


@dataclass(frozen=True, slots=True)
class RecordedExchange:
    """One request and its reply."""

    speaker: Speaker
    route: str
    """The method and the path below the relay, such as `POST openai/chat/completions`."""
    request: Json
    reply: StoredReply
    base: int | None = None
    """The index of an earlier exchange. `request` then holds only how it differs from that one's."""
    steps: int = 0
    """How many steps the trial had when the request was made."""
    at_start: bool = False
    """A service made it while starting up, as it may do any number of times."""


@dataclass(frozen=True, slots=True)
class Recording:
    exchanges: list[RecordedExchange] = field(default_factory=list)
    """In the order of their requests."""
    places: dict[str, str] = field(default_factory=dict)
    """The folders and names that were the trial's own, such as `TRIAL_DIR`."""
    in_events: bool = False
    """A script gave the replies. The trial's events hold all of the exchanges, so they are not kept twice."""

    def steps_asked_after(self, last: int) -> list[int]:
        """Where a fork can take over: at the start, at the `last` step, and wherever a request was made."""
        return sorted({0, last, *(each.steps for each in self.exchanges if each.speaker == "agent")})

    def to_json(self) -> dict[str, Json]:
        """Fields at their defaults are left out."""
        exchanges = [_set_fields(each) | {"reply": _set_fields(each.reply)} for each in self.exchanges]
        return {"exchanges": exchanges, "places": self.places} | (
            {"in_events": True} if self.in_events else {}
        )

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Recording":
        exchanges = [
            RecordedExchange(**{**each, "reply": StoredReply(**each["reply"])}) for each in data["exchanges"]
        ]
        return cls(exchanges, data["places"], data.get("in_events", False))


class Divergence(NamedTuple):
    """The first place at which a replay asked its model something other than the recording holds."""

    request: int
    """Counted from 1."""
    where: str
    recorded: str | None
    now: str | None
    """The text around the difference. None on the side that has no such request or part."""
    offsets: list[int]
    """Where the difference begins in each of the two texts."""


_DEFAULTS = {
    kind: [(item.name, item.default) for item in fields(kind)] for kind in (RecordedExchange, StoredReply)
}


def _set_fields(record: RecordedExchange | StoredReply) -> dict[str, Json]:
    return {
        name: value
        for name, default in _DEFAULTS[type(record)]
        if (value := getattr(record, name)) != default
    }
