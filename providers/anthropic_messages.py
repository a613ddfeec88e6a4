"""Anthropic's Messages API."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import orjson

from providers.access import NO_KEY, Access
from providers.anthropic_stream import AnthropicAssembler
from providers.api_provider import ApiProvider
from providers.endpoint import Endpoint, client_options
from providers.failures import Failure
from providers.history import EMPTY, with_calls
from providers.json_text import Document, as_written, without_nulls
from providers.outages import Outages
from providers.protocol import Message, ProviderError, Reply, Request, Stop, ToolCall, ToolSpec, Usage
from providers.usage import added, tokens

DEFAULT_MAX_TOKENS = 16_000
MOST_PAUSES = 20

_STOPS: dict[str, Stop] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}
# What a request may hold of these blocks. Blocks of any other type go back whole.
_ACCEPTED_FIELDS = {"text": ("type", "text", "citations"), "tool_use": ("type", "caller", "toolset_name")}


class AnthropicProvider(ApiProvider):
    prefix = "anthropic"

    def _connect(self) -> Endpoint:
        import anthropic  # slow, and reading a relayed reply does without it

        access = Access.find(
            self._settings.base_url, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"
        )
        # The path holds /v1, but people give the URL that they use for OpenAI.
        base_url = access.address and access.address.rstrip("/").removesuffix("/v1")
        key = access.key or (NO_KEY if base_url else None)
        credential = "auth_token" if access.key_variable == "ANTHROPIC_AUTH_TOKEN" else "api_key"
        options = {credential: key, **client_options(self._settings, access)}
        try:
            client = anthropic.AsyncAnthropic(base_url=base_url, **options)
        except anthropic.AnthropicError as error:  # a profile that it cannot load
            raise access.missing_key() from error
        if key is None and client.credentials is None:
            raise access.missing_key()
        return Endpoint(client, anthropic.AnthropicError, "/v1/messages", access)

    def _assembler(self) -> AnthropicAssembler:
        return AnthropicAssembler()

    def _write(self, system: str, messages: list[Message], tools: Sequence[ToolSpec]) -> Document:
        options = self._settings.options
        instructions = [_text_block(system)] if system.strip() else []
        described = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in tools
        ]
        turns = _write_turns(messages)
        if "cache_control" not in options:
            # One mark for what all trials share, and one for this conversation so far.
            for blocks in filter(None, (instructions or described, turns[-1]["content"])):
                blocks[-1]["cache_control"] = {"type": "ephemeral"}
        thinking = options.get("thinking")
        budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
        return {
            "max_tokens": DEFAULT_MAX_TOKENS + (budget if isinstance(budget, int) else 0),
            "system": instructions or None,
            "messages": turns,
            "tools": described,
        }

    def _read(self, document: Document) -> Reply:
        return read_reply(document)

    async def _exchange(self, body: Document, request: Request, outages: Outages) -> Reply:
        """A paused turn is sent back until it ends, and counts as one reply."""
        text = reasoning = ""
        blocks: list[Document] = []
        usage: Usage | None = None

        def show(latest: str) -> None:
            if request.on_text:
                request.on_text(text + latest)

        for _ in range(MOST_PAUSES + 1):
            so_far = [{"role": "assistant", "content": blocks}] if blocks else []
            sent = {**body, "messages": [*body["messages"], *so_far]}
            reply = await super()._exchange(sent, replace(request, on_text=show), outages)
            native = reply.message.native or {}
            text += reply.message.text
            reasoning = "\n\n".join(filter(None, (reasoning, reply.message.reasoning)))
            blocks += native.get("blocks", ())
            usage = added(usage, reply.usage)
            if not native.get("paused"):
                plain = all(block["type"] in _ACCEPTED_FIELDS for block in blocks)
                message = replace(
                    reply.message,
                    text=text,
                    reasoning=reasoning,
                    native=None if plain else {"blocks": blocks},
                )
                return replace(reply, message=message, usage=usage)
        raise ProviderError(f"{self._model} paused one turn more than {MOST_PAUSES} times.")


def read_reply(document: Document) -> Reply:
    reason = document.get("stop_reason") or ""
    if reason in ("schema_enforcement_failed", "server_timeout"):
        raise Failure(f"the server gave up on the reply ({reason})")
    blocks = document["content"]
    kept = [_accepted(block) for block in blocks if block["type"] != "text" or block["text"].strip()]
    calls = tuple(_read_call(block) for block in blocks if block["type"] == "tool_use")
    native: Document = {"blocks": kept}
    if reason == "pause_turn" and not calls:
        native["paused"] = True
    message = Message(
        "assistant",
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        "\n\n".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
        calls,
        native=native,
    )
    return Reply(message, _STOPS.get(reason, "done"), _read_usage(document.get("usage")))


def _write_turns(messages: list[Message]) -> list[Document]:
    """Turns alternate and begin with the user's. The results of parallel calls share one."""
    turns: list[Document] = []
    if messages[0].role == "assistant":
        turns.append({"role": "user", "content": [_text_block(EMPTY)]})
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _write_blocks(message)
    return turns


def _write_blocks(message: Message) -> Iterator[Document]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}
        yield {**result, "is_error": True} if message.is_error else result
        return
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": orjson.Fragment(call.arguments)}
        for call in message.calls
    ]
    said = [_text_block(message.text)] if message.text.strip() else []
    yield from with_calls(message.native["blocks"] if message.native else said, "tool_use", calls)


def _text_block(text: str) -> Document:
    return {"type": "text", "text": text}


def _accepted(block: Document) -> Document:
    fields = _ACCEPTED_FIELDS.get(block["type"])
    return without_nulls({name: block.get(name) for name in fields}) if fields else block


def _read_call(block: Document) -> ToolCall:
    return ToolCall(str(block.get("id") or ""), str(block.get("name") or ""), as_written(block.get("input")))


def _read_usage(counts: Document | None) -> Usage | None:
    if not counts:
        return None
    cached, written = tokens(counts, "cache_read_input_tokens"), tokens(counts, "cache_creation_input_tokens")
    usage: Usage | None = Usage(
        input_tokens=tokens(counts, "input_tokens") + cached + written,  # theirs leaves the cache out
        output_tokens=tokens(counts, "output_tokens"),
        cached_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=tokens(counts.get("output_tokens_details"), "thinking_tokens"),
    )
    for iteration in counts.get("iterations") or ():
        if iteration.get("type") == "compaction":  # the totals leave these out
            usage = added(usage, _read_usage(iteration))
    return usage
