"""Reads calls that a model writes in its text, as JSON, as labelled fields or as Python, and their results.

Such an agent describes its tools in the prompt and parses the reply itself. Nothing here runs any code.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from providers.protocol import ToolCall, ToolSpec
from recorder.messages.entries import Result, tool_call
from recorder.messages.reader import plain_text, reads_as_an_error
from recorder.records.coverage import BlindSpot
from recorder.state.codec import Json

CODE = "python"
"""The tool of a step that is a whole block of code, since the calls in it could not be listed."""
TRACE_THEM = "put @traced on the agent's tools"

_ENDINGS = {"final_answer", "finish", "submit", "Final Answer"}
"""Frameworks offer these as tools, but they only end the turn."""
_NAMES = ("name", "tool", "tool_name", "action", "next_tool_name")
_ARGUMENTS = ("arguments", "args", "parameters", "input", "action_input", "tool_input", "next_tool_args")
_NOT_PARSED = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_LONGEST_PYTHON_OBJECT = 10_000
_MOST_BRACES = 200

# How smolagents, LlamaIndex and DSPy describe a tool in the prompt.
_FUNCTION = re.compile(r'^[ \t]*def (\w+)\((.*)\)(?: -> .+)?:\s+"""', re.MULTILINE)
_DESCRIBED = (
    re.compile(r"^> Tool Name: (\S+)\n(?s:.*?)^Tool Args: ", re.MULTILINE),
    re.compile(r'(?:\(\d+\) |")([\w.-]+)(?:, whose description is <desc>.*?</desc>)?\. It takes arguments '),
)
_LABELLED = re.compile(
    r"^(?:Action:|\[\[ ## next_tool_name ## \]\]|<next_tool_name>)\s*['\"`]?([\w.-]+).*(?:\n.*)??\s*"
    r"^(?:Action Input:|\[\[ ## next_tool_args ## \]\]|<next_tool_args>)\s*(?:```\w*\s*)?",
    re.MULTILINE,
)
# The closing tag is a stop sequence, so a reply usually lacks it.
_CODE_BLOCKS = (
    re.compile(r"<code>(.*?)(?:</code>|\Z)", re.DOTALL),
    re.compile(r"```(?:python|py)\b(.*?)(?:\n```|\Z)", re.DOTALL),
)
_OBSERVATION = re.compile(
    r"^(?:(?:user: )?Observation:|\[\[ ## observation_\d+ ## \]\]|<observation_\d+>|<tool_response>)\s*"
    r"(.*?)\s*(?=^Thought:|^assistant:|^Respond with |^\[\[ ## |</observation_|</tool_response>|\Z)",
    re.DOTALL | re.MULTILINE,
)
_CALL_ID_LINE = re.compile(r"\ACall id: \S+\n")
_BRANCHES = (ast.If, ast.IfExp, ast.BoolOp, ast.Match, ast.For, ast.While, ast.Try, ast.With, ast.Lambda)
_BODIES = (ast.FunctionDef, ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class WrittenCall(NamedTuple):
    call: ToolCall
    unseen: tuple[BlindSpot, ...] = ()
    """What the text does not show of the calls that it makes."""
    presumed: BlindSpot | None = None
    """For a tool that the prompt does not describe in a known form, where the text may be no call at all."""


def tools_in_prompt(prompt: str) -> list[ToolSpec]:
    """The tools that a prompt describes in a form that is known. Only names of arguments are kept."""
    found: dict[str, list[str]] = {}
    for function in _FUNCTION.finditer(prompt) if "final_answer" in prompt else ():
        found[function[1]] = re.findall(r"(?:^|, )(\w+):", function[2])
    for pattern in _DESCRIBED if "Tool Args: " in prompt or "It takes arguments" in prompt else ():
        for tool in pattern.finditer(prompt):
            schema = _object_at(prompt, tool.end())[0] or {}
            found[tool[1]] = list(schema.get("properties", schema))
    return [ToolSpec(name, "", {"properties": {each: {} for each in names}}) for name, names in found.items()]


def expects_code(prompt: str, described: Sequence[ToolSpec]) -> bool:
    return any(tool.name == "final_answer" for tool in described) and bool(_FUNCTION.search(prompt))


def written_calls(
    text: str, prompt: str, described: Sequence[ToolSpec], offered: Sequence[ToolSpec] = ()
) -> list[WrittenCall]:
    """The calls in a reply. Each is to a tool that the request offers, or else that its prompt names."""
    known = {tool.name for tool in described}
    if expects_code(prompt, described):
        return _calls_in_code(_code_in(text), described)
    calls = []
    for name, arguments in list(_labelled_calls(text)) or _json_calls(list(_objects_in(text))):
        is_named = (
            any(tool.name == name for tool in offered)
            if offered
            else re.search(rf"\b{re.escape(name)}\b", prompt)
        )
        if is_named and name not in _ENDINGS:
            why = "a reply's text looks like one, and nothing shows whether it was run"
            calls.append(
                WrittenCall(
                    tool_call("", name, arguments), (), None if name in known else unknown_calls(name, why)
                )
            )
    return calls


def written_results(calls: Sequence[ToolCall], told: Sequence[str]) -> list[Result]:
    """A result for each call, from the messages that follow their reply. Calls may have to share one."""
    if not told:
        return []
    text = "\n".join(told)
    listed = next(
        (found["tool_call_results"] for found in _objects_in(text) if "tool_call_results" in found), None
    )
    if (
        isinstance(listed, list)
        and len(listed) >= len(calls)
        and all(isinstance(each, dict) for each in listed)
    ):
        results = [
            (plain_text(each.get("value")), bool(each.get("is_error"))) for each in listed[: len(calls)]
        ]
    else:
        # Some frameworks repeat all earlier observations in one message.
        observed = _OBSERVATION.findall(text) or [_CALL_ID_LINE.sub("", text)]
        failed = bool(re.search(r"^Call id: \S+\nError:", text, re.MULTILINE))
        own = (
            observed[len(observed) - len(calls) :]
            if len(observed) >= len(calls)
            else observed[-1:] * len(calls)
        )
        results = [(each, failed) for each in own]
    return [Result("", each, each if failed or reads_as_an_error(each) else None) for each, failed in results]


def holds_a_result(messages: Sequence[str]) -> bool:
    return any(_OBSERVATION.search(text) for text in messages)


def unknown_calls(tool: str, why: str) -> BlindSpot:
    return BlindSpot(f"the calls to {tool} are not known, since {why}", TRACE_THEM, "calls", tool=tool)


def _labelled_calls(text: str) -> Iterator[tuple[str, Json]]:
    """Frameworks run the first action alone, and take input that is no object as one text."""
    if found := _LABELLED.search(text):
        arguments, rest = _object_at(text, found.end())[0], text[found.end() :]
        yield found[1], {"input": rest.partition("\n")[0].strip(' "')} if arguments is None else arguments


def _json_calls(value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict):
        name = next((value[key] for key in _NAMES if isinstance(value.get(key), str)), None)
        arguments = next((key for key in _ARGUMENTS if key in value), None)
        if name and arguments:
            yield name, value[arguments]
            return
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _json_calls(item)


def _objects_in(text: str) -> Iterator[dict[str, Json]]:
    position = 0
    for _ in range(_MOST_BRACES):
        if (position := text.find("{", position)) < 0:
            return
        found, end = _object_at(text, position)
        if found:
            yield found
        position = end


def _object_at(text: str, start: int) -> tuple[dict[str, Json] | None, int]:
    """The object that begins here, as JSON or as Python on one line, and where to go on reading."""
    if text.startswith("{", start):
        with suppress(*_NOT_PARSED):
            return json.JSONDecoder(strict=False).raw_decode(text, start)
        depth = 0
        for brace in re.compile(r"[{}\n]").finditer(text, start, start + _LONGEST_PYTHON_OBJECT):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0 or brace[0] == "\n":
                with suppress(*_NOT_PARSED):
                    return dict(_literal(_parsed(text[start : brace.end()], "eval"))), brace.end()
                break
    return None, start + 1


def _code_in(text: str) -> str:
    with suppress(*_NOT_PARSED, LookupError):
        text = str(json.loads(text)["code"])
    blocks = next(filter(None, (pattern.findall(text) for pattern in _CODE_BLOCKS)), [text])
    return "\n\n".join(block.strip() for block in blocks)


def _calls_in_code(code: str, tools: Sequence[ToolSpec]) -> list[WrittenCall]:
    """Code that calls tools one after another gives those calls. Any other code is one call."""
    try:
        statements = list(ast.iter_child_nodes(_parsed(code, "exec")))
    except _NOT_PARSED:
        return []
    parameters = {t.name: list(t.parameters.get("properties", ())) for t in tools if t.name not in _ENDINGS}
    named = [node.id for each in statements for node in ast.walk(each) if isinstance(node, ast.Name)]
    named = [name for name in named if name in parameters]
    calls: list[WrittenCall] = []
    constants: dict[str, ast.expr] = {}
    for statement in statements:
        for node in _calls_that_run(statement):
            unpacks = any(isinstance(each, ast.Starred) for each in node.args) or not all(
                k.arg for k in node.keywords
            )
            if isinstance(node.func, ast.Name) and node.func.id in parameters and not unpacks:
                calls.append(_code_call(node, node.func.id, parameters[node.func.id], constants))
        _track_constants(statement, constants)
    if calls and len(calls) == len(named):
        return calls
    if not named and all(map(_only_answers, statements)):
        return []
    why = "the model's code does not call it just once and plainly"
    return [
        WrittenCall(
            tool_call("", CODE, {"code": code}),
            tuple(unknown_calls(name, why) for name in dict.fromkeys(named)),
        )
    ]


def _calls_that_run(node: ast.AST) -> Iterator[ast.Call]:
    """The calls that are made exactly once if this is run, in their order."""
    if not isinstance(node, _BRANCHES + _BODIES):
        for child in ast.iter_child_nodes(node):
            yield from _calls_that_run(child)
        if isinstance(node, ast.Call):
            yield node


def _code_call(node: ast.Call, tool: str, names: list[str], constants: dict[str, ast.expr]) -> WrittenCall:
    """An argument that is computed is recorded as its source."""
    given = [
        *zip(names, node.args, strict=False),
        *((str(each.arg), each.value) for each in node.keywords),
    ]
    arguments, unseen = {}, []
    for name, value in given:
        try:
            arguments[name] = _literal(
                constants.get(value.id, value) if isinstance(value, ast.Name) else value
            )
        except _NOT_PARSED:
            arguments[name] = {"code": ast.unparse(value)}
            cause = f"the model's code computes the argument {name} of {tool}"
            unseen.append(BlindSpot(cause, TRACE_THEM, "calls", tool=tool, argument=name))
    return WrittenCall(tool_call("", tool, arguments), tuple(unseen))


def _track_constants(statement: ast.AST, constants: dict[str, ast.expr]) -> None:
    """Keeps the variables that hold one plain value, which nothing but an assignment can change."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            constants.pop(node.id, None)
    match statement:
        case ast.Assign([ast.Name(name)], ast.Constant() as value):
            constants[name] = value


def _only_answers(statement: ast.AST) -> bool:
    functions = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    return all(isinstance(each, ast.Name) and each.id in (*_ENDINGS, "print") for each in functions)


def _parsed(source: str, mode: str) -> ast.AST:
    with warnings.catch_warnings(action="ignore"):  # such as for an unknown escape in a text
        return ast.parse(source, mode=mode)


def _literal(node: ast.AST) -> Json:
    """Raises for a value that is computed, or that JSON cannot hold."""
    return json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))
