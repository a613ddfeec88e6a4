"""Puts a streamed chat completion together."""

from providers.json_text import Document, as_written, is_json_object, without_nulls

REASONING_FIELDS = ("reasoning_content", "reasoning")


def split_content(content: str | list[Document] | None) -> tuple[str, str]:
    """The text and the reasoning. Mistral gives both as a list of parts."""
    if content is None or isinstance(content, str):
        return content or "", ""
    text = "".join(part["text"] for part in content if part.get("type") == "text")
    thoughts = (split_content(part["thinking"])[0] for part in content if part.get("type") == "thinking")
    return text, "".join(thoughts)


class ChatAssembler:
    def __init__(self) -> None:
        self.text = ""
        self._thoughts = ""
        self._fields: Document = {}
        self._calls: list[Document] = []
        self._open_calls: dict[int | None, Document] = {}
        self._finish_reason: str | None = None
        self._usage: Document | None = None

    def add(self, event: Document) -> None:
        self._usage = event.get("usage") or self._usage
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                self._finish_reason = choice.get("finish_reason") or self._finish_reason
                self._add_delta(choice.get("delta") or {"content": choice.get("text")})

    def finished(self) -> Document | None:
        if self._finish_reason is None:
            return None
        content = [{"type": "thinking", "thinking": self._thoughts}, {"type": "text", "text": self.text}]
        message = {**self._fields, "content": content, "tool_calls": self._calls}
        return {"choices": [{"message": message, "finish_reason": self._finish_reason}], "usage": self._usage}

    def _add_delta(self, delta: Document) -> None:
        text, thoughts = split_content(delta.get("content"))
        self.text += text
        self._thoughts += thoughts
        for name in (*REASONING_FIELDS, "refusal"):
            if delta.get(name) is not None:
                self._fields[name] = self._fields.get(name, "") + delta[name]
        if delta.get("extra_content"):
            self._fields["extra_content"] = delta["extra_content"]
        for piece in delta.get("reasoning_details") or ():
            _add_reasoning_detail(self._fields.setdefault("reasoning_details", []), piece)
        for piece in delta.get("tool_calls") or ():
            self._add_to_call(piece)
        if function := delta.get("function_call"):  # the older form, with one call and no id
            self._add_to_call({"function": function})

    def _add_to_call(self, piece: Document) -> None:
        function = piece.get("function") or {}
        name, arguments = function.get("name") or "", as_written(function.get("arguments"))
        call = self._open_calls.get(piece.get("index"))
        if call is None or (name and _is_another_call(call, piece.get("id"), arguments)):
            call = self._open_calls[piece.get("index")] = {"function": {"name": "", "arguments": ""}}
            self._calls.append(call)
        for field in ("id", "extra_content"):
            call[field] = call.get(field) or piece.get(field)
        if name != call["function"]["name"]:  # some servers repeat it in every piece
            call["function"]["name"] += name
        call["function"]["arguments"] += arguments


def _is_another_call(call: Document, call_id: str | None, arguments: str) -> bool:
    """Gemini and Ollama give parallel calls one index or none, and not always an id."""
    if call_id and call["id"] and call_id != call["id"]:
        return True
    return bool(arguments.strip()) and is_json_object(call["function"]["arguments"])


def _add_reasoning_detail(details: list[Document], piece: Document) -> None:
    """OpenRouter streams a block in pieces, with its signature in the last, and wants it back whole."""
    last = details[-1] if details else {}
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    if field and all(last.get(name) == piece.get(name) for name in ("type", "index")):
        joined = (last.get(field) or "") + (piece.get(field) or "")
        last.update(without_nulls(piece), **{field: joined})
    else:
        details.append(piece)
