"""Records an agent from the user's own code, and reads runs back."""

import asyncio
import math
import tempfile
import warnings
from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

from providers.protocol import ProviderSetupError
from recorder.agents.function import AgentFunction, FunctionAgent, Turn
from recorder.errors import BadInput, TrialFault, TrialscopeError
from recorder.records.settings import FUNCTION_PREFIX, RunSettings
from recorder.results import Run, Trial
from recorder.review.escalating import note_regressions
from recorder.runs.recording import record_run
from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.suite.loading import suite_file

__all__ = ["Run", "Trial", "TrialFault", "TrialscopeError", "Turn", "read_run", "record", "record_async"]

_Place: TypeAlias = str | PathLike[str]
_COUNTS = ("repeats", "concurrency", "max_steps")


class _Options(TypedDict, total=False):
    task: str | Sequence[str] | None
    tag: str | Sequence[str] | None
    model: str | None
    store: _Place | None
    name: str | None
    repeats: int
    concurrency: int
    max_steps: int | None
    timeout: float | None
    user_model: str | None
    user_base_url: str | None
    judge_model: str | None
    judge_base_url: str | None


def record(suite: _Place, agent: AgentFunction, **options: Unpack[_Options]) -> Run:
    """Run `agent` on a suite, each trial from a fresh state. Nothing is kept unless `store` is given."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise BadInput("inside an event loop, use `await record_async(...)`")
    return asyncio.run(record_async(suite, agent, **options))


async def record_async(suite: _Place, agent: AgentFunction, **options: Unpack[_Options]) -> Run:
    """As `record`, on the caller's event loop."""
    settings, acting = _settings(Path(suite), agent, options), FunctionAgent(agent)
    store = options.get("store")
    with tempfile.TemporaryDirectory(prefix="trialscope-") as scratch:
        location = fspath(store or Path(scratch) / "trialscope.db")
        try:
            recorded = await record_run(location, settings, options.get("name"), agent=acting)
        except ProviderSetupError as error:
            raise BadInput(str(error)) from None
        with Store(location) as opened:
            for problem in note_regressions(opened):
                warnings.warn(problem, stacklevel=2)
            return Run(opened, recorded.run, lasting=bool(store))


def read_run(name: str | None = None, *, store: _Place | None = None) -> Run:
    """The run of this name, or the newest. The store is found as on the command line."""
    with Store(fspath(store) if store else None) as opened:
        return Run(opened, find_run(opened, name))


def _settings(suite: Path, agent: AgentFunction, options: _Options) -> RunSettings:
    if unknown := options.keys() - _Options.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name in _COUNTS:
        if name in given and not (isinstance(given[name], int) and given[name] >= 1):
            raise BadInput(f"{name} must be a whole number, 1 or more")
    if not 0 < given.get("timeout", 1) < math.inf:
        raise BadInput("timeout must be a number of seconds above 0")
    task, tag, model = given.pop("task", ()), given.pop("tag", ()), given.pop("model", None)
    if model is not None and not (isinstance(model, str) and model.strip() and model.isprintable()):
        raise BadInput("model must be a name, such as 'gpt-5-mini'")
    return RunSettings(
        str(suite_file(suite).absolute()),
        model=f"{FUNCTION_PREFIX}{getattr(agent, '__name__', type(agent).__name__)}",
        tasks=[task] if isinstance(task, str) else list(task),
        tags=[tag] if isinstance(tag, str) else list(tag),
        model_name=model,
        folder=str(Path.cwd()),
        # One at a time by default, since the user's code may not expect to run beside itself.
        **{"concurrency": 1, **{k: v for k, v in given.items() if k not in ("store", "name")}},
    )
