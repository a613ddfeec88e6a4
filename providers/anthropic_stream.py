"""Puts a streamed Anthropic message together."""

import json

from providers.json_text import Document, without_nulls

_GROWING_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


class AnthropicAssembler:
    def __init__(self) -> None:
        self.text = ""
        self._blocks: dict[int, Document] = {}
        self._inputs: dict[int, str] = {}
        self._usage: Document = {}
        self._id: str | None = None
        self._stop_reason: str | None = None

    def add(self, event: Document) -> None:
        kind = event.get("type")
        if kind == "message_start":
            self._id = event["message"].get("id")
            self._usage = dict(event["message"].get("usage") or {})
        elif kind == "content_block_start":
            block = self._blocks[event["index"]] = event["content_block"]
            if block["type"] == "text":
                self.text += block.get("text", "")
        elif kind == "content_block_delta":
            self._add_delta(event["index"], event["delta"])
        elif kind == "message_delta":
            self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
            self._usage.update(without_nulls(event.get("usage") or {}))  # running totals

    def finished(self) -> Document | None:
        if self._stop_reason is None:
            return None
        for index, written in self._inputs.items():
            block = self._blocks[index]
            # The agent's own call stays text, which may be broken. A server's tool goes back as an object.
            if block["type"] == "tool_use":
                block["input"] = written
            elif self._stop_reason != "max_tokens":
                block["input"] = json.loads(written)
        return {
            "id": self._id,
            "content": list(self._blocks.values()),
            "stop_reason": self._stop_reason,
            "usage": self._usage,
        }

    def _add_delta(self, index: int, delta: Document) -> None:
        block, kind = self._blocks[index], delta["type"]
        if field := _GROWING_FIELDS.get(kind):
            block[field] = (block.get(field) or "") + delta[field]
            if field == "text":
                self.text += delta[field]
        elif kind == "input_json_delta" and delta["partial_json"]:
            self._inputs[index] = self._inputs.get(index, "") + delta["partial_json"]
        elif kind == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
