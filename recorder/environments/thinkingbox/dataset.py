"""Reads the scenario, agent and test files of a ThinkingBox dataset. Test files are parsed, never run."""

import ast
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from recorder.environments.thinkingbox.yaml11 import parse_yaml
from recorder.errors import BadInput
from recorder.inputs.text_files import read_text
from recorder.limits import SUITE_BYTES
from recorder.state.codec import Json
from recorder.suite.model import Section, Task

Model = TypeVar("Model", bound=BaseModel)


class Tool(BaseModel):
    name: str
    override_description: str | None = None
    override_arg_description: dict[str, str] | None = None
    is_end_turn: bool = False


class Scenario(BaseModel):
    world_state: dict[str, dict[str, Json]]
    tools: list[Tool]
    bot_instructions: str | None = None


class BuiltInTool(BaseModel):
    """A tool that the agent's configuration adds. No server has it."""

    name: str
    description: str
    input_schema: dict[str, Json]
    is_end_turn: bool = False


class AgentConfig(BaseModel):
    system_instructions: str = ""
    builtin_tools: list[BuiltInTool] = []


class TestCase(BaseModel):
    scenario: str
    query: str
    user_context: str | None = None
    bot_instructions: str | None = None
    max_user_sim_turns: int = 10
    init: dict[str, dict[str, Json]] = {}
    history: Json = None
    format_query: bool = False
    tags: Json = None

    @property
    def skipped(self) -> bool:
        return isinstance(self.tags, list) and "skip" in (str(tag).lower() for tag in self.tags)


@dataclass(frozen=True, slots=True)
class DatasetEntry:
    """A test whose settings are not parsed yet: a file holds a hundred, and a suite may want one."""

    file: Path
    line: int
    shared: dict[str, Json]
    text: str = ""

    def case(self) -> TestCase:
        own = _settings(self.text, self.file, self.line) if self.text else {}
        return checked(TestCase, {**self.shared, **own}, self.file, self.line)


class Dataset:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._scenarios: dict[str, Scenario] = {}
        self._files: dict[str, dict[str, DatasetEntry]] = {}

    def scenario(self, name: str) -> Scenario:
        if name not in self._scenarios:
            file = self._folder / "scenario" / f"{name}.yaml"
            self._scenarios[name] = checked(Scenario, read_yaml(file), file)
        return self._scenarios[name]

    def agent(self, name: str | None) -> AgentConfig:
        """Reads an agent. By default it is the one that the benchmark is run with, if the dataset has it."""
        file = self._folder / "agent" / f"{name or 'think'}.yaml"
        return checked(AgentConfig, read_yaml(file), file) if name or file.is_file() else AgentConfig()

    def select(self, name: str) -> dict[str, DatasetEntry]:
        """The tests that `FILE` or `FILE:FUNCTION` names, by uid."""
        file_name, _, function = name.partition(":")
        if file_name not in self._files:
            self._files[file_name] = dict(_entries(self._find(file_name)))
        entries = self._files[file_name]
        if not entries or (function and name not in entries):
            raise BadInput(f"has no test {function}".strip(), self._find(file_name))
        return {name: entries[name]} if function else entries

    def _find(self, file_name: str) -> Path:
        root = self._folder / "test_case"
        found = [file for file in root.rglob("*") if file.name == file_name]
        if not found:
            raise BadInput(f"has no test file {file_name}", root)
        return min(found, key=lambda file: (len(file.parts), file))


def merged(base: Json, extra: Json) -> Json:
    """How a task's `init` joins a scenario's `world_state`."""
    if isinstance(base, dict) and isinstance(extra, dict):
        return {**base, **{key: merged(base.get(key), value) for key, value in extra.items()}}
    return base + extra if isinstance(base, list) and isinstance(extra, list) else extra


def read_yaml(file: Path) -> Json:
    return parse_yaml(read_text(file, SUITE_BYTES), file)


def checked(model: type[Model], value: Json, file: Path, place: int | str | None = None) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BadInput(f"{where}: {first['msg']}" if where else "should be a mapping", file, place) from None


class _Listed(BaseModel, extra="allow"):
    uid: str


class _YamlTests(BaseModel):
    test_cases: list[_Listed]


def _entries(file: Path) -> Iterator[tuple[str, DatasetEntry]]:
    if file.suffix != ".py":
        for listed in checked(_YamlTests, read_yaml(file), file).test_cases:
            yield f"{file.name}:{listed.uid}", DatasetEntry(file, 0, listed.model_dump())
        return
    shared: dict[str, Json] = {}
    for node in _parse_python(file).body:
        if text := _marked(node):
            shared = {**shared, **_settings(text, file, node.lineno)}
        elif isinstance(node, ast.FunctionDef) and (text := _marked(node.body[0])):
            yield f"{file.name}:{node.name}", DatasetEntry(file, node.body[0].lineno, shared, text)


def _parse_python(file: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # an odd escape in a docstring is not ours to report
            return ast.parse(read_text(file, SUITE_BYTES))
    except SyntaxError as error:
        raise BadInput(f"is not Python: {error.msg}", file, error.lineno) from None
    except (ValueError, RecursionError, MemoryError):
        raise BadInput("is not Python that can be parsed", file) from None


def _marked(node: ast.stmt) -> str:
    """The YAML in a string that stands alone and starts with `!`."""
    text = node.value.value if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) else None
    return textwrap.dedent(text[1:]) if isinstance(text, str) and text.startswith("!") else ""


def _settings(text: str, file: Path, line: int) -> dict[str, Json]:
    settings = parse_yaml(text, file, line) or {}
    if not isinstance(settings, dict):
        raise BadInput("a docstring that starts with ! should hold a mapping", file, line)
    return settings


class ThinkingBoxConfig(Section):
    url: str
    """Of the Session Proxy."""
    api_key: str | None = None
    """For a proxy started with `--require-auth`. Write it as `${NAME}`."""
    dataset: str
    """The folder that holds `scenario`, `test_case` and `agent`."""
    test_list: str | None = None
    """A YAML file that lists tests by uid."""
    tests: list[str] = Field(default=[])
    """Each is `FILE.py` or `FILE.py:FUNCTION`."""
    scenario: str | None = None
    """For the tasks that the suite itself writes."""
    agent: str | None = None
    """The file under `agent` that starts the system prompt. `think`, if the dataset has it."""
    sources: bool = True
    """False leaves out the documents that need Typesense. Searching them then gives an error."""
    rubrics: bool = True
    """False leaves out the rubrics, so that the state alone is judged."""
    check_hashes: bool = True
    """A benchmark server whose hashes we cannot reproduce makes a trial an `error`."""
    timeout: float = Field(default=120, gt=0)
    """Seconds that the proxy gives a server to start or to answer."""


class Setup(Section):
    scenario: str | None = None
    init: dict[str, dict[str, Json]] = Field(default={})
    """Merged into the scenario's `world_state`."""


def world_of(task: Task, config: ThinkingBoxConfig, dataset: Dataset, suite_file: Path) -> Scenario:
    """The task's scenario, with its `init` merged in."""
    place = f"setup of task {task.id}"
    setup = checked(Setup, task.setup or {}, suite_file, place)
    if not (name := setup.scenario or config.scenario):
        raise BadInput("name a `scenario`, here or under `environment`", suite_file, place)
    scenario = dataset.scenario(name)
    return scenario.model_copy(update={"world_state": merged(scenario.world_state, setup.init)})
