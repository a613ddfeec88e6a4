"""The keys of the `http` kind, and the tools that are written among them."""

from typing import Self

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from pydantic import Field, model_validator
from referencing import Registry
from referencing.exceptions import Unresolvable

from providers.protocol import ToolSpec
from recorder.environments.http.operations import Operation
from recorder.environments.http.styles import Parameter
from recorder.environments.system.http_client import names_in
from recorder.environments.system.services.settings import Text
from recorder.environments.system.settings import Method, ServerConfig
from recorder.environments.system.sources.settings import StateSource
from recorder.errors import TrialFault
from recorder.state.codec import Json
from recorder.state.values import ABSENT
from recorder.suite.model import Section


class HttpTool(Section):
    """Arguments fill `{NAME}`. The rest go in the query for GET, HEAD and DELETE, or else in a JSON body."""

    method: Method = "GET"
    path: str
    description: str = ""
    parameters: dict[str, Json] | None = None
    """A JSON Schema for the arguments, or only its `properties`."""
    query: list[str] = []
    """Arguments that go in the query whatever the method."""
    body: Json = Field(default=None, alias="json")
    """The body, with `{NAME}` where an argument goes."""
    headers: dict[str, Text | None] = {}


class HttpConfig(ServerConfig):
    base_url: str
    openapi: str | None = None
    """An OpenAPI 3 or Swagger 2 file. Each operation is a tool."""
    tools: dict[str, HttpTool] = {}
    """Tools by name. One replaces the operation of the same name."""

    @model_validator(mode="after")
    def _has_tools(self) -> Self:
        if not (self.openapi or self.tools):
            raise ValueError("give openapi or tools")
        for tool in self.own_tools():
            raise ValueError(f"{tool!r} would be an MCP tool; a path starts with '/'")
        return self

    def server_url(self) -> str:
        return self.base_url

    def _shorthand(self, text: str) -> StateSource:
        return StateSource(get=text)


def declared_operation(name: str, tool: HttpTool) -> Operation:
    """Raises ValueError."""
    schema = _schema(tool)
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"tools.{name}.parameters is not a JSON Schema: {error.message}") from None
    slots = dict.fromkeys(names_in([tool.path, tool.body, tool.headers]), Parameter("template"))
    slots |= dict.fromkeys(tool.query, Parameter("query"))
    others = None
    if tool.body is None:
        others = Parameter("query" if tool.method in ("GET", "HEAD", "DELETE") else "field")
    elif unused := schema["properties"].keys() - slots.keys():
        raise ValueError(
            f"tools.{name}: the parameter {min(unused)!r} is not used in path, query, headers or json"
        )
    body = tool.body if tool.body is not None else {} if others == Parameter("field") else ABSENT
    spec = ToolSpec(name, tool.description or f"{tool.method} {tool.path.partition('?')[0]}", schema)
    return Operation(spec, tool.method, tool.path, slots, others, body, headers=tool.headers)


def check_arguments(spec: ToolSpec, args: dict[str, Json]) -> None:
    """Raises ValueError."""
    validator = Draft202012Validator(spec.parameters, registry=Registry())  # so no `$ref` is fetched
    try:
        error = best_match(validator.iter_errors(args))
    except Unresolvable as unresolved:
        raise TrialFault(
            f"the parameters of {spec.name} refer to {unresolved.ref}, which is not there"
        ) from None
    if error:
        raise ValueError(": ".join(filter(None, (".".join(map(str, error.absolute_path)), error.message))))


def _schema(tool: HttpTool) -> dict[str, Json]:
    given = tool.parameters or {}
    if given.get("type") != "object" and not isinstance(given.get("properties"), dict):
        given = {"properties": {k: {"type": v} if isinstance(v, str) else v for k, v in given.items()}}
    properties, required = given.get("properties", {}), given.get("required", [])
    if not isinstance(properties, dict) or not isinstance(required, list):
        return given  # for `check_schema` to complain of
    in_path = names_in(tool.path)
    implied: dict[str, Json] = {name: {} for name in (*names_in([tool.body, tool.headers]), *tool.query)}
    implied |= {name: {"type": ["string", "integer"]} for name in in_path}
    return {
        "type": "object",
        **given,
        "properties": implied | properties,
        "required": [*required, *(name for name in in_path if name not in required)],
    }
