"""Writes a scripted message for an agent that parses calls out of the text, in the form that it asks for."""

import json
import re
from collections.abc import Sequence

from providers.protocol import Message, ToolCall, ToolSpec
from recorder.messages.wire import RelayedRequest
from recorder.messages.written import expects_code
from recorder.state.codec import Json

_THOUGHT = "This is the script's next move."


def as_text(message: Message, request: RelayedRequest) -> Message:
    """The message is returned as it is, unless the request describes its tools in the prompt."""
    tools = {tool.name: tool for tool in request.described}
    if not tools:
        return message
    if expects_code(request.prompt, request.described):
        text = _as_code(message.calls, message.text, structured='"code":' in request.system)
    elif "Action Input" in request.prompt:
        text = _as_action(message.calls, message.text)
    elif "submit" in tools:
        text = _as_fields(message, tools["submit"], request.newest_from_user()[-1])
    else:
        return message
    return Message("assistant", text)


def _as_code(calls: Sequence[ToolCall], answer: str, structured: bool) -> str:
    def source(call: ToolCall) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in json.loads(call.arguments).items())
        return f"print({call.name}({arguments}))"

    code = "\n".join(map(source, calls)) or f"final_answer({answer!r})"
    return json.dumps({"thought": _THOUGHT, "code": code}) if structured else f"<code>\n{code}\n</code>"


def _as_action(calls: Sequence[ToolCall], answer: str) -> str:
    actions = "\n".join(f"Action: {call.name}\nAction Input: {call.arguments}" for call in calls)
    return f"Thought: {_THOUGHT}\n{actions or f'Answer: {answer}'}"


def _as_fields(message: Message, submit: ToolSpec, asking: str) -> str:
    """DSPy's ReAct takes XML, labelled fields or JSON, and its last message says which."""
    calls: list[Json] = [{"name": call.name, "args": json.loads(call.arguments)} for call in message.calls]
    calls = calls or [
        {"name": "submit", "args": dict.fromkeys(submit.parameters["properties"], message.text)}
    ]
    fields = {"next_thought": _THOUGHT, "tool_calls": json.dumps({"tool_calls": calls})}
    if re.search(r"^<tools>", asking, re.MULTILINE):
        return "\n".join(f"<{name}>\n{value}\n</{name}>" for name, value in fields.items())
    if "[[ ## completed ## ]]" in asking:
        return "".join(
            f"[[ ## {name} ## ]]\n{value}\n\n" for name, value in {**fields, "completed": ""}.items()
        )
    return json.dumps({**fields, "tool_calls": {"tool_calls": calls}})
