"""Tools that are written in the suite."""

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from providers.protocol import ToolSpec
from recorder.environments.http.operations import Operation
from recorder.environments.http.settings import HttpTool
from recorder.environments.http.styles import Parameter
from recorder.environments.system.http_client import names_in
from recorder.errors import TrialFault
from recorder.state.codec import Json
from recorder.state.values import ABSENT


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
