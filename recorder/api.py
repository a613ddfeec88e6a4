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
from recorder.store.recordings import PackedPlayback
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
    replay: _Place | None
    live: bool


def record(suite: _Place, agent: AgentFunction | None = None, **options: Unpack[_Options]) -> Run:
    """Run `agent`, or else the suite's own, each trial from a fresh state. Only a `store` keeps the run."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise BadInput("inside an event loop, use `await record_async(...)`")
    return asyncio.run(record_async(suite, agent, **options))


async def record_async(suite: _Place, agent: AgentFunction | None = None, **options: Unpack[_Options]) -> Run:
    """As `record`, on the caller's event loop."""
    settings, playbacks = _settings(Path(suite), agent, options), list[PackedPlayback]()
    acting = None if agent is None else FunctionAgent(agent)
    store = options.get("store")
    if settings.replay:
        from recorder.formats.replays import replay_of  # It loads the reader of exports.

        if acting:
            raise BadInput(
                "a function's requests do not pass the relay, so only the suite's agent can be replayed"
            )
        settings, playbacks = replay_of(
            fspath(store) if store else None, settings.replay, settings, options.get("repeats")
        )
    with tempfile.TemporaryDirectory(prefix="trialscope-") as scratch:
        location = fspath(store or Path(scratch) / "trialscope.db")
        try:
            recorded = await record_run(
                location, settings, options.get("name"), agent=acting, playbacks=playbacks
            )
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


def _settings(suite: Path, agent: AgentFunction | None, options: _Options) -> RunSettings:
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
    if "replay" in given:
        given["replay"] = fspath(given["replay"])
    if agent is None:
        # There is no function to name, so `model` means what `--model` does.
        given["model"] = model
    else:
        given |= {
            "model": FUNCTION_PREFIX + getattr(agent, "__name__", type(agent).__name__),
            "model_name": model,
        }
    return RunSettings(
        str(suite_file(suite).absolute()),
        tasks=[task] if isinstance(task, str) else list(task),
        tags=[tag] if isinstance(tag, str) else list(tag),
        folder=str(Path.cwd()),
        # One at a time by default, since the user's code may not expect to run beside itself.
        **{"concurrency": 1, **{k: v for k, v in given.items() if k not in ("store", "name")}},
    )
