"""Whose fault a failed request is. Our own requests and relayed ones are both decided by `whose_fault`.

An error's code decides first, then its status, and last its wording, which is all that some servers give.
"""

import re
from collections.abc import Collection, Mapping
from enum import Enum, auto

from providers.protocol import Message, Reply, Stop, ToolCall

_LONGEST_TEXT = 2000
_LONGEST_QUOTE = 400


class Blame(Enum):
    OUTAGE = auto()
    """The server's. The request may be sent again, and the trial is never scored."""
    BARRED = auto()
    """The server will not serve this account, as its words alone show. The trial is never scored."""
    KEY = auto()
    MODEL = auto()
    CREDIT = auto()
    ACCOUNT = auto()
    OUTPUT_LIMIT = auto()
    """These five are in the setup: every trial would meet them, so the run stops."""
    CONTEXT_FULL = auto()
    OUTPUT_FULL = auto()
    REFUSED = auto()
    BROKEN_CALL = auto()
    """These four are the model's own, and are scored."""
    REQUEST = auto()
    """Of whoever wrote the request: we, or the user's agent program."""


ADVICE = {
    Blame.KEY: "the API key was refused",
    Blame.MODEL: "no such model there; check its name and the base URL",
    Blame.CREDIT: "the account has no credit left, or has reached its spending limit",
    Blame.ACCOUNT: "the account may not make these requests",
    Blame.OUTPUT_LIMIT: "the model allows less output than the request asks for",
}
"""For each fault in the setup."""

STOPS: dict[Blame, Stop] = {
    Blame.CONTEXT_FULL: "truncated",
    Blame.OUTPUT_FULL: "truncated",
    Blame.REFUSED: "refused",
}
"""The model's own faults that end its trial."""

# `error.details.error_code` in Anthropic's SDK, and `error.code` or `error.type` in OpenAI's and elsewhere.
_CODES = {
    Blame.CREDIT: r"\w*(spend|usage|hard)_limit_(reached|exceeded)|insufficient_quota|billing_\w+"
    r"|credit_balance_exhausted|\w+_billing_\w+|\w+_not_billable|(session_)?budget_exceeded",
    Blame.KEY: r"invalid_api_key|authentication_error|api_key_invalid",
    Blame.MODEL: r"model_not_found|model_decommissioned|deploymentnotfound",
    Blame.ACCOUNT: r"organization_(on_hold|type_not_supported)|account_deactivated|access_terminated"
    r"|cmek_(key_disabled|key_network_blocked|not_approved)|claude_code_\w+|inference_geo_required"
    r"|data_residency_mismatch|unsupported_country\w*|sandbox_egress_restricted|workspace_policy_violation"
    r"|user_profile_(required|not_found)",
    Blame.CONTEXT_FULL: r"context_length_exceeded|exceed_context_size\w*|model_context_window_exceeded",
    Blame.OUTPUT_FULL: r"max_output_tokens",
    Blame.REFUSED: r"content_filter|\w*policy_?violation|(bio|cyber)_policy|moderation_blocked",
    Blame.BROKEN_CALL: r"tool_use_failed|output_parse_failed|json_validate_failed|malformed_function_call",
    Blame.OUTAGE: r"rate_limit_(exceeded|error)|ramp_limit_exceeded|(server|api|internal|timeout)_error"
    r"|overloaded_error|server_overloaded|\w+_(unavailable|timeout)|connection_failed",
    Blame.REQUEST: r"(previous_response|thread|item|conversation|file|container)_not_found|\w*image\w*"
    r"|organization_\w+_disabled",
}
_BY_CODE = {fault: re.compile(codes, re.IGNORECASE) for fault, codes in _CODES.items()}
# Servers put these on errors of every kind, so they say less than the wording does.
_VAGUE_CODES = ("server_error", "api_error", "internal_error", "rate_limit_error")

_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance is too low|reached your specified [\w ]*usage limits", re.IGNORECASE
)
_CONTEXT_FULL = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|(prompt|input) is too long"
    r"|exceed\w* (the |its )?(available |model's |maximum )?context|context \w+ (has been |is )?exceeded"
    r"|maximum (prompt|model) length|exceeds the maximum number of tokens|longer than the model's context",
    re.IGNORECASE,
)
_OUTPUT_FIELD = re.compile(r"\bmax_(completion_|output_|new_)?tokens\b|requested [1-9]\d* output tokens")
_TOO_LARGE = re.compile(r"too large|at most|less than|exceed|maximum|greater than|[<>]", re.IGNORECASE)
_TOKEN_COUNTS = re.compile(r"length is (\d+) tokens.*?\((\d+) in (?:the|your) [^)]*the completion")
_BROKEN_CALL = re.compile(
    r"failed to call a function|tool call validation failed|(error parsing|failed to parse) tool call",
    re.IGNORECASE,
)
_CALLED_TOOL = re.compile(r"""(?:<function=|"name": *"|\btool '|\bfor tool |^(?=[\w.-]+[({]))([\w.-]+)""")
_FILTERED = re.compile(
    r"(input|prompt|content|message|request) (was|has been) flagged|requires moderation"
    r"|content management policy|blocked by content filter",
    re.IGNORECASE,
)
_UNKNOWN_REFERENCE = re.compile(
    r"\b(item|response|conversation|file|container|vector store)s? (with id|not found|'[^']*' not found)",
    re.IGNORECASE,
)
_WRONG_KEY = re.compile(r"invalid.api.key|incorrect api key|api key (not valid|expired)", re.IGNORECASE)
_WRONG_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|not a valid model"
    r"|\bmodel\b:? (\S+ )?(is |was )?(not found|does not exist|not exist)",
    re.IGNORECASE,
)
_ACCOUNT_CLOSED = re.compile(
    r"\b(organi[sz]ation|account|workspace) (has been|is|was) (disabled|suspended|deactivated|archived)"
    r"|user location is not supported",
    re.IGNORECASE,
)
_TRANSIENT_STATUSES = (408, 409, 424, 425, 429, 498, 499)


class Failure(Exception):
    """One attempt at a request failed. The text is the server's, and may hold a key."""

    def __init__(
        self, error: object, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        """`error` is our own text, an error body, or an error event of a stream."""
        body = _innermost(error)
        self.status = status
        self.headers = headers or {}
        self.message = str(body.get("message") or body.get("detail") or error or "")
        self.parameter = str(body.get("param") or "")
        self.generation = str(body.get("failed_generation") or "")
        """What the model wrote, where the server rejected that."""
        details = body.get("details")
        codes = (isinstance(details, dict) and details.get("error_code"), body.get("code"), body.get("type"))
        self.codes = [code for code in codes if isinstance(code, str)]
        """The most exact comes first."""
        super().__init__(self.message)

    def names_field(self, fields: Collection[str]) -> str | None:
        """Which of these request fields the server complains of, if any."""
        for name in fields:
            named = re.escape(name)
            if re.match(rf"{named}\b", self.parameter) or re.search(
                rf"""^{named}[:.]|['"`]{named}['"`.]|: {named}\b""", self.message[:_LONGEST_TEXT]
            ):
                return name
        return None

    def quoted(self) -> str:
        """One line, cut between words so that no half of a key escapes masking."""
        words = " ".join(self.message.split())
        if len(words) > _LONGEST_QUOTE:
            words = words[:_LONGEST_QUOTE].rpartition(" ")[0] + " …"
        line = "".join(char if char.isprintable() else " " for char in words)
        return f"HTTP {self.status}: {line}" if self.status else line


class Unreachable(Failure):
    """No connection could be made."""


class Unreadable(Failure):
    """A request or a reply is JSON, but not in its API's format."""


def whose_fault(failure: Failure, *, first_request: bool = False) -> Blame:
    """In the `first_request` of a conversation, the model has written nothing that could fill its context."""
    words = failure.message[:_LONGEST_TEXT]
    fault = _by_code(failure.codes) or _by_status_and_wording(failure, words)
    if first_request and fault in (Blame.CONTEXT_FULL, Blame.REQUEST) and _asks_for_too_much_output(words):
        return Blame.OUTPUT_LIMIT
    return fault


def reply_instead(failure: Failure, fault: Blame) -> Reply | None:
    """The model's own fault as the reply that another server would have sent. Its calls must not be run."""
    cause = failure.quoted()
    if fault is Blame.BROKEN_CALL:
        named = _CALLED_TOOL.search(f"{failure.generation[:_LONGEST_TEXT]}\n{cause}")
        call = ToolCall("", named[1] if named else "unknown", failure.generation)
        return Reply(Message("assistant", calls=(call,)), cause=cause)
    return Reply(Message("assistant"), STOPS[fault], cause=cause) if fault in STOPS else None


def _by_code(codes: list[str]) -> Blame | None:
    exact = (code for code in codes if code not in _VAGUE_CODES)
    return next((fault for code in exact for fault, known in _BY_CODE.items() if known.fullmatch(code)), None)


def _by_status_and_wording(failure: Failure, words: str) -> Blame:
    status = failure.status
    if status == 402 or _NO_CREDIT.search(words):
        return Blame.CREDIT
    if _ACCOUNT_CLOSED.search(words):
        return Blame.BARRED
    if status in _TRANSIENT_STATUSES:
        return Blame.OUTAGE
    # llama.cpp and Ollama report these two with a 500.
    if _CONTEXT_FULL.search(words):
        return Blame.CONTEXT_FULL
    if _BROKEN_CALL.search(words):
        return Blame.BROKEN_CALL
    if status is not None and status >= 500:
        return Blame.OUTAGE
    if _UNKNOWN_REFERENCE.search(words) and not _WRONG_MODEL.search(words):
        return Blame.REQUEST
    if status in (404, 405) or _WRONG_MODEL.search(words):
        return Blame.MODEL
    if failure.codes or status:  # otherwise the words are ours, and may quote a page of any kind
        if _FILTERED.search(words):  # OpenRouter answers 403, but to this conversation alone
            return Blame.REFUSED
        if status in (401, 403) or _WRONG_KEY.search(words):
            return Blame.KEY
    return Blame.REQUEST if status or any("invalid" in code for code in failure.codes) else Blame.OUTAGE


def _asks_for_too_much_output(words: str) -> bool:
    if counts := _TOKEN_COUNTS.search(words):
        return int(counts[2]) < int(counts[1])  # the prompt alone would have fitted
    return bool(_OUTPUT_FIELD.search(words) and _TOO_LARGE.search(words))


def _innermost(error: object) -> Mapping[str, object]:
    if isinstance(error, list) and error:  # Gemini
        return _innermost(error[0])
    if isinstance(error, dict):
        return _innermost(error["error"]) if error.get("error") and "message" not in error else error
    return {"message": error}
