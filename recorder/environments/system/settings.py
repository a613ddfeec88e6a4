"""The keys of the `observed` kind, most of which the `sql`, `http` and `mcp` kinds have too."""

import re
import shlex
from base64 import b64encode
from pathlib import Path
from typing import Annotated, ClassVar, Literal, NamedTuple, Self
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from recorder.databases import Keep
from recorder.environments.protocol import AgentEnv
from recorder.errors import BadInput
from recorder.state.codec import Json, to_text
from recorder.state.paths import Path as StatePath
from recorder.state.paths import format_path, parse_path, starts_with
from recorder.suite.errors import read_section
from recorder.suite.model import Section, Task
from recorder.suite.yaml_reader import parse_yaml

TRIAL_DIR, TRIAL_PORT, TRIAL_DATABASE_URL = "${TRIAL_DIR}", "${TRIAL_PORT}", "${TRIAL_DATABASE_URL}"
_SOURCE_KEYS = {
    "get": {"headers", "each", "pages", "form"},
    "tool": {"args", "each", "pages", "form"},
    "sql": {"tables", "keep"},
    "files": {"exclude", "form"},
}
SERVE = "serve"
"""The name that the application of `serve` has among the services."""
MOVE_IT = "rename the service, or give it another place with `at`"
_SERVICE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_ROUTE = re.compile(r"(?i)(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) +(/[^?#\s]*)")
_SEGMENT_NAME = re.compile(r"\{([^{}]*)\}")
_SERVICE_KEYS = {"command": {"ready", "env", "cwd"}, "smtp": {"at"}, "http": {"forward", "at"}}
_STEP_KEYS = {
    "path": {"method", "body", "headers", "accept"},
    "tool": {"args"},
    "command": set(),
    "sql": {"database"},
    "rows": {"database"},
    "file": {"text"},
}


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
Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
]


class Paging(Section):
    """How a list goes on. A `Link: rel=next` header is followed without this."""

    next: str | None = None
    """Where a reply holds the next page's URL, or its cursor."""
    header: str | None = None
    """The header that holds it instead."""
    cursor: str | None = None
    """The parameter that takes that value, where it is not a URL."""
    number: str | None = None
    """The parameter that counts pages, up to the first that is empty or not found."""
    offset: str | None = None
    """The parameter that counts the records read so far, up to the first empty page."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        way = only_one(self, "next", "header", "number", "offset")
        if self.cursor and way not in ("next", "header"):
            raise ValueError("cursor goes with next or header")
        selector(self.next or "")
        return self


class StateSource(Section):
    """Where one part of the state comes from: one of `get`, `tool`, `sql` and `files`."""

    get: str | None = None
    """A URL, or a path under `base_url`."""
    headers: dict[str, str | None] = {}
    """Added to the environment's. Null leaves one of those out."""
    tool: str | None = None
    """An MCP tool."""
    args: dict[str, Json] = {}
    sql: str | None = None
    """The SQLAlchemy URL of a SQLite or PostgreSQL database, which is only read."""
    tables: list[str] | None = None
    keep: Keep = None
    """Store `all` of the database, or only the rows that a trial `touched`."""
    files: str | None = None
    """A file or a folder."""
    exclude: list[str] = [".git"]
    """Names or paths in the folder to leave out. They may hold `*`."""
    select: str | None = None
    """The part of the reply to keep, as a JSON Pointer."""
    each: str | None = None
    """The path of a collection in the state. Each record's fields fill `{FIELD}` in `get` or `args`."""
    pages: Paging | Literal["first"] | None = None
    """How to read the next page, or `first` if one page is enough."""
    form: Literal["json", "text", "list", "status"] = Field(default="json", alias="as")
    """Keep the reply as JSON, as text, or only its HTTP status. `list`: a tool gives an item a block."""

    @property
    def asks_server(self) -> bool:
        return self.get is not None or self.tool is not None

    @property
    def paging(self) -> Paging | None:
        return None if self.pages == "first" else self.pages

    @field_validator("select", "each")
    @classmethod
    def _is_path(cls, text: str | None) -> str | None:
        selector(text or "")
        return text

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        way = only_one(self, *_SOURCE_KEYS)
        for key in sorted(self.model_fields_set - _SOURCE_KEYS[way] - {way, "select"}):
            raise ValueError(f"{'as' if key == 'form' else key} does not go with {way}")
        if self.form == "status" and way != "get":
            raise ValueError("as: status goes only with get")
        if self.form == "list" and way != "tool":
            raise ValueError("as: list goes only with tool")
        if self.form in ("text", "status") and (self.select or self.pages):
            raise ValueError(f"select and pages do not go with as: {self.form}")
        paging = self.paging
        if way == "tool" and paging and (paging.header or (paging.next and not paging.cursor)):
            raise ValueError("a tool's pages take next with cursor, number or offset")
        return self


def only_one(section: Section, *keys: str) -> str:
    given = [key for key in keys if getattr(section, key) is not None]
    if len(given) != 1:
        found = f", not {' and '.join(given)}" if given else ""
        raise ValueError(f"give one of {', '.join(keys)}{found}")
    return given[0]


def state_path(pointer: str) -> StatePath:
    """`/` stands for the whole state."""
    return () if pointer == "/" else parse_path(pointer)


def selector(text: str) -> StatePath:
    """A JSON Pointer, or names joined by dots."""
    return state_path(text) if not text or text.startswith("/") else tuple(text.split("."))


class SetupStep(Section):
    """One step of a reset: a request (`path`), an MCP `tool`, a `command`, `sql`, `rows` or a `file`."""

    method: Method = "POST"
    path: str | None = None
    body: Json = Field(default=None, alias="json")
    headers: dict[str, Text | None] = {}
    accept: list[int] = []
    """Statuses besides 2xx that are no fault, such as 404 for a DELETE."""
    tool: str | None = None
    args: dict[str, Json] = {}
    command: Command | None = None
    sql: str | list[str] | None = None
    """Statements, run in one transaction."""
    rows: dict[str, Json] | None = None
    """Maps `/TABLE/KEY` to the columns that this row is to have, or to null to remove it."""
    database: str | None = None
    """The URL for `sql` or `rows`. Defaults to the trial's copy of the environment's `database`."""
    file: str | None = None
    """A file in `${TRIAL_DIR}`."""
    text: str | None = None
    """What it is to hold. Null removes it."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        way = only_one(self, *_STEP_KEYS)
        fitting = _STEP_KEYS[way]
        if way == "file" and "text" not in self.model_fields_set:
            raise ValueError("a file needs its text, or `text: null` to remove it")
        for key in sorted(self.model_fields_set - fitting - {way}):
            raise ValueError(f"{'json' if key == 'body' else key} does not go with {way}")
        return self


SetupSteps = str | SetupStep | list[str | SetupStep] | None


def steps_of(steps: SetupSteps) -> list[SetupStep]:
    """Text is a path to POST to if it starts like one, and otherwise a tool."""
    listed = steps if isinstance(steps, list) else [] if steps is None else [steps]
    return [
        step
        if isinstance(step, SetupStep)
        else SetupStep(path=step)
        if _is_address(step)
        else SetupStep(tool=step)
        for step in listed
    ]


def setup_of(task: Task, suite_file: Path) -> list[SetupStep]:
    if task.state:
        raise BadInput("`state` is for the python kind; use `setup`", suite_file, f"task {task.id}")
    listed = task.setup if isinstance(task.setup, list) else [] if task.setup is None else [task.setup]
    try:
        return steps_of(
            [
                step
                if isinstance(step, str)
                else read_section(
                    SetupStep, step, parse_yaml(to_text({"setup": step}), suite_file), ("setup",), False
                )
                for step in listed
            ]
        )
    except BadInput as bad:
        raise BadInput(bad.cause, suite_file, f"task {task.id}") from None


class Serve(Section):
    command: Command
    """Starts the application, which must listen on `${TRIAL_PORT}`. No shell runs it."""
    ready: str | None = None
    """A path that answers once it is ready. Left out, it is ready when its port is open."""
    env: dict[str, Text] = {}
    """More variables. It inherits ours, and gets all that the agent gets."""
    cwd: str | None = None
    """Where it runs. Defaults to the suite's folder."""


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


class Service(Section):
    """A process of your own (`command`), or a stand-in for a mail server (`smtp`) or an API (`http`)."""

    command: Command | None = None
    """No shell runs it. A service named `app` has the port `${TRIAL_APP_PORT}`."""
    ready: str | None = None
    """A path that answers once it is ready. Left out, its port must open, if the suite uses that port."""
    env: dict[str, Text] = {}
    """More variables. It inherits ours, and gets all that the agent gets."""
    cwd: str | None = None
    """Where it runs. Defaults to the suite's folder."""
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


class SystemConfig(AgentEnv):
    names_driver: ClassVar[bool] = True
    """Whether `${TRIAL_DATABASE_URL}` keeps the driver that the suite's URL names."""

    observe: str | dict[str, str | StateSource] | None = None
    """Maps each path of the state (`/` for all of it) to where it is read."""
    trial_dir: str | None = None
    """A folder that is copied into `${TRIAL_DIR}` before each trial."""
    database: str | None = None
    """A SQLite or PostgreSQL database. Each trial gets a copy of it, at `${TRIAL_DATABASE_URL}`."""
    tables: list[str] | None = Field(default=None, min_length=1)
    """The tables and views of `database` that make up the state. Left out, every table."""
    keep: Keep = None
    """Store `all` of each database, or only the rows that a trial `touched`."""
    serve: Serve | Command | None = None
    """An application that is started for each trial."""
    services: dict[str, Service] = {}
    """The processes, mail servers and outside APIs that each trial gets, by name."""
    isolated: bool | None = None
    """Whether trials share nothing, and so may run at the same time."""
    reset: SetupSteps = None
    """What is done before each trial. A task's `setup` takes the same form, and follows it."""
    headers: dict[str, Text] = {}
    """Sent with each request to the server."""
    basic_auth: str | None = None
    """`USER:PASSWORD`."""
    timeout: float = Field(default=30, gt=0)
    """Seconds for a server to start, and for each step of a reset or an observation."""

    @field_validator("observe")
    @classmethod
    def _has_paths(cls, observe: Json) -> Json:
        if observe is not None and not observe:
            raise ValueError("it is empty, so there would be no state to judge")
        for path in observe if isinstance(observe, dict) else ():
            state_path(path)
        return observe

    @model_validator(mode="after")
    def _has_state(self) -> Self:
        if self.observe is None and self.database is None and not self.stand_in_paths():
            raise ValueError("give observe or database, or there would be no state to judge")
        if self.tables and self.database is None:
            raise ValueError("tables goes with database")
        return self

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        taken = {"TRIAL_PORT": "`serve`"}
        if self.database:
            taken |= dict.fromkeys(("TRIAL_DB_PORT", "TRIAL_DATABASE_PORT"), "the database")
        for name in self.services:
            if not _SERVICE_NAME.fullmatch(name):
                raise ValueError(
                    f"services: the name {name!r} must be a letter and then letters, digits, _ or -"
                )
            if other := taken.get(port_variable(name)):
                raise ValueError(f"services: {name!r} would have the variables of {other}; rename it")
            taken[port_variable(name)] = f"the service {name!r}"
        places = {state_path(path): f"observe {path}" for path in self.sources()}
        for name, path in self.stand_in_paths().items():
            for place, other in places.items():
                if starts_with(place, path) or (starts_with(path, place) and other.startswith("the service")):
                    raise ValueError(
                        f"services: {name!r} and {other} would both fill {format_path(path)}; {MOVE_IT}"
                    )
            places[path] = f"the service {name!r}"
        return self

    def processes(self) -> dict[str, Service]:
        """The services that are commands, with the application of `serve` among them."""
        commands = {name: service for name, service in self.services.items() if service.command}
        if self.serve is None:
            return commands
        keys = self.serve.model_dump() if isinstance(self.serve, Serve) else {"command": self.serve}
        return {SERVE: Service.model_validate(keys), **commands}

    def stand_in_paths(self) -> dict[str, StatePath]:
        """Where in the state each `smtp` and `http` service puts what it receives."""
        return {
            name: state_path(service.at) if service.at else (name,)
            for name, service in self.services.items()
            if not service.command
        }

    def _is_on_own_port(self, url: str) -> bool:
        names = [*map(port_variable, (SERVE, *self.services)), *map(url_variable, self.services)]
        return any(f"${{{name}}}" in url for name in names)

    def sources(self) -> dict[str, StateSource]:
        """The copy of `database` is the root of the state, unless `observe` places it or fills the root."""
        observe = {"/": self.observe} if isinstance(self.observe, str) else self.observe or {}
        sources = {
            path: source if isinstance(source, StateSource) else self._shorthand(source)
            for path, source in observe.items()
        }
        if self.database and self._database_is_root(sources):
            sources = {"/": StateSource(sql=TRIAL_DATABASE_URL), **sources}
        for path, source in sources.items():
            if source.sql:
                tables = source.tables or (self.tables if source.sql == TRIAL_DATABASE_URL else None)
                sources[path] = source.model_copy(update={"tables": tables, "keep": source.keep or self.keep})
        return sources

    def own_tools(self) -> list[str]:
        """The MCP tools that `observe` and `reset` name."""
        observing = [source.tool for source in self.sources().values()]
        return list(filter(None, observing + [step.tool for step in steps_of(self.reset)]))

    def all_headers(self) -> dict[str, str]:
        basic = {"Authorization": f"Basic {self.basic_token()}"} if self.basic_auth else {}
        return basic | self.headers

    def basic_token(self) -> str:
        return b64encode((self.basic_auth or "").strip().encode(errors="replace")).decode()

    def server_url(self) -> str | None:
        """What `headers` are sent to, and paths are relative to. None for the application of `serve`."""
        return None

    def starts_server(self) -> bool:
        """Whether each trial has a server of its own, or none at all."""
        url = self.server_url()
        return url is None or self._is_on_own_port(url)

    def seems_isolated(self) -> bool:
        """State that is read from elsewhere, or a reset of a server, means that data outlives a trial."""
        sources, steps = self.sources().values(), steps_of(self.reset)
        places = [source.sql or source.files or "" for source in sources if source.sql or source.files]
        is_stored = len(places) == len(sources)
        places += [step.database for step in steps if step.database]
        urls = filter(None, [*(source.get for source in sources), *(step.path for step in steps)])
        if not self.starts_server() or not all(map(_is_private, places)):
            return False
        has_server = self.serve or (self.services and self.server_url())
        if not all(self._is_on_own_port(url) or (has_server and url.startswith("/")) for url in urls):
            return False
        started_with = to_text(self.model_dump(exclude={"observe", "reset"}))
        return not steps or is_stored or bool(self.database) or _is_private(started_with)

    def first_script(self) -> str | None:
        """A file of SQL that is run on the copy from which every trial starts."""
        return None

    def needs_folder(self) -> bool:
        """Whether each trial gets a `${TRIAL_DIR}`."""
        return True

    def _database_is_root(self, sources: dict[str, StateSource]) -> bool:
        return "/" not in sources and all(source.sql != TRIAL_DATABASE_URL for source in sources.values())

    def _shorthand(self, text: str) -> StateSource:
        return StateSource(get=text) if _is_address(text) else StateSource(tool=text)


class ServerConfig(SystemConfig):
    expose: list[str] | None = None
    """The only tools that the agent gets."""


class ObservedConfig(SystemConfig):
    base_url: str | None = None
    """What paths are relative to. Defaults to the application of `serve`."""

    @model_validator(mode="after")
    def _names_no_tool(self) -> Self:
        for tool in self.own_tools():
            raise ValueError(f"{tool!r} would be an MCP tool; a path starts with '/'")
        return self

    def server_url(self) -> str | None:
        return self.base_url


def _is_private(text: str) -> bool:
    return TRIAL_DIR in text or TRIAL_DATABASE_URL in text


def _is_address(text: str) -> bool:
    return text.startswith(("/", "${")) or "://" in text
