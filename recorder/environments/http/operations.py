"""A tool as an HTTP request, wherever it was described."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import httpx

from providers.protocol import ToolSpec
from recorder.environments.servers.http_client import Site, fill_path, plain
from recorder.environments.servers.templates import fill_json
from recorder.state.codec import Json, dumps
from recorder.state.values import ABSENT


@dataclass(frozen=True, slots=True)
class Parameter:
    """Where an argument goes. `template` fills a `{name}`, and `field` is a member of the body."""

    place: Literal["template", "query", "header", "field", "body"]
    separator: str | None = None
    """Joins a list into one query value. Without it the name is repeated."""
    deep: bool = False
    """A mapping in the query is written `name[key]=value`."""


@dataclass(frozen=True, slots=True)
class Operation:
    spec: ToolSpec
    method: str
    path: str
    slots: Mapping[str, Parameter]
    others: Parameter | None = None
    """Where an argument with no slot goes. None refuses it, since it would be dropped unseen."""
    body: Json = ABSENT
    """A template, sent even when no argument goes in the body."""
    media_type: str = "application/json"
    headers: dict[str, str | None] = field(default_factory=dict)

    def request(self, site: Site, args: dict[str, Json]) -> httpx.Request:
        """Raises ValueError for arguments that cannot be sent."""
        query: list[tuple[str, Any]] = []
        filled = fill_json(self.headers, args)
        headers = {name: None if value is None else plain(value) for name, value in filled.items()}
        body = fill_json(self.body, args)
        for name, value in args.items():
            slot = self.slots.get(name, self.others)
            if slot is None:
                raise ValueError(f"unknown argument {name!r}; it takes {', '.join(self.slots) or 'none'}")
            if slot.place == "query":
                query += _pairs(name, value, slot)
            elif slot.place == "header" and value is not None:
                headers[name] = plain(value)
            elif slot.place == "field":
                body = {**({} if body is ABSENT else body), name: value}
            elif slot.place == "body":
                body = value
        url = site.url(fill_path(self.path, args))
        # What the suite wrote into the address, a tenant or a key, is not the agent's to change.
        if query := [(name, value) for name, value in query if name not in url.params]:
            url = url.copy_with(params=[*url.params.multi_items(), *query])
        return self._with_body(url, site.headers(url, headers), body)

    def _with_body(self, url: httpx.URL, headers: httpx.Headers, body: Json) -> httpx.Request:
        if body is ABSENT:
            return httpx.Request(self.method, url, headers=headers)
        if is_form(self.media_type):
            if not isinstance(body, dict):
                raise ValueError("the body must be an object")
            pairs = [
                pair
                for name, value in body.items()
                for pair in _pairs(name, value, Parameter("field", deep=True))
            ]
            if self.media_type.startswith("multipart/"):
                return httpx.Request(
                    self.method, url, headers=headers, files=[(k, (None, v)) for k, v in pairs]
                )
            content = str(httpx.QueryParams(tuple(pairs))).encode()
        else:
            content = dumps(body).lstrip() if "json" in self.media_type else plain(body).encode()
        headers.setdefault("Content-Type", self.media_type)
        return httpx.Request(self.method, url, headers=headers, content=content)


def is_form(media_type: str) -> bool:
    return media_type.startswith(("application/x-www-form-urlencoded", "multipart/form-data"))


def _pairs(name: str, value: Json, slot: Parameter) -> list[tuple[str, str]]:
    if isinstance(value, dict):
        return [
            pair
            for key, member in value.items()
            for pair in _pairs(f"{name}[{key}]" if slot.deep else key, member, slot)
        ]
    if isinstance(value, list):
        texts = [plain(item) for item in value]
        return [(name, slot.separator.join(texts))] if slot.separator else [(name, text) for text in texts]
    return [] if value is None else [(name, plain(value))]
