"""The `tau-bench` kind: tools, data, policy and tasks from a checkout of sierra-research/tau-bench."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any, Literal

from providers.protocol import ToolSpec
from recorder.environments.protocol import OutcomeUnknown, ToolResult
from recorder.environments.python.functions import result_of
from recorder.environments.python.snapshots import Snapshot
from recorder.environments.python.state_pool import InMemoryEnvironment
from recorder.environments.tau_bench.tools import HAND_OVER, effect_of
from recorder.errors import BadInput, describe
from recorder.inputs.secrets import expand
from recorder.inputs.text_files import read_text
from recorder.limits import SUITE_BYTES
from recorder.state.codec import Json, dumps, loads
from recorder.suite.model import Move, Section, Suite, Task, ToolPolicy, User
from recorder.threads import Caller


class TauBenchConfig(Section):
    checkout: str
    """The folder that holds `tau_bench/`."""
    domain: str
    """`airline` or `retail`."""
    split: Literal["test", "train", "dev"] = "test"


class TauBenchEnvironment(InMemoryEnvironment):
    Config = TauBenchConfig
    config: TauBenchConfig

    def complete(self, suite: Suite) -> Suite:
        with self._checkout() as folder:
            listed = vars(self._import(f"tasks_{self.config.split}"))
            written = listed.get("TASKS") or listed[f"TASKS_{self.config.split.upper()}"]
            names = [tool.get_info()["function"]["name"] for tool in self._import("tools").ALL_TOOLS]
        own = {task.id: task for task in suite.tasks}
        tasks = [_task(str(index), task, own.pop(str(index), None)) for index, task in enumerate(written)]
        return suite.model_copy(
            update={
                "system": suite.system or read_text(folder / "wiki.md", SUITE_BYTES),
                "tools": {name: ToolPolicy(effect=effect_of(name)) for name in names} | suite.tools,
                "tasks": [*tasks, *own.values()],
            }
        )

    async def start(self, suite: Suite) -> None:
        with self._checkout():
            self._classes = {
                tool.get_info()["function"]["name"]: tool for tool in self._import("tools").ALL_TOOLS
            }
            self.baseline = Snapshot(self._import("data").load_data())
        self.tools = [ToolSpec(**tool.get_info()["function"]) for tool in self._classes.values()]

    async def invoke(
        self, thread: Caller, state: dict[str, Json], tool: str, args: dict[str, Json], timeout: float
    ) -> ToolResult:
        own_args = loads(dumps(args))  # its tools change their arguments, and keep them in the state
        try:
            returned = await thread.run(lambda: self._classes[tool].invoke(data=state, **own_args), timeout)
        except OutcomeUnknown:
            raise
        except Exception as error:
            returned = f"Error: {error}"
        if isinstance(returned, str) and returned.startswith("Error"):
            return ToolResult(error=returned)
        return ToolResult(result_of(tool, returned).value, ends_conversation=tool == HAND_OVER)

    def _import(self, name: str) -> Any:
        return import_module(f"tau_bench.envs.{self.config.domain}.{name}")

    @contextmanager
    def _checkout(self) -> Iterator[Path]:
        """Its packages import LiteLLM, which the tools do not need, so empty ones stand in for them."""
        checkout = Path(expand(self.config.checkout, self.suite_file)).expanduser()
        root = self.suite_file.parent / checkout
        parts = ("tau_bench", "envs", self.config.domain)
        if not (folder := root.joinpath(*parts)).joinpath("tools").is_dir():
            cause = f"{checkout} holds no {'/'.join(parts)}/tools; is it a checkout of tau-bench?"
            raise BadInput(cause, self.suite_file, "environment")
        installed = _forget_modules()
        for depth in range(1, len(parts) + 1):
            spec = ModuleSpec(".".join(parts[:depth]), None, is_package=True)
            spec.submodule_search_locations = [str(root.joinpath(*parts[:depth]))]
            sys.modules[spec.name] = module_from_spec(spec)
        try:
            yield folder
        except Exception as error:
            raise BadInput(f"cannot be loaded: {describe(error)}", folder) from None
        finally:
            _forget_modules()
            sys.modules.update(installed)


def _forget_modules() -> dict[str, Any]:
    return {
        name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "tau_bench"
    }


def _task(task_id: str, written: Any, own: Task | None) -> Task:
    """A task of the suite with the same id adds to this one, or replaces its fields."""
    moves = [
        Move(tool=action.name, args=action.kwargs) for action in written.actions if action.name != "respond"
    ]
    # Handing over ends the conversation, so the reference does all else first.
    reference = [move for move in moves if move.tool != HAND_OVER]
    reference += [Move(say="; ".join(written.outputs))] if written.outputs else []
    reference += [move for move in moves if move.tool == HAND_OVER]
    task = Task(
        id=task_id, user=User(instructions=written.instruction), reference=reference, says=written.outputs
    )
    return (
        task.model_copy(update={name: getattr(own, name) for name in own.model_fields_set}) if own else task
    )
