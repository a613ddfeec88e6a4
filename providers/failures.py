"""What a failed request means. Servers agree on little here, so their words count as well as the status."""

import re
from collections.abc import Collection, Mapping
from enum import Enum, auto

_LONGEST_TEXT = 2000

_CONTEXT_FULL = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|(prompt|input) is too long"
    r"|exceed\w* (the |its )?(available |model's |maximum )?context|context \w+ (has been |is )?exceeded"
    r"|maximum (prompt|model) length|exceeds the maximum number of tokens|longer than the model's context",
    re.IGNORECASE,
)
_WRONG_KEY = re.compile(
    r"invalid.api.key|incorrect api key|api key not valid|authentication_error", re.IGNORECASE
)
_WRONG_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|not a valid model"
    r"|\bmodel\b:? (\S+ )?(is |was )?(not found|does not exist|not exist)",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low|billing_error", re.IGNORECASE)
_REQUEST_AT_FAULT = re.compile(r"invalid_request|invalid_prompt|_policy", re.IGNORECASE)
_MODERATED = re.compile(r"moderation|flagged", re.IGNORECASE)
_TRANSIENT_STATUSES = (408, 409, 425, 429)


class FailureCause(Enum):
    TRANSIENT = auto()
    CONTEXT_FULL = auto()
    KEY = auto()
    MODEL = auto()
    CREDIT = auto()
    REQUEST = auto()


class Failure(Exception):
    """One attempt failed. The text may hold a key, so this never leaves the package."""

    def __init__(
        self, error: object, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        """`error` is our own text, an error body, or an error event of a stream."""
        details = _innermost(error)
        self.status = status
        self.headers = headers or {}
        self.message = str(details.get("message") or details.get("detail") or error or "")
        self.parameter = str(details.get("param") or "")
        self.cause = _cause(
            status, f"{details.get('type')} {details.get('code')} {self.message[:_LONGEST_TEXT]}"
        )
        super().__init__(self.message)

    def blamed_field(self, fields: Collection[str]) -> str | None:
        """Which of these request fields the server refused, if any."""
        if self.cause is not FailureCause.REQUEST:
            return None
        for name in fields:
            named = re.escape(name)
            if re.match(rf"{named}\b", self.parameter) or re.search(
                rf"""^{named}[:.]|['"`]{named}['"`.]|: {named}\b""", self.message[:_LONGEST_TEXT]
            ):
                return name
        return None


class Unreachable(Failure):
    """No connection could be made."""


def _innermost(error: object) -> Mapping[str, object]:
    if isinstance(error, list) and error:  # Gemini
        return _innermost(error[0])
    if isinstance(error, dict):
        return _innermost(error["error"]) if error.get("error") and "message" not in error else error
    return {"message": error}


def _cause(status: int | None, words: str) -> FailureCause:
    if status == 402 or _NO_CREDIT.search(words):
        return FailureCause.CREDIT
    if status in _TRANSIENT_STATUSES:
        return FailureCause.TRANSIENT
    if _CONTEXT_FULL.search(words):  # llama.cpp reports it as a 500 too
        return FailureCause.CONTEXT_FULL
    if status is not None and status >= 500:
        return FailureCause.TRANSIENT
    if status in (404, 405) or _WRONG_MODEL.search(words):
        return FailureCause.MODEL
    if _MODERATED.search(words):  # OpenRouter answers 403, but to this conversation alone
        return FailureCause.REQUEST
    if status in (401, 403) or _WRONG_KEY.search(words):
        return FailureCause.KEY
    if status is None and not _REQUEST_AT_FAULT.search(words):
        return FailureCause.TRANSIENT
    return FailureCause.REQUEST
