"""The keys of a `thinkingbox` environment, and of a task's `setup`."""

from pathlib import Path

from pydantic import Field

from recorder.environments.thinkingbox.dataset import Dataset, Scenario, checked, merged
from recorder.errors import BadInput
from recorder.state.codec import Json
from recorder.suite.model import Section, Task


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
