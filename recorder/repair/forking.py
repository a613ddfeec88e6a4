"""What a fork takes over from the run that it comes from."""

from pathlib import Path
from typing import Any

from recorder.errors import BadInput
from recorder.records.runs import RunRecord
from recorder.records.settings import RunSettings
from recorder.runs.recording import has_own_tools
from recorder.suite.loading import suite_file

_OF_THE_TRIAL = ("max_steps", "timeout", "concurrency", "retries", "fork_prompt", "fork_system")
_OF_THE_AGENT = (
    *("model", "agent", "relay", "base_url", "options", "stream"),
    *("prices", "rate_limit", "max_cost", "max_tokens"),
)
"""These make sense for one agent only, so they are dropped when another takes its place."""
_SUPPORTING = {"user_model": "user_base_url", "judge_model": "judge_base_url"}


def suite_file_of(run: RunRecord, given: Path | None = None) -> Path:
    """The given suite, or else the run's own. Nothing that an imported run names may be run."""
    if given is not None:
        return suite_file(given).absolute()
    if run.source is not None:
        raise BadInput(f"the run {run.name!r} was imported, so name its suite with --suite")
    return Path(run.settings["suite_file"])


def fork_settings(run: RunRecord, suite: Path | None = None, **given: Any) -> RunSettings:
    """`given` holds fields of `RunSettings`. With neither `model` nor `agent`, the run's own goes on."""
    file = suite_file_of(run, suite)
    if run.watching:
        raise BadInput(
            f"the run {run.name!r} was watched, so it cannot be forked; `promote` makes a task of a trial"
        )
    own = run.settings if run.source is None else {}
    if given.get("model") and given.get("agent") and not given["model"].startswith("scripted/"):
        raise BadInput("give either --model or --agent; only a scripted model goes with an agent")
    newcomer = "model" in given or "agent" in given
    if own.get("agent") and "agent" not in given and has_own_tools(RunSettings(str(file))):
        # The run's own agent goes on in any case, and only who plays its model can change.
        own, newcomer = {**own, "model": _model_of_own_agent(own, given)}, False
        given = {name: value for name, value in given.items() if name != "model"}
    if not newcomer and not (own.get("model") or own.get("agent")):
        raise BadInput(f"the run {run.name!r} has no agent of its own here, so give --model or --agent")
    same_agent = not newcomer or all(given.get(name) == own.get(name) for name in ("model", "agent"))
    names = [*_OF_THE_TRIAL, *(_OF_THE_AGENT if same_agent else ())]
    for role, url in _SUPPORTING.items():
        names += (role, url) if given.get(role) in (None, own.get(role)) else ()
    names += ["suite_agent"] if same_agent and "agent" not in given else []
    taken = {name: own[name] for name in names if name in own}
    folder = str(Path.cwd()) if newcomer else own.get("folder")
    for role in _SUPPORTING:  # a script's path is relative to the folder in which it was named
        for chosen, home in ((taken, own.get("folder")), (given, Path.cwd())):
            if home and str(home) != folder and (chosen.get(role) or "").startswith("scripted/"):
                chosen[role] = f"scripted/{Path(home) / chosen[role].removeprefix('scripted/')}"
    return RunSettings(str(file), folder=folder, **(taken | given))


def _model_of_own_agent(own: dict[str, Any], given: dict[str, Any]) -> str | None:
    """The script that is to play it. None for the model that the agent itself asks for."""
    if (model := given.get("model")) is None:
        return None if "base_url" in given else own.get("model")
    if not model.startswith("scripted/"):
        raise BadInput("the agent chooses its own model, so leave out --model; --base-url gives its address")
    # The fork runs in the run's folder, where a relative path would name another file.
    script = Path(model.removeprefix("scripted/"))
    return (
        f"scripted/{script.absolute()}"
        if script.is_file() and own.get("folder") != str(Path.cwd())
        else str(model)
    )
