"""Reads the replies of Gemini's own API, which agents reach through the relay."""

from providers.failures import Failure
from providers.json_text import Document
from providers.protocol import Message, Reply, Stop, Usage
from providers.usage import tokens

_BROKEN_CALL = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
_STOPS: dict[str, Stop] = {"STOP": "done", "MAX_TOKENS": "truncated"}


class GeminiAssembler:
    """Each event of a stream is a whole response, which holds the next parts and the usage so far."""

    def __init__(self) -> None:
        self.text = ""
        self._parts: list[Document] = []
        self._fields: Document = {}
        self._finish_reason: str | None = None

    def add(self, event: Document) -> None:
        self._fields |= event
        parts = parts_of(event)
        self._parts += parts
        self.text += _text(parts, thought=False)
        self._finish_reason = _candidate(event).get("finishReason") or self._finish_reason

    def finished(self) -> Document | None:
        if self._finish_reason is None and not _is_blocked(self._fields):
            return None
        candidate = {"content": {"role": "model", "parts": self._parts}, "finishReason": self._finish_reason}
        return {**self._fields, "candidates": [candidate]}


def read_reply(document: Document) -> Reply:
    """The calls are left to the reader of messages."""
    if not (document.get("candidates") or _is_blocked(document)):
        raise LookupError("candidates")
    reason, parts = _candidate(document).get("finishReason") or "STOP", parts_of(document)
    if reason in _BROKEN_CALL:
        raise Failure({"code": "malformed_function_call", "message": f"the call is broken ({reason})"})
    message = Message("assistant", _text(parts, thought=False), _text(parts, thought=True))
    stop = "refused" if _is_blocked(document) else _STOPS.get(reason, "refused")
    return Reply(message, stop, _read_usage(document.get("usageMetadata")))


def parts_of(document: Document) -> list[Document]:
    return (_candidate(document).get("content") or {}).get("parts") or []


def _candidate(document: Document) -> Document:
    return next((each for each in document.get("candidates") or () if not each.get("index")), {})


def _is_blocked(document: Document) -> bool:
    return bool((document.get("promptFeedback") or {}).get("blockReason"))


def _text(parts: list[Document], *, thought: bool) -> str:
    return "".join(part.get("text") or "" for part in parts if bool(part.get("thought")) is thought)


def _read_usage(counts: Document | None) -> Usage | None:
    if not counts:
        return None
    thoughts = tokens(counts, "thoughtsTokenCount")
    return Usage(
        input_tokens=tokens(counts, "promptTokenCount") + tokens(counts, "toolUsePromptTokenCount"),
        output_tokens=tokens(counts, "candidatesTokenCount") + thoughts,
        cached_tokens=tokens(counts, "cachedContentTokenCount"),
        reasoning_tokens=thoughts,
    )
