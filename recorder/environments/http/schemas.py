"""Turns the schemas of an OpenAPI file into JSON Schema that stands alone, as a model's tool needs it."""

from urllib.parse import unquote

from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import parse_path
from recorder.state.values import ABSENT

# Schemas that refer to each other grow exponentially when written out. Past these, any value is allowed.
_MOST_NODES = 2000
_DEEPEST = 12
_DROPPED = {"xml", "externalDocs", "discriminator", "example", "nullable", "readOnly", "writeOnly", "$id"}
_SUBSCHEMAS = {"items", "prefixItems", "additionalProperties", "not", "allOf", "anyOf", "oneOf"}
_SUBSCHEMAS |= {"if", "then", "else", "contains", "propertyNames"}


def resolved(node: Json, root: Json) -> Json:
    """What a `$ref` leads to, with the keys beside it. Raises ValueError."""
    followed = []
    while isinstance(node, dict) and isinstance(ref := node.get("$ref"), str):
        if not ref.startswith("#"):
            raise ValueError(f"$ref {ref!r} is in another file; bundle the description into one")
        target = Keys().get(root, parse_path(unquote(ref[1:])))
        if target is ABSENT or ref in followed:
            raise ValueError(f"$ref {ref!r} leads nowhere")
        followed.append(ref)
        beside = {key: value for key, value in node.items() if key != "$ref"}
        node = target | beside if isinstance(target, dict) else target
    return node


class Inliner:
    """Writes the `$ref`s of a schema out in place. Each tool needs its own, since it counts its output."""

    def __init__(self, root: Json) -> None:
        self._root, self._room = root, _MOST_NODES

    def schema(self, node: Json, inside: tuple[str, ...] = (), depth: int = 0) -> Json:
        if isinstance(node, list):
            return [self.schema(member, inside, depth) for member in node]
        if not isinstance(node, dict):
            return node
        self._room -= 1
        if isinstance(ref := node.get("$ref"), str):
            if ref in inside or self._room < 0 or depth > _DEEPEST:
                return {}
            node, inside = resolved(node, self._root), (*inside, ref)
            if not isinstance(node, dict):
                return node
        schema = {}
        for key, value in node.items():
            if key in _SUBSCHEMAS:
                schema[key] = self.schema(value, inside, depth + 1)
            elif key in ("properties", "patternProperties"):
                schema[key] = {
                    name: self.schema(member, inside, depth + 1)
                    for name, member in value.items()
                    if not self._is_read_only(member)
                }
            elif key not in _DROPPED and not key.startswith("x-"):
                schema[key] = value
        return _merged(_modernised(schema, node))

    def _is_read_only(self, node: Json) -> bool:
        node = resolved(node, self._root)
        return isinstance(node, dict) and node.get("readOnly") is True


def _modernised(schema: dict[str, Json], original: dict[str, Json]) -> dict[str, Json]:
    if schema.get("type") == "file":
        schema["type"] = "string"
    if (original.get("nullable") or original.get("x-nullable")) and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    required = schema.pop("required", None)
    if isinstance(required, list):
        read_only = original.get("properties", {}).keys() - schema.get("properties", {}).keys()
        schema["required"] = [name for name in required if name not in read_only]
    return schema


def _merged(schema: dict[str, Json]) -> dict[str, Json]:
    """An `allOf` of objects as one object, so that its fields can be a tool's arguments."""
    parts = schema.get("allOf")
    if not parts or not all(isinstance(part, dict) and "properties" in part for part in parts):
        return schema
    merged: dict[str, Json] = {"type": "object", "properties": {}, "required": []}
    for part in (*parts, {key: value for key, value in schema.items() if key != "allOf"}):
        merged |= part | {
            "properties": merged["properties"] | part.get("properties", {}),
            "required": list(dict.fromkeys([*merged["required"], *part.get("required", [])])),
        }
    return merged
