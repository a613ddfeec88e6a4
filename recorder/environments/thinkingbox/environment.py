"""Makes a suite of a ThinkingBox dataset on disk, and ties it to a running Session Proxy."""

import re
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from recorder.environments.protocol import Environment, Session
from recorder.environments.thinkingbox.dataset import (
    AgentConfig,
    Dataset,
    DatasetEntry,
    Scenario,
    ThinkingBoxConfig,
    checked,
    read_yaml,
    world_of,
)
from recorder.environments.thinkingbox.effects import BenchmarkServer, rules_for
from recorder.environments.thinkingbox.session import ProxySession
from recorder.errors import BadInput
from recorder.inputs.secrets import expand, learn
from recorder.state.codec import Json
from recorder.suite.model import Move, Suite, Task, ToolPolicy, User

if TYPE_CHECKING:
    from recorder.environments.thinkingbox.proxy import Proxy


class ThinkingBoxEnvironment(Environment):
    Config = ThinkingBoxConfig

    def __init__(self, config: ThinkingBoxConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self._dataset = Dataset(self._path(config.dataset))
        self._agent = AgentConfig()
        self._proxy: Proxy | None = None

    def complete(self, suite: Suite) -> Suite:
        test_list = self._path(self.config.test_list) if self.config.test_list else None
        return complete_suite(suite, self.config, self._dataset, test_list)

    async def start(self, suite: Suite) -> None:
        from recorder.environments.thinkingbox.proxy import Proxy  # reading a log needs no httpx

        self._agent = self._dataset.agent(self.config.agent)
        url, key = expand({"url": self.config.url, "api_key": self.config.api_key}, self.suite_file).values()
        learn(key or "", withheld=True)
        self._proxy = Proxy(url, key and key.strip(), self.suite_file)

    async def stop(self) -> None:
        if self._proxy:
            await self._proxy.aclose()

    def open(self, task: Task) -> AbstractAsyncContextManager[Session]:
        assert self._proxy, "start() comes first"
        world = world_of(task, self.config, self._dataset, self.suite_file)
        golden = follows_golden(task, world, self.suite_file)
        return ProxySession(self._proxy, world, self._agent, self.config, wants_golden=golden).opened()

    def _path(self, setting: str) -> Path:
        return self.suite_file.parent / Path(expand(setting, self.suite_file)).expanduser()


_UID = re.compile(r"[^:/]+\.(py|yaml):[^:]+")
# Its rubrics are questions about the last reply, and ours are statements about all of them.
_RUBRIC = "Of the assistant's last message, the answer to this is yes: "


class _GoldenCall(BaseModel):
    tool: str | None = None
    parameters: dict[str, Json] | None = None


class _Golden(BaseModel):
    tool_interactions: list[_GoldenCall] = []


class _Checks(BaseModel):
    golden_test_case: _Golden | None = None
    rubrics_yesno: list[str] | None = None


def has_golden(world: Scenario) -> bool:
    """Without golden calls a server still reports a golden state: the initial one, which is no target."""
    servers = list(world.world_state.values())
    return len(servers) == 1 and bool(servers[0].get("golden_test_case"))


def follows_golden(task: Task, world: Scenario, suite_file: Path) -> bool:
    """False also where the suite gives the task a `reference` of its own."""
    return has_golden(world) and task.reference == _checks(task, world, suite_file)["reference"]


def complete_suite(
    suite: Suite, config: ThinkingBoxConfig, dataset: Dataset, test_list: Path | None
) -> Suite:
    own = {task.id: task for task in suite.tasks}
    entries = _selected(suite, config, dataset, test_list)
    agent = dataset.agent(config.agent)
    tasks: list[Task] = []
    policies = dict.fromkeys((tool.name for tool in agent.builtin_tools), ToolPolicy(effect="read"))
    unordered = list(suite.unordered)
    for name in {**entries, **own}:
        task, instructions = own.get(name) or Task(id=name), None
        if name in entries:
            task, instructions = _from_test(task, entries[name])
        world = world_of(task, config, dataset, suite.file)
        if name in entries and not (has_golden(world) or _has_check(task, suite)):
            cause = f"{name} is judged by Python code, which is not run; give it an `expect` under `tasks`"
            raise BadInput(cause, entries[name].file, entries[name].line)
        supplied = _checks(task, world, suite.file)
        if not config.rubrics:
            supplied.pop("rubric", None)
        if not suite.system:
            supplied["system"] = _system(agent, world, instructions)
        task = _with_defaults(task, supplied)
        if rules := rules_for(world.world_state, has_golden=has_golden(world)):
            task = _with_rules(task, rules, suite)
            unordered += rules.unordered
            reads = set(rules.reads.split())
            policies |= {tool.name: ToolPolicy(effect="read") for tool in world.tools if tool.name in reads}
        tasks.append(task)
    for name, policy in suite.tools.items():
        policies[name] = policies.get(name, policy).model_copy(update=policy.model_dump(exclude_unset=True))
    return suite.model_copy(
        update={"tasks": tasks, "tools": policies, "unordered": list(dict.fromkeys(unordered))}
    )


def _selected(
    suite: Suite, config: ThinkingBoxConfig, dataset: Dataset, test_list: Path | None
) -> dict[str, DatasetEntry]:
    names = list(config.tests)
    if test_list:
        listed = read_yaml(test_list)
        if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
            raise BadInput("should be a list of FILE.py:FUNCTION", test_list)
        names = listed + names
    names += [task.id for task in suite.tasks if _UID.fullmatch(task.id)]
    return {
        uid: entry
        for name in names
        for uid, entry in dataset.select(name).items()
        if uid == name or not entry.case().skipped
    }


def _from_test(task: Task, entry: DatasetEntry) -> tuple[Task, str | None]:
    """The task with what the test says, and the test's addition to the system prompt."""
    case = entry.case()
    for key in ("history", "format_query"):
        if getattr(case, key):
            raise BadInput(f"{task.id} uses `{key}`, which is not supported", entry.file, entry.line)
    supplied: dict[str, Any] = {"prompt": case.query, "setup": {"scenario": case.scenario, "init": case.init}}
    if case.user_context and case.max_user_sim_turns > 0:
        # Our count includes the first message.
        supplied["user"] = User(instructions=case.user_context, max_turns=case.max_user_sim_turns + 1)
    return _with_defaults(task, supplied), case.bot_instructions


def _checks(task: Task, world: Scenario, suite_file: Path) -> dict[str, Any]:
    if not has_golden(world):
        return {}
    (settings,) = world.world_state.values()
    checks = checked(_Checks, settings, suite_file, f"init of task {task.id}")
    calls = checks.golden_test_case.tool_interactions if checks.golden_test_case else []
    return {
        "reference": [Move(tool=call.tool, args=call.parameters or {}) for call in calls if call.tool],
        "rubric": [_RUBRIC + question for question in checks.rubrics_yesno or []],
    }


def _has_check(task: Task, suite: Suite) -> bool:
    stated = task.any_of or task.says or task.rubric or task.checks or suite.checks
    return bool(stated) or task.expect is not None or task.reference is not None


def _system(agent: AgentConfig, world: Scenario, instructions: str | None) -> str:
    policy = "\n".join(filter(None, (world.bot_instructions, instructions)))
    return "\n\n".join(filter(None, (agent.system_instructions, policy)))


def _with_defaults(task: Task, supplied: dict[str, Any]) -> Task:
    return task.model_copy(update={k: v for k, v in supplied.items() if k not in task.model_fields_set})


def _with_rules(task: Task, rules: BenchmarkServer, suite: Suite) -> Task:
    # The first pattern that matches decides, so the suite's own keys go before the catch-all.
    keys = {**suite.keys, **task.keys}
    keys |= {pattern: fields for pattern, fields in rules.keys.items() if pattern not in keys}
    return task.model_copy(update={"keys": keys, "ignore": list(dict.fromkeys(task.ignore + rules.ignore))})
