"""The keys that the `http` and `mcp` kinds have in common."""

import shlex
from base64 import b64encode
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from recorder.environments.observing.settings import StateSource, only_one, state_path
from recorder.errors import BadInput
from recorder.state.codec import Json, to_text
from recorder.suite.errors import read_section
from recorder.suite.model import Section, Task
from recorder.suite.yaml_reader import parse_yaml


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


class SetupStep(Section):
    """One thing that a reset does: an HTTP request (`path`), an MCP `tool` or a `command`."""

    method: Method = "POST"
    path: str | None = None
    body: Json = Field(default=None, alias="json")
    headers: dict[str, Text | None] = {}
    accept: list[int] = []
    """Statuses besides 2xx that are no fault, such as 404 for a DELETE."""
    tool: str | None = None
    args: dict[str, Json] = {}
    command: Command | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        way = only_one(self, "path", "tool", "command")
        fitting = {"path": {"method", "body", "headers", "accept"}, "tool": {"args"}}.get(way, set())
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


class ServerConfig(Section):
    observe: str | dict[str, str | StateSource]
    """Maps each path of the state (`/` for all of it) to where it is read."""
    reset: SetupSteps = None
    """What is done before each trial. A task's `setup` takes the same form, and follows it."""
    headers: dict[str, Text] = {}
    """Sent with each request to the server."""
    basic_auth: str | None = None
    """`USER:PASSWORD`."""
    expose: list[str] | None = None
    """The only tools that the agent gets."""
    timeout: float = Field(default=30, gt=0)
    """Seconds for a server to start, and for each step of a reset or an observation."""

    @field_validator("observe")
    @classmethod
    def _has_paths(cls, observe: str | dict[str, str | StateSource]) -> str | dict[str, str | StateSource]:
        if not observe:
            raise ValueError("it is empty, so there would be no state to judge")
        for path in observe if isinstance(observe, dict) else ():
            state_path(path)
        return observe

    def sources(self) -> dict[str, StateSource]:
        observe = {"/": self.observe} if isinstance(self.observe, str) else self.observe
        return {
            path: source if isinstance(source, StateSource) else self._shorthand(source)
            for path, source in observe.items()
        }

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
        """What `headers` are sent to, and paths are relative to."""
        raise NotImplementedError

    def _shorthand(self, text: str) -> StateSource:
        return StateSource(get=text) if _is_address(text) else StateSource(tool=text)


def _is_address(text: str) -> bool:
    return text.startswith(("/", "${")) or "://" in text
