"""Checks part of a document against a model, and says what is wrong in a person's words, with its line."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from recorder.errors import BadInput
from recorder.state.codec import Json, to_text
from recorder.suite.yaml_reader import Document, Route
from recorder.text import shortened

M = TypeVar("M", bound=BaseModel)

_WANTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "tuple": "a list",
    "dict": "a mapping",
    "model": "a mapping",
}
_SHOWN_CHARACTERS = 40


def read_section(model: type[M], value: Json, document: Document, at: Route = (), strict: bool = True) -> M:
    """Read a value as one of the suite's sections. `at` is where it sits in the document."""
    try:
        return model.model_validate(value, strict=strict or None)
    except ValidationError as invalid:
        errors = [(_route_in(value, error["loc"]), error) for error in invalid.errors()]
    # A misspelt key explains a missing one. Of a union's complaints, the deepest is about the type meant.
    above = {route[:depth] for route, _ in errors for depth in range(len(route))}
    route, error = min(
        errors, key=lambda e: (e[1]["type"] != "extra_forbidden", e[0] in above, document.line((*at, *e[0])))
    )
    if error["type"] == "extra_forbidden":
        raise _unknown_key(document, (*at, *route), _keys_at(model, route[:-1]))
    together = [other for place, other in errors if place == route]
    raise document.error((*at, *route), _cause(name_of((*at, *route)), together))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A clause that suggests the nearest name, to end a message with. It is empty if none is near."""
    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(word[:200].lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[close[0]]!r}?" if close else ""


def no_such_tool(name: str, offered: Iterable[str]) -> str:
    return f"there is no tool called {name!r}{did_you_mean(name, offered)}"


def name_of(route: Route) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in route)
    return text.removeprefix(".") or "the file"


def shown(value: Json) -> str:
    """A value as a message names it."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = "empty" if value is None else to_text(value) if isinstance(value, str | bool) else str(value)
    return shortened(text, _SHOWN_CHARACTERS)


def _unknown_key(document: Document, route: Route, known: list[str]) -> BadInput:
    key = str(route[-1])
    hint = did_you_mean(key, known) or (f"; the keys are {', '.join(known)}" if known else "")
    if " " in key and document.source(route) == "":
        hint = "; inside { }, quote text that holds a comma"
    inside = f" in {name_of(route[:-1])}" if route[:-1] else ""
    return document.error(route, f"unknown key {key!r}{inside}{hint}")


def _cause(name: str, errors: list[ErrorDetails]) -> str:
    specific = [error for error in errors if _wanted(error) is None]
    if not specific:
        wanted = " or ".join(dict.fromkeys(str(_wanted(error)) for error in errors))
        found = errors[0]["input"]
        hint = "; put it in quotes" if wanted == "text" and not isinstance(found, list | None) else ""
        return f"{name} must be {wanted}, not {shown(found)}{hint}"
    error = specific[0]
    if error["type"] == "missing":
        return f"{name} needs the key {error['loc'][-1]!r}"
    if error["msg"].startswith("Input should be "):
        return f"{name} must be {error['msg'].removeprefix('Input should be ')}, not {shown(error['input'])}"
    return f"{name}: {error['msg'].removeprefix('Value error, ')}"


def _wanted(error: ErrorDetails) -> str | None:
    subject, _, complaint = error["type"].partition("_")
    return _WANTED.get(subject) if complaint in ("type", "parsing") else None


def _route_in(value: Json, location: Route) -> tuple[str | int, ...]:
    """Pydantic's location, without the names that it gives to the members of a union."""
    route = []
    part: Any
    for part in location:
        if (isinstance(value, dict) and part in value) or (isinstance(value, list) and isinstance(part, int)):
            route.append(part)
            value = value[part]
    return tuple(route)


def _keys_at(annotation: Any, route: Route) -> list[str]:
    return list(dict.fromkeys(_keys_of(annotation, route)))


def _keys_of(annotation: Any, route: Route) -> Iterator[str]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (list, dict):
        yield from _keys_of(arguments[-1], route[1:]) if route else ()
    elif origin:
        for member in arguments[:1] if origin is Annotated else arguments:
            yield from _keys_of(member, route)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
        if not route:
            yield from fields
        elif route[0] in fields:
            yield from _keys_of(fields[str(route[0])].annotation, route[1:])
