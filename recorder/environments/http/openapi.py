"""Tools from an OpenAPI 3 or Swagger 2 file."""

import contextlib
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from providers.protocol import ToolSpec
from recorder.environments.http.operations import Operation, Parameter, is_form
from recorder.environments.http.schemas import Inliner, resolved
from recorder.environments.servers.templates import names_in
from recorder.errors import describe
from recorder.limits import MIB
from recorder.state.codec import Json
from recorder.state.values import ABSENT
from recorder.suite.yaml_reader import read_yaml

_MOST_BYTES = 64 * MIB
_METHODS = ("get", "put", "post", "delete", "patch", "head", "options")
_OURS = {"accept", "content-type", "content-length", "authorization", "host"}
_SEPARATORS = {"csv": ",", "ssv": " ", "tsv": "\t", "pipes": "|", "spaceDelimited": " ", "pipeDelimited": "|"}
_NOT_SCHEMA = {"name", "in", "required", "collectionFormat", "allowEmptyValue", "style", "explode"}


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
        for parameter in parameters.values():
            if parameter["in"] == "body":
                self._add_body(parameter.get("schema", {}), parameter.get("required", False))
        if (body := resolved(operation.get("requestBody"), self._root)) and body.get("content"):
            self._media_type = min(body["content"], key=lambda kind: ("json" not in kind, not is_form(kind)))
            self._add_body(
                (body["content"][self._media_type] or {}).get("schema", {}), body.get("required", False)
            )
        told = dict.fromkeys(filter(None, (operation.get("summary"), operation.get("description"))))
        description = "\n\n".join(map(str, told)).strip() or f"{method.upper()} {path}"
        schema = {"type": "object", "properties": self._properties, "required": self._required}
        media_type = "application/json" if "*" in self._media_type else self._media_type
        spec = ToolSpec(name, description, schema)
        return Operation(spec, method.upper(), path, self._slots, self._others, self._body, media_type)

    def _add(self, name: str, schema: Json, required: bool, slot: Parameter) -> None:
        self._properties[name], self._slots[name] = schema, slot
        if required and name not in self._required:
            self._required.append(name)

    def _add_parameter(self, parameter: dict[str, Json]) -> None:
        name, place = str(parameter["name"]), parameter["in"]
        if place == "path":
            slot = Parameter("template")
        elif name in self._slots:
            return
        elif place == "query":
            slot = Parameter("query", self._separator(parameter), parameter.get("style") == "deepObject")
        elif place == "header" and name.lower() not in self._fixed_headers:
            slot = Parameter("header")
        elif place == "formData":
            slot, self._media_type = Parameter("field"), "application/x-www-form-urlencoded"
        else:
            return
        inline = {key: value for key, value in parameter.items() if key not in _NOT_SCHEMA | {"content"}}
        schema = self._inliner.schema(parameter.get("schema", inline))
        if parameter.get("description"):
            schema = schema | {"description": parameter["description"]}
        self._add(name, schema, bool(parameter.get("required")), slot)

    def _separator(self, parameter: dict[str, Json]) -> str | None:
        if "swagger" in self._root:
            return _SEPARATORS.get(parameter.get("collectionFormat", "csv"))
        style = parameter.get("style", "form")
        return None if parameter.get("explode", style == "form") else _SEPARATORS.get(style, ",")

    def _add_body(self, described: Json, required: bool) -> None:
        """An object's fields become arguments. Any other body, or one whose names are taken, is `body`."""
        schema = self._inliner.schema(described)
        fields = schema.get("properties")
        if not fields or fields.keys() & self._slots.keys() or schema.keys() & {"oneOf", "anyOf", "allOf"}:
            self._add(
                "request_body" if "body" in self._slots else "body", schema, required, Parameter("body")
            )
            return
        for name, field in fields.items():
            self._add(name, field, name in schema.get("required", ()), Parameter("field"))
        self._others = None if schema.get("additionalProperties") is False else Parameter("field")
        self._body = {} if required else ABSENT
