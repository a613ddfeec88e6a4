"""The keys of the `observed` kind, most of which the `sql`, `http` and `mcp` kinds have too."""

from base64 import b64encode
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from recorder.databases import Keep
from recorder.environments.protocol import AgentEnv
from recorder.environments.system.services.settings import (
    SERVE,
    Command,
    Serve,
    Service,
    Text,
    check_names,
    check_places,
    port_variable,
    url_variable,
)
from recorder.environments.system.sources.settings import StateSource, only_one, state_path
from recorder.errors import BadInput
from recorder.state.codec import Json, to_text
from recorder.state.paths import Path as StatePath
from recorder.state.paths import starts_with
from recorder.suite.errors import read_section
from recorder.suite.model import Section, Task
from recorder.suite.yaml_reader import parse_yaml

TRIAL_DIR, TRIAL_PORT, TRIAL_DATABASE_URL = "${TRIAL_DIR}", "${TRIAL_PORT}", "${TRIAL_DATABASE_URL}"
_STEP_KEYS = {
    "path": {"method", "body", "headers", "accept"},
    "tool": {"args"},
    "command": set(),
    "sql": {"database"},
    "rows": {"database"},
    "file": {"text"},
}


Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
]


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
    """Lists the steps. A bare text is a path to POST to if it starts like one, and otherwise a tool."""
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
        check_names(self.services, bool(self.database))
        if paths := self.stand_in_paths():
            # A source above a stand-in leaves room for it, as the root does.
            sources = {state_path(path): f"observe {path}" for path in self.sources()}
            below = {
                at: name for at, name in sources.items() if any(starts_with(at, p) for p in paths.values())
            }
            check_places(paths, below)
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
    return any(
        name in text for name in (TRIAL_DIR, TRIAL_DATABASE_URL, "${TRIAL_DB_PATH}", "${TRIAL_DB_NAME}")
    )


def _is_address(text: str) -> bool:
    return text.startswith(("/", "${")) or "://" in text
