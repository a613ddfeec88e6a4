"""Tools from an OpenAPI 3 or Swagger 2 file."""

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from providers.protocol import ToolSpec
from recorder.environments.http.operations import FILE, Operation, is_form
from recorder.environments.http.schemas import Inliner, resolved
from recorder.environments.http.styles import Parameter, Place
from recorder.environments.system.http_client import names_in
from recorder.errors import describe
from recorder.limits import MIB
from recorder.state.codec import Json, to_text
from recorder.state.values import ABSENT
from recorder.suite.yaml_reader import read_yaml

_MOST_BYTES = 64 * MIB
_METHODS = ("get", "put", "post", "delete", "patch", "head", "options")
_OURS = {"accept", "content-type", "content-length", "authorization", "host"}
_PLACES: dict[str, Place] = {
    "path": "path",
    "query": "query",
    "header": "header",
    "cookie": "cookie",
    "formData": "field",
}
_FORM = "application/x-www-form-urlencoded"
_SEPARATORS = {"ssv": " ", "tsv": "\t", "pipes": "|", "spaceDelimited": " ", "pipeDelimited": "|"}
_NOT_SCHEMA = {"name", "in", "required", "collectionFormat", "allowEmptyValue", "style", "explode", "content"}


class OpenApi:
    """An operation is only read when it is asked for, so a fault in one that is not exposed does no harm."""

    def __init__(self, file: Path) -> None:
        self._document = read_yaml(file, _MOST_BYTES)
        self._root = root = self._document.value
        if not (isinstance(root, dict) and isinstance(root.get("paths"), dict)):
            raise self._document.error((), "is not an OpenAPI description: it has no `paths`")
        self.routes: dict[str, tuple[str, str]] = {}
        """The method and path of each tool."""
        for path, item in root["paths"].items():
            with self._reading(path):
                for method, operation in resolved(item, root).items() if path.startswith("/") else ():
                    if method.lower() in _METHODS:
                        self.routes[self._name(operation.get("operationId"), method, path)] = method, path

    def operation(self, name: str, fixed_headers: Collection[str]) -> Operation:
        method, path = self.routes[name]
        with self._reading(path, method):
            item = resolved(self._root["paths"][path], self._root)
            return _OperationBuilder(self._root, _OURS | set(map(str.lower, fixed_headers))).build(
                name, method, path, item
            )

    def _name(self, operation_id: Json, method: str, path: str) -> str:
        stem = str(operation_id or "_".join([method.lower(), *re.findall(r"[^\W_]+", path)]))
        name, count = stem, 1
        while name in self.routes:
            count += 1
            name = f"{stem}_{count}"
        return name

    @contextlib.contextmanager
    def _reading(self, *route: str) -> Iterator[None]:
        where = " ".join(reversed(route))
        try:
            yield
        except ValueError as error:
            raise self._document.error(("paths", *route), f"{where}: {error}") from None
        except (AttributeError, KeyError, TypeError) as error:
            cause = f"{where} does not follow OpenAPI ({describe(error)})"
            raise self._document.error(("paths", *route), cause) from None


class _OperationBuilder:
    def __init__(self, root: Json, fixed_headers: set[str]) -> None:
        self._root, self._fixed_headers, self._inliner = root, fixed_headers, Inliner(root)
        self._properties: dict[str, Json] = {}
        self._required: list[str] = []
        self._slots: dict[str, Parameter] = {}
        self._others: Parameter | None = None
        self._body: Json = ABSENT
        self._media_type = "application/json"
        self._encodings: dict[str, Parameter] = {}

    def build(self, name: str, method: str, path: str, item: Json) -> Operation:
        operation = item[method]
        listed = [
            resolved(p, self._root) for holder in (item, operation) for p in holder.get("parameters") or ()
        ]
        parameters = {(p["in"], p["name"]): p for p in listed}
        for placeholder in names_in(path):
            self._add(placeholder, {"type": "string"}, True, Parameter("template"))
        for parameter in parameters.values():
            self._add_parameter(parameter)
        if "swagger" in self._root:
            self._add_swagger_body(operation, list(parameters.values()))
        if (body := resolved(operation.get("requestBody"), self._root)) and body.get("content"):
            self._media_type = _preferred(body["content"])
            content = body["content"][self._media_type] or {}
            self._add_body(content.get("schema", {}), body.get("required", False))
            for field, encoding in (content.get("encoding") or {}).items():
                self._add_encoding(field, encoding)
        told = dict.fromkeys(filter(None, (operation.get("summary"), operation.get("description"))))
        description = "\n\n".join(map(str, told)).strip() or f"{method.upper()} {path}"
        schema = {"type": "object", "properties": self._properties, "required": self._required}
        spec = ToolSpec(name, description, schema)
        media_type = "application/json" if "*" in self._media_type else self._media_type
        sent = (self._slots, self._others, self._body, media_type)
        return Operation(spec, method.upper(), path, *sent, encodings=self._encodings)

    def _add(self, name: str, schema: Json, required: bool, slot: Parameter) -> None:
        self._properties[name], self._slots[name] = schema, slot
        if required and name not in self._required:
            self._required.append(name)

    def _add_parameter(self, parameter: dict[str, Json]) -> None:
        name, place = str(parameter["name"]), parameter["in"]
        if place == "body" or (place == "header" and name.lower() in self._fixed_headers):
            return
        media_type, content = next(iter((parameter.get("content") or {}).items()), (None, None))
        inline = {key: value for key, value in parameter.items() if key not in _NOT_SCHEMA}
        schema = self._inliner.schema((content or parameter).get("schema", inline))
        if parameter.get("description"):
            schema = schema | {"description": parameter["description"]}
        slot = replace(self._styled(_PLACES[place], parameter), name=name, media_type=media_type)
        if place == "formData":
            self._encodings[name] = (
                replace(slot, media_type=FILE) if parameter.get("type") == "file" else slot
            )
        argument = f"{name}_{place}" if name in self._slots and place != "path" else name
        self._add(argument, schema, bool(parameter.get("required")), slot)

    def _styled(self, place: Place, described: dict[str, Json]) -> Parameter:
        style = described.get("style", "simple" if place in ("path", "header") else "form")
        if "swagger" in self._root:
            joined = described.get("collectionFormat", "csv")
            return Parameter(place, None, style, joined == "multi", _SEPARATORS.get(joined, ","))
        explode = described.get("explode", style in ("form", "cookie"))
        return Parameter(place, None, style, explode, _SEPARATORS.get(style, ","))

    def _add_swagger_body(self, operation: Json, parameters: list[Json]) -> None:
        consumed = operation.get("consumes", self._root.get("consumes")) or []
        if any(encoding.media_type == FILE for encoding in self._encodings.values()):
            self._media_type = "multipart/form-data"
        elif self._encodings:
            self._media_type = _preferred([kind for kind in consumed if is_form(kind)] or [_FORM])
        for parameter in parameters:
            if parameter["in"] == "body":
                self._media_type = _preferred(consumed or ["application/json"])
                self._add_body(parameter.get("schema", {}), parameter.get("required", False))

    def _add_encoding(self, field: str, encoding: dict[str, Json]) -> None:
        if encoding.keys() & {"style", "explode", "allowReserved"}:
            self._encodings[field] = self._styled("field", encoding)
        elif media_type := encoding.get("contentType", "").partition(",")[0].strip():
            self._encodings[field] = Parameter("field", media_type=FILE if "*" in media_type else media_type)

    def _add_body(self, described: Json, required: bool) -> None:
        """An object's fields become arguments. Any other body, or one whose names are taken, is `body`."""
        schema = self._inliner.schema(described)
        if not (is_form(self._media_type) or "json" in self._media_type or "*" in self._media_type):
            shape = f", of this shape: {to_text(schema)}" if schema.get("type", "string") != "string" else ""
            schema = {"type": "string", "description": f"The body, as {self._media_type}{shape}"}
        fields = schema.get("properties")
        for name, field in (fields or {}).items():
            if self._media_type.startswith("multipart/") and _is_file(field):
                self._encodings[name] = Parameter("field", media_type=FILE)
        if not fields or fields.keys() & self._slots.keys() or schema.keys() & {"oneOf", "anyOf", "allOf"}:
            self._add(
                "request_body" if "body" in self._slots else "body", schema, required, Parameter("body")
            )
            return
        for name, field in fields.items():
            self._add(name, field, name in schema.get("required", ()), Parameter("field"))
        self._others = None if schema.get("additionalProperties") is False else Parameter("field")
        self._body = {} if required else ABSENT


def _preferred(media_types: Collection[str]) -> str:
    return min(
        media_types, key=lambda kind: ("json" not in kind, not kind.startswith(_FORM), not is_form(kind))
    )


def _is_file(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return False
    return schema.get("format") == "binary" or "contentMediaType" in schema or _is_file(schema.get("items"))
