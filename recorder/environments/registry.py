"""Finds the class for an environment `kind`, importing only that one."""

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import cast

from recorder.environments.protocol import AgentEnv, Environment
from recorder.errors import BadInput, describe
from recorder.suite.model import Section, Suite

ENTRY_POINT_GROUP = "trialscope.environments"

BUILT_IN = {
    "python": "recorder.environments.python.environment:PythonEnvironment",
    "sql": "recorder.environments.sql:SqlEnvironment",
    "observed": "recorder.environments.system.environment:ObservedEnvironment",
    "mcp": "recorder.environments.mcp:McpEnvironment",
    "http": "recorder.environments.http:HttpEnvironment",
    "thinkingbox": "recorder.environments.thinkingbox:ThinkingBoxEnvironment",
    "tau-bench": "recorder.environments.tau_bench.environment:TauBenchEnvironment",
}


def environment_class(kind: str) -> type[Environment]:
    if kind in BUILT_IN:
        module, _, name = BUILT_IN[kind].partition(":")
        return cast(type[Environment], getattr(import_module(module), name))
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if kind not in plugins.names:
        known = ", ".join([*BUILT_IN, *sorted(plugins.names)])
        raise BadInput(f"unknown environment kind {kind!r}; the kinds are {known}")
    try:
        return cast(type[Environment], plugins[kind].load())
    except Exception as error:
        raise BadInput(f"the plug-in for {kind!r} failed to load: {describe(error)}") from None


def settings_class(kind: str) -> type[Section]:
    """The keys of a kind: its own, and those that every kind takes."""
    return _with_agent_env(environment_class(kind).Config)


@cache
def _with_agent_env(own: type[Section]) -> type[Section]:
    if issubclass(own, AgentEnv) or issubclass(AgentEnv, own):
        return own if issubclass(own, AgentEnv) else AgentEnv
    return type(own.__name__, (own, AgentEnv), {"__doc__": own.__doc__, "__module__": own.__module__})


def create_environment(suite: Suite) -> Environment:
    """The environment of a suite that `load_suite` has checked."""
    settings = dict(suite.environment)
    kind = settings.pop("kind")
    return environment_class(kind)(settings_class(kind).model_validate(settings), suite.file)
