"""Makes any conversation one that the APIs accept, whichever provider or log it came from."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from providers.json_text import Document, encode, is_json_object
from providers.protocol import Message, ToolCall
from providers.tool_names import WireNames

# Chat Completions limits the length, and Anthropic the characters.
_PORTABLE = re.compile(r"[A-Za-z0-9_-]{1,40}")
EMPTY = "(empty)"
CONTINUE = "Continue."
NO_RESULT = "No result was recorded for this call."


def is_portable(call_id: str) -> bool:
    return _PORTABLE.fullmatch(call_id) is not None


class CallIds:
    """The ids of one conversation."""

    def __init__(self, used: Iterable[str] = ()) -> None:
        self._used = set(used)

    def claim(self, wanted: str) -> str:
        """`wanted` if it is neither empty nor taken, else a new id."""
        number = len(self._used)
        while not wanted or wanted in self._used:
            number += 1
            wanted = f"call{number:05}"  # Mistral takes exactly nine letters and digits
        self._used.add(wanted)
        return wanted


def sendable(messages: Sequence[Message], names: WireNames, owner: str) -> list[Message]:
    """Every call is valid and directly followed by its result, and no message is blank.

    `native` is what `owner` put there, or None.
    """
    ids = CallIds()
    sent: list[Message] = []
    for asking, following in _rounds(messages):
        if asking is not None:
            native = (asking.native or {}).get(owner)
            calls = tuple(
                ToolCall(
                    ids.claim(call.id if native is not None or is_portable(call.id) else ""),
                    names.to_wire(call.name),
                    _resendable(call.arguments),
                )
                for call in asking.calls
            )
            sent.append(Message("assistant", asking.text, calls=calls, native=native))
            sent += [
                _take_result(following, asked.id, call.id)
                for asked, call in zip(asking.calls, calls, strict=True)
            ]
        sent += map(_as_user, following)
    if not sent or sent[-1].role == "assistant":
        # A last message of the model's own is taken as a reply to finish, or refused.
        sent.append(Message("user", CONTINUE))
    return sent


def with_calls(parts: list[Document], call_type: str, calls: list[Document]) -> Iterator[Document]:
    """A reply's own parts in their order, with the message's calls, which may have been repaired."""
    remaining = iter(calls)
    for part in parts:
        if part["type"] != call_type:
            yield part
        elif call := next(remaining, None):
            yield {**part, **call}
    yield from remaining


def _rounds(messages: Sequence[Message]) -> Iterator[tuple[Message | None, list[Message]]]:
    """Each message of the agent with the others that follow it."""
    asking: Message | None = None
    following: list[Message] = []
    for message in messages:
        if message.role != "assistant":
            following.append(message)
        elif message.calls or message.text.strip():
            yield asking, following
            asking, following = message, []
    yield asking, following


def _resendable(text: str) -> str:
    """Servers answer 400 to broken JSON in the history. Wrapped, the model still sees its mistake."""
    if is_json_object(text):
        return text
    return encode({"invalid_json": text}).decode() if text.strip() else "{}"


def _take_result(following: list[Message], asked_id: str, sent_id: str) -> Message:
    """Calls that share an id are paired with their results by order."""
    for index, message in enumerate(following):
        if message.role == "tool" and message.call_id == asked_id:
            del following[index]
            if sent_id == asked_id and message.text.strip():
                return message
            return replace(message, text=_not_blank(message.text), call_id=sent_id)
    return Message("tool", NO_RESULT, call_id=sent_id, is_error=True)


def _as_user(message: Message) -> Message:
    text = _not_blank(message.text)
    return Message("user", text if message.role == "user" else f"Result of an earlier call: {text}")


def _not_blank(text: str) -> str:
    return text if text.strip() else EMPTY
