"""How OpenAPI writes a parameter's value. Most of its styles are those of URI templates (RFC 6570)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias
from urllib.parse import quote

from uritemplate import expand

from recorder.environments.system.http_client import plain
from recorder.state.codec import Json, dumps

Place: TypeAlias = Literal["template", "path", "query", "header", "cookie", "field", "body"]
_OPERATORS = {"simple": "", "label": ".", "matrix": ";"}


@dataclass(frozen=True, slots=True)
class Parameter:
    """Where an argument goes. `template` fills a `{name}`, and `field` is a member of the body."""

    place: Place
    name: str | None = None
    """On the wire, where that is not the argument's name."""
    style: str = "form"
    explode: bool = True
    separator: str = ","
    """Between the members of a value that is not exploded."""
    media_type: str | None = None
    """Replaces the style: the value is written whole, as this type."""


def as_text(name: str, value: Json, parameter: Parameter) -> str:
    """Percent-encoded, for a path or a header."""
    return _expanded(_OPERATORS.get(parameter.style, ""), name, value, parameter)


def as_pairs(name: str, value: Json, parameter: Parameter) -> list[str]:
    """Writes a value as percent-encoded `name=value` pairs, for a query, a cookie or a form."""
    if value is None:
        return []
    if parameter.style == "deepObject":
        return [f"{quote(key, safe='')}={quote(text, safe='')}" for key, text in _bracketed(name, value)]
    return [pair for pair in _expanded("?", name, value, parameter)[1:].split("&") if pair]


def as_content(value: Json, media_type: str) -> str:
    return dumps(value).lstrip().decode() if "json" in media_type else plain(value)


def _expanded(operator: str, name: str, value: Json, parameter: Parameter) -> str:
    members: Json
    if parameter.media_type:
        members = as_content(value, parameter.media_type)
    elif isinstance(value, dict):
        members = [(key, plain(member)) for key, member in value.items() if member is not None]
    elif isinstance(value, list):
        members = [plain(member) for member in value if member is not None]
    else:
        members = plain(value)
    if members == []:
        return ""
    variable, modifier = quote(name, safe=""), "*" if parameter.explode else ""
    text = expand(f"{{{operator}{variable}{modifier}}}", {variable: members})
    return text if parameter.separator == "," else text.replace(",", quote(parameter.separator))


def _bracketed(name: str, value: Json) -> Iterator[tuple[str, str]]:
    """OpenAPI defines one level. Deeper ones are written as Stripe and PHP read them: `items[0][price]`."""
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", member)
    elif value is not None:
        yield name, plain(value)
