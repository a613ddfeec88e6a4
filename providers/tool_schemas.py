"""A tool's JSON Schema as the APIs take it, and the arguments of its calls there and back.

Anthropic refuses keys such as `filter[status]`. It and OpenAI refuse `anyOf` and the like at the root.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from providers.json_text import Document, encode
from providers.tool_names import WireNames

_REFUSED_IN_A_KEY = re.compile(r"[^A-Za-z0-9_.-]")
_ALTERNATIVES = ("anyOf", "oneOf")
_REFUSED_AT_THE_ROOT = (*_ALTERNATIVES, "allOf", "$ref", "not", "enum", "const", "if", "then", "else")
_DEEPEST = 8


class WireSchema:
    def __init__(self, parameters: Document) -> None:
        """The tool still checks each call against its own schema, so this one may allow more."""
        schema = _as_one_object(parameters, parameters)
        self._names = WireNames(set(_property_names(schema)), _REFUSED_IN_A_KEY)
        self.renames = bool(self._names.renamed)
        self.schema: Document = self._with_wire_keys(schema) if self.renames else schema

    def to_wire(self, arguments: str) -> str:
        return _with_keys(arguments, self._wire_key)

    def from_wire(self, arguments: str) -> str:
        return _with_keys(arguments, self._names.from_wire)

    def _wire_key(self, key: str) -> str:
        return self._names.renamed.get(key, key)

    def _with_wire_keys(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self._with_wire_keys(member) for member in node]
        if not isinstance(node, dict):
            return node
        written = {keyword: self._with_wire_keys(value) for keyword, value in node.items()}
        if isinstance(node.get("properties"), dict):
            members = node["properties"].items()
            written["properties"] = {self._wire_key(k): self._with_wire_keys(v) for k, v in members}
        if isinstance(node.get("required"), list):
            written["required"] = [self._wire_key(str(name)) for name in node["required"]]
        return written


def wire_schema(parameters: Document) -> WireSchema:
    return _parsed(encode(parameters))


@lru_cache(maxsize=1024)
def _parsed(parameters: bytes) -> WireSchema:
    return WireSchema(json.loads(parameters))


def _as_one_object(schema: Any, root: Document, depth: int = 0) -> Document:
    """With the properties of every branch. Only what all alternatives require stays required."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        schema = {}
    merged = {"properties": {}, **{k: v for k, v in schema.items() if k not in _REFUSED_AT_THE_ROOT}}
    merged["type"] = "object"
    parts = [*([_target(schema["$ref"], root)] if "$ref" in schema else []), *schema.get("allOf", ())]
    for part in (_as_one_object(part, root, depth + 1) for part in parts):
        _add(merged, [part])
    for keyword in _ALTERNATIVES:
        if branches := [_as_one_object(branch, root, depth + 1) for branch in schema.get(keyword, ())]:
            _add(merged, branches)
    return merged


def _add(merged: Document, branches: list[Document]) -> None:
    offered: dict[str, list[Any]] = {}
    for branch in branches:
        for name, member in branch["properties"].items():
            if member not in offered.setdefault(name, []):
                offered[name].append(member)
    added = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in offered.items()}
    merged["properties"] = added | merged["properties"]
    wanted = [branch.get("required") or [] for branch in branches]
    if always := [name for name in wanted[0] if all(name in each for each in wanted)]:
        merged["required"] = list(dict.fromkeys([*(merged.get("required") or ()), *always]))
    notes = [merged.get("description"), *(branch.get("description") for branch in branches)]
    if all(rest := [" and ".join(name for name in each if name not in always) for each in wanted]):
        notes.append(f"Give {', or '.join(dict.fromkeys(rest))}.")
    if any(notes):
        merged["description"] = " ".join(map(str, dict.fromkeys(filter(None, notes))))


def _target(ref: str, root: Document) -> Any:
    node: Any = root
    for name in ref.split("/")[1:]:
        node = node.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node if ref.startswith("#/") else None


def _property_names(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("properties"), dict):
            yield from node["properties"]
        node = list(node.values())
    if isinstance(node, list):
        for member in node:
            yield from _property_names(member)


def _with_keys(arguments: str, rename: Callable[[str], str]) -> str:
    """Broken arguments stay as the model wrote them."""
    try:
        value = json.loads(arguments, object_pairs_hook=lambda pairs: {rename(k): v for k, v in pairs})
    except (ValueError, RecursionError):
        return arguments
    return json.dumps(value, ensure_ascii=False)
