"""A tool as an HTTP request, wherever it was described."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

import httpx

from providers.protocol import ToolSpec
from recorder.environments.http.styles import Parameter, as_content, as_pairs, as_text
from recorder.environments.system.http_client import Site, fill_json, fill_path, plain
from recorder.state.codec import Json
from recorder.state.values import ABSENT

FILE = "application/octet-stream"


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
    encodings: Mapping[str, Parameter] = field(default_factory=dict)
    """How a form's fields are written, where not in the usual way."""

    def request(self, site: Site, args: dict[str, Json]) -> httpx.Request:
        """Raises ValueError for arguments that cannot be sent."""
        path, body = self.path, fill_json(self.body, args)
        filled = fill_json(self.headers, args)
        headers = {name: None if value is None else plain(value) for name, value in filled.items()}
        pairs: dict[str, list[str]] = {"query": [], "cookie": []}
        for argument, value in args.items():
            slot = self.slots.get(argument, self.others)
            if slot is None:
                raise ValueError(f"unknown argument {argument!r}; it takes {', '.join(self.slots) or 'none'}")
            name = slot.name or argument
            if slot.place in pairs:
                pairs[slot.place] += as_pairs(name, value, slot)
            elif slot.place == "path" and value is not None:
                path = path.replace(f"{{{name}}}", _segment(name, value, slot))
            elif slot.place == "header" and value is not None:
                headers[name] = unquote(as_text(name, value, slot))
            elif slot.place == "field":
                body = {**({} if body is ABSENT else body), name: value}
            elif slot.place == "body":
                body = value
        url = site.url(fill_path(path, args))
        # What the suite wrote into the address, a tenant or a key, is not the agent's to change.
        if query := [pair for pair in pairs["query"] if unquote(pair.partition("=")[0]) not in url.params]:
            url = url.copy_with(query="&".join(filter(None, (url.query.decode(), *query))).encode())
        sent = site.headers(url, headers)
        add_cookies(sent, pairs["cookie"])
        return self._with_body(url, sent, body)

    def _with_body(self, url: httpx.URL, headers: httpx.Headers, body: Json) -> httpx.Request:
        if body is ABSENT:
            return httpx.Request(self.method, url, headers=headers)
        if not is_form(self.media_type):
            content = as_content(body, self.media_type)
        elif not isinstance(body, dict):
            raise ValueError("the body must be an object")
        elif self.media_type.startswith("multipart/"):
            return httpx.Request(self.method, url, headers=headers, files=list(self._parts(body)))
        else:
            content = "&".join(pair for each in self._fields(body) for pair in as_pairs(*each))
            content = content.replace("%20", "+")
        headers.setdefault("Content-Type", self.media_type)
        return httpx.Request(self.method, url, headers=headers, content=content.encode())

    def _fields(self, form: dict[str, Json]) -> Iterator[tuple[str, Json, Parameter]]:
        """Unless a style is given, each member of a list is a field, and an object is JSON."""
        for name, value in form.items():
            given = self.encodings.get(name)
            if given and (given.media_type is None or "json" in given.media_type):
                yield name, value, given
                continue
            for member in value if isinstance(value, list) else [value]:
                usual = "application/json" if isinstance(member, dict | list) else None
                yield name, member, given or Parameter("field", media_type=usual)

    def _parts(self, form: dict[str, Json]) -> Iterator[tuple[str, tuple[str | None, str, str | None]]]:
        for name, value, encoding in self._fields(form):
            media_type = encoding.media_type
            is_file = media_type and not media_type.startswith("text/plain") and "json" not in media_type
            for key, _, text in (pair.partition("=") for pair in as_pairs(name, value, encoding)):
                yield unquote(key), (name if is_file else None, unquote(text), media_type)


def is_form(media_type: str) -> bool:
    return media_type.startswith(("application/x-www-form-urlencoded", "multipart/form-data"))


def add_cookies(headers: httpx.Headers, cookies: list[str]) -> None:
    """Adds `name=value` pairs to the Cookie header. A name that it holds already is left as it is."""
    present = [cookie.strip() for cookie in headers.get("cookie", "").split(";") if cookie.strip()]
    names = {cookie.partition("=")[0] for cookie in present}
    if added := [cookie for cookie in cookies if cookie and cookie.partition("=")[0] not in names]:
        headers["Cookie"] = "; ".join([*present, *added])


def _segment(name: str, value: Json, parameter: Parameter) -> str:
    text = as_text(name, value, parameter)
    # Each of these would send the request to another route.
    if not text or {".", ".."} & set(unquote(text).split("/")):
        raise ValueError(f"{name} cannot be {plain(value)!r}")
    return text
