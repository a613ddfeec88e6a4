"""The `python` kind: functions that change a state of plain dicts and lists."""

from pathlib import Path

from recorder.environments.protocol import OutcomeUnknown, ToolResult
from recorder.environments.python.functions import FunctionTool, failure_of, load_functions, result_of
from recorder.environments.python.snapshots import Snapshot
from recorder.environments.python.state_pool import InMemoryEnvironment
from recorder.errors import BadInput, TrialFault
from recorder.inputs.text_files import read_json
from recorder.limits import STATE_BYTES
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Path as StatePath
from recorder.state.paths import format_path, parse_path
from recorder.state.values import ABSENT
from recorder.suite.model import Section, Suite, Task
from recorder.suite.yaml_reader import read_yaml
from recorder.threads import Caller, ToolLoop


class PythonConfig(Section):
    tools: str
    """A Python file. Each public function whose first parameter is `state` is a tool."""
    state: str | dict[str, Json] = {}
    """A JSON or YAML file, or the initial state itself."""


class PythonEnvironment(InMemoryEnvironment):
    Config = PythonConfig
    takes_state = True
    config: PythonConfig

    def __init__(self, config: PythonConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self._loop = ToolLoop()
        self._functions: dict[str, FunctionTool] = {}
        self._task_states: dict[str, Json] = {}

    async def start(self, suite: Suite) -> None:
        self._functions = load_functions(self.suite_file.parent / self.config.tools, "state")
        self.tools = [function.spec for function in self._functions.values()]
        self.baseline = Snapshot(self._read_state())
        self._task_states = {task.id: self._with_overrides(suite, task) for task in suite.tasks if task.state}

    async def stop(self) -> None:
        await super().stop()
        self._loop.close()

    def initial_state(self, task: Task) -> Json:
        return self._task_states.get(task.id, self.baseline.value)

    async def invoke(
        self, thread: Caller, state: dict[str, Json], tool: str, args: dict[str, Json], timeout: float
    ) -> ToolResult:
        function = self._functions[tool]
        arguments = function.bind(args)
        if isinstance(arguments, ToolResult):
            return arguments

        def call() -> Json:
            return function.function(state, **arguments)

        try:
            if function.is_async:
                returned = await thread.run(
                    lambda: self._loop.wait_for(call, timeout), self._loop.with_grace(timeout)
                )
            else:
                returned = await thread.run(call, timeout)
        except (OutcomeUnknown, TrialFault):
            if function.is_async and thread.stuck:
                self._loop.close()
            raise
        except Exception as error:
            return failure_of(error)
        return result_of(tool, returned)

    def has_tasks_running(self) -> bool:
        return self._loop.is_busy

    def _read_state(self) -> Json:
        if not isinstance(self.config.state, str):
            return self.config.state
        file = self.suite_file.parent / self.config.state
        state = (
            read_yaml(file).value
            if file.suffix.lower() in (".yaml", ".yml")
            else read_json(file, STATE_BYTES)
        )
        if not isinstance(state, dict):
            raise BadInput("the state must be a mapping at its top level", file, 1)
        return state

    def _with_overrides(self, suite: Suite, task: Task) -> Json:
        keys, state = Keys(suite.keys | task.keys), self.baseline.value
        for pointer, value in task.state.items():
            try:
                state = _replaced(state, parse_path(pointer), 0, value, keys)
            except LookupError as error:
                place = f"task {task.id}, state {pointer}"
                raise BadInput(f"the initial state has no {error.args[0]}", self.suite_file, place) from None
        return state


def _replaced(container: Json, path: StatePath, depth: int, value: Json, keys: Keys) -> Json:
    """A copy with the value at `path`. Its last part may be new."""
    if depth == len(path):
        return value
    name = path[depth]
    if isinstance(container, dict):
        return {**container, name: _replaced(container.get(name, ABSENT), path, depth + 1, value, keys)}
    if not isinstance(container, list):
        raise LookupError(f"mapping or list at {format_path(path[:depth])}")
    index = keys.index(container, path[:depth], name)
    if index is not None:
        return [
            *container[:index],
            _replaced(container[index], path, depth + 1, value, keys),
            *container[index + 1 :],
        ]
    if depth + 1 < len(path):
        raise LookupError(format_path(path[: depth + 1]))
    return [*container, value]
