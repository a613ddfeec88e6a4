"""What a suite says under `services` and `serve`."""

import re
import shlex
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from recorder.environments.system.sources.settings import only_one, state_path
from recorder.state.codec import Json
from recorder.state.paths import Path as StatePath
from recorder.state.paths import format_path, overlap
from recorder.suite.model import Section

SERVE = "serve"
"""The name that the application of `serve` has among the services."""
_SERVICE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_ROUTE = re.compile(r"(?i)(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) +(/[^?#\s]*)")
_SEGMENT_NAME = re.compile(r"\{([^{}]*)\}")
_SERVICE_KEYS = {"command": {"ready", "env", "cwd"}, "smtp": {"at"}, "http": {"forward", "at"}}


def _words(command: str | list[str]) -> list[str]:
    words = shlex.split(command) if isinstance(command, str) else command
    if not words:
        raise ValueError("the command is empty")
    return words


def _number_as_text(value: Json) -> Json:
    return str(value) if type(value) is int else value


Text = Annotated[str, BeforeValidator(_number_as_text)]
Command = Annotated[str | list[Text], AfterValidator(_words)]
"""Always a list once read. It is split before `${NAME}` is filled in, so a value may hold spaces."""


class _Process(Section):
    env: dict[str, Text] = {}
    """More variables. It inherits ours, and gets all that the agent gets."""
    cwd: str | None = None
    """Where it runs. Defaults to the suite's folder."""


class Serve(_Process):
    command: Command
    """Starts the application, which must listen on `${TRIAL_PORT}`. No shell runs it."""
    ready: str | None = None
    """A path that answers once it is ready. Left out, it is ready when its port is open."""


class RouteReply(Section):
    """What an `http` service answers on one route. `${REQUEST}` counts the service's requests."""

    status: int = Field(default=200, ge=200, le=599)
    body: Json = Field(default=None, alias="json")
    text: Text | None = None
    headers: dict[str, Text] = {}

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if {"body", "text"} <= self.model_fields_set:
            raise ValueError("give json or text, not both")
        if self.status in (204, 304) and {"body", "text"} & self.model_fields_set:
            raise ValueError(f"a reply with the status {self.status} has no body")
        return self


class Route(NamedTuple):
    method: str
    segments: list[str]
    reply: RouteReply

    @property
    def names(self) -> list[str]:
        return [found[1] for found in map(_SEGMENT_NAME.fullmatch, self.segments) if found]

    def values_in(self, segments: list[str]) -> dict[str, str] | None:
        """What a request's path has for each `{name}`, or None if the path is another."""
        values = {}
        for ours, theirs in zip(self.segments, segments, strict=False):
            if theirs and (found := _SEGMENT_NAME.fullmatch(ours)):
                values[found[1]] = theirs
            elif ours != theirs:
                return None
        return values if len(segments) == len(self.segments) else None


class Service(_Process):
    """A process of your own (`command`), or a stand-in for a mail server (`smtp`) or an API (`http`)."""

    command: Command | None = None
    """No shell runs it. A service named `app` has the port `${TRIAL_APP_PORT}`."""
    ready: str | None = None
    """A path that answers once it is ready. Left out, its port must open, if the suite uses that port."""
    smtp: Literal[True] | None = None
    """It accepts mail, and sends none."""
    http: dict[str, RouteReply | None] | None = None
    """The reply to each route, such as `POST /v1/refunds` or `GET /v1/charges/{id}`."""
    forward: str | None = None
    """The URL of an emulator or a sandbox, which gets the requests to other routes."""
    at: str | None = None
    """Where in the state a stand-in's mails or requests are. Defaults to its name."""

    @model_validator(mode="before")
    @classmethod
    def _forward_needs_no_routes(cls, keys: Json) -> Json:
        only_forwards = isinstance(keys, dict) and "forward" in keys and not keys.keys() & {"command", "smtp"}
        return {**keys, "http": keys.get("http") or {}} if only_forwards else keys

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        way = only_one(self, *_SERVICE_KEYS)
        for key in sorted(self.model_fields_set - _SERVICE_KEYS[way] - {way}):
            raise ValueError(f"{key} does not go with {way}")
        if self.at is not None and not state_path(self.at):
            raise ValueError("at must name a path below the root of the state")
        self.routes()
        return self

    def routes(self) -> list[Route]:
        routes = []
        for written, reply in (self.http or {}).items():
            if not (found := _ROUTE.fullmatch(written.strip())):
                raise ValueError(
                    f"a route is a method and a path with no query, as in 'POST /v1/refunds', not {written!r}"
                )
            routes.append(
                Route(found[1].upper(), [*map(unquote, found[2].split("/"))], reply or RouteReply())
            )
            if any("{" in each and not _SEGMENT_NAME.fullmatch(each) for each in routes[-1].segments):
                raise ValueError(f"in the route {written!r}, a {{name}} must be a whole segment")
        return routes


def port_variable(service: str) -> str:
    return "TRIAL_PORT" if service == SERVE else f"TRIAL_{service.upper().replace('-', '_')}_PORT"


def url_variable(service: str) -> str:
    return f"{port_variable(service).removesuffix('PORT')}URL"


def check_names(names: Iterable[str], has_database: bool) -> None:
    """Raises ValueError unless each service gets variables of its own."""
    taken = {port_variable(SERVE): "`serve`"}
    if has_database:
        taken |= dict.fromkeys(map(port_variable, ("db", "database")), "the database")
    for name in names:
        if not _SERVICE_NAME.fullmatch(name):
            raise ValueError(f"services: the name {name!r} must be a letter and then letters, digits, _ or -")
        if other := taken.get(port_variable(name)):
            raise ValueError(f"services: {name!r} would have the variables of {other}; rename it")
        taken[port_variable(name)] = f"the service {name!r}"


def check_places(stand_ins: Mapping[str, StatePath], taken: Mapping[StatePath, str]) -> None:
    """Raises ValueError if a stand-in's path overlaps another's, or one that is `taken`, by what fills it."""
    places = dict(taken)
    for name, path in stand_ins.items():
        for place in filter(partial(overlap, path), places):
            cause = f"services: {name!r} and {places[place]} would both fill {format_path(place)}"
            raise ValueError(f"{cause}; rename the service, or give it another place with `at`")
        places[path] = f"the service {name!r}"
