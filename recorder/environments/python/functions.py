"""Turns the functions of a user's file into tools: the signature and docstring give the schema."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from docstring_parser import parse as parse_docstring
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic_core import to_jsonable_python

from providers.protocol import ToolSpec
from recorder.environments.protocol import ToolResult
from recorder.errors import BadInput, TrialFault, describe
from recorder.inputs.python_files import load_module
from recorder.state.codec import Json, NotJson, check, dumps, loads


@dataclass(frozen=True, slots=True)
class FunctionTool:
    spec: ToolSpec
    function: Callable[..., Any]
    arguments: type[BaseModel]
    is_async: bool
    parameters: tuple[str, ...]
    """The name of each field of `arguments`, in order."""

    def bind(self, args: dict[str, Json]) -> dict[str, Any] | ToolResult:
        """Keyword arguments that share nothing with `args`, or the error that the agent should read."""
        try:
            # Strict, so that "3" is not quietly stored as 3; from JSON, so that a date may be text.
            parsed = self.arguments.model_validate_json(dumps(args), strict=True)
        except ValidationError as invalid:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
            return ToolResult(error=f"Invalid arguments for {self.spec.name}. {'; '.join(faults)}")
        # An integer stays one even where the tool accepts a float, so 5 is not stored as 5.0.
        given = {
            name: args[name] if type(value) is float else value
            for name, value in zip(self.parameters, vars(parsed).values(), strict=True)
            if name in args
        }
        return given | extra if (extra := parsed.model_extra) else given


def load_functions(file: Path, first_parameter: str) -> dict[str, FunctionTool]:
    """Each public function of the file whose first parameter has this name."""
    tools = {}
    for name, function in _offered(load_module(file), first_parameter).items():
        try:
            tools[name] = _tool(name, function, list(inspect.signature(function).parameters.values())[1:])
        except Exception as error:
            line = inspect.unwrap(function).__code__.co_firstlineno
            cause = describe(error).splitlines()[0]
            raise BadInput(f"no JSON schema can be made for {name}: {cause}", file, line) from None
    if not tools:
        raise BadInput(
            f"holds no tool: no public function has `{first_parameter}` as its first parameter", file
        )
    return tools


def result_of(tool: str, returned: object) -> ToolResult:
    """A copy of what a function returned, since it may be part of the live state."""
    if isinstance(returned, str):
        return ToolResult(returned)
    try:
        check(returned)
    except NotJson:
        try:
            returned = to_jsonable_python(returned, inf_nan_mode="strings")
            check(returned)
        except ValueError as error:
            raise TrialFault(f"the tool {tool} returned something that is not JSON: {error}") from None
    return ToolResult(loads(dumps(returned)))


def failure_of(error: BaseException) -> ToolResult:
    return ToolResult(error=describe(error))


def _offered(module: ModuleType, first_parameter: str) -> dict[str, Callable[..., Any]]:
    """An imported helper is kept from the agent, unless `__all__` names it or the file only gathers tools."""
    fitting = {
        name: function
        for name, function in vars(module).items()
        if not name.startswith("_")
        and callable(function)
        and inspect.isfunction(inspect.unwrap(function))
        and next(iter(inspect.signature(function).parameters), None) == first_parameter
    }
    imported = {name for name, function in fitting.items() if _is_imported(function, module)}
    hidden = imported - set(getattr(module, "__all__", ())) if len(imported) < len(fitting) else set()
    return {name: function for name, function in fitting.items() if name not in hidden}


def _is_imported(function: Callable[..., Any], module: ModuleType) -> bool:
    """False for what a factory or a decorator from elsewhere made for this file."""
    home = inspect.getmodule(function)
    return home not in (None, module) and any(each is function for each in vars(home).values())


def _tool(name: str, function: Callable[..., Any], parameters: list[inspect.Parameter]) -> FunctionTool:
    docstring = parse_docstring(inspect.getdoc(function) or "")
    notes = {parameter.arg_name: parameter.description for parameter in docstring.params}
    hints = get_type_hints(function, include_extras=True)
    # Fields are numbered, with the real name as an alias, since `json` or `copy` would shadow pydantic's own.
    fields: dict[str, Any] = {
        f"field_{index}": (
            hints.get(parameter.name, Any),
            Field(
                ... if parameter.default is parameter.empty else parameter.default,
                alias=parameter.name,
                description=notes.get(parameter.name),
            ),
        )
        for index, parameter in enumerate(parameters)
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    model = create_model(name, __config__=ConfigDict(extra="allow" if open_ended else "forbid"), **fields)
    schema = model.model_json_schema()
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    spec = ToolSpec(name, (docstring.description or "").strip(), schema)
    return FunctionTool(
        spec,
        function,
        model,
        inspect.iscoroutinefunction(function),
        tuple(str(each.alias) for each in model.model_fields.values()),
    )
