"""Finds the recording that `--replay` names, in the store or in an export, and the settings that it implies.

A recording is data. No command, address or file that it names is ever used.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from recorder.errors import BadInput, NoStore
from recorder.formats.importers import jsonl
from recorder.formats.reading.source import Source
from recorder.records.recordings import OWN_ROUTE
from recorder.records.runs import RunRecord, TrialRecord
from recorder.records.settings import FUNCTION_PREFIX, RunSettings
from recorder.replay.models import with_exchanges
from recorder.store.database import Store
from recorder.store.recordings import PackedPlayback, recording_of
from recorder.store.runs import find_run
from recorder.store.trials import each_trial, list_trials
from recorder.suite.loading import load_suite


class ReplayPlan(NamedTuple):
    settings: RunSettings
    playbacks: list[PackedPlayback]


class _Recorded(NamedTuple):
    run: RunRecord
    playbacks: list[PackedPlayback]
    routes: set[str]
    """Those of its agent's requests."""


def replay_of(
    location: str | Path | None, source: str, settings: RunSettings, repeats: int | None = None
) -> ReplayPlan:
    """`source` is a file or a run's name, and `repeats` is what the user asked for, if anything."""
    recorded = _from_file(Path(source)) if Path(source).is_file() else _from_store(location, source)
    run, suite = recorded.run, load_suite(Path(settings.suite_file))
    if not recorded.playbacks or not recorded.routes:
        raise BadInput(f"cannot be replayed, since {_why_it_lacks_replies(recorded)}", source)
    if run.parent and recorded.routes == {OWN_ROUTE}:
        raise BadInput("cannot be replayed, since it is a fork and lacks the replies before its step", source)
    tasks = {each.task for each in recorded.playbacks}
    if run.suite != suite.name and not any(task.id in tasks for task in suite.tasks):
        raise BadInput(
            f"is a recording of the suite {run.suite!r}, and has no task of {suite.name!r}", source
        )
    if repeats not in (None, run.repeats):
        raise BadInput(
            f"a replay has the repeats of its recording, which are {run.repeats}; leave out --repeats"
        )
    is_program = recorded.routes != {OWN_ROUTE}
    if is_program and not (settings.agent or suite.agent):
        cause = (
            f"was recorded with {run.model}, and a recording starts no program; name the agent with --agent"
        )
        raise BadInput(cause, source)
    return ReplayPlan(_settings(settings, run, is_program), recorded.playbacks)


def _settings(given: RunSettings, run: RunRecord, is_program: bool) -> RunSettings:
    def recorded(name: str, *kinds: type) -> Any:
        return value if type(value := run.settings.get(name)) in kinds else None

    def model(name: str, address: str) -> str | None:
        """A live request goes to the recorded model only where its name says all that is needed."""
        named, was = getattr(given, name), recorded(name, str)
        if not given.live:
            return was or (named if name != "model" else None)
        is_enough = not str(was).startswith("scripted/") and (
            getattr(given, address) or not recorded(address, str)
        )
        return named or (was if is_enough else None)

    settings = replace(
        given,
        replay=run.name,
        repeats=run.repeats,
        model=model("model", "base_url"),
        user_model=model("user_model", "user_base_url"),
        judge_model=model("judge_model", "judge_base_url"),
        max_steps=given.max_steps or recorded("max_steps", int),
        timeout=given.timeout or recorded("timeout", int, float),
    )
    if not (is_program or settings.model):
        raise BadInput(f"--live needs --model, or --base-url for {run.model}, to say who takes over")
    if is_program and not run.model.startswith("scripted/") and not settings.scripted:
        return settings
    # A run is never shown under the name of a model that did not write its replies.
    later = (
        f", then {settings.model or 'its own model'}" if given.live and settings.model != run.model else ""
    )
    return replace(settings, model_name=run.model + later)


def _why_it_lacks_replies(recorded: _Recorded) -> str:
    run = recorded.run
    if run.source not in (None, jsonl.FORMAT.name):
        return f"it is a {run.source} log, which does not hold the model's requests and replies"
    if run.watching:
        return "it was watched; `promote` makes a task of a conversation, which a run can then record"
    if "replay" not in run.settings:
        return "an earlier release recorded it, which did not keep the model's replies; record it again"
    if not recorded.playbacks:
        return "none of its trials ran to an end"
    if str(run.settings.get("model")).startswith(FUNCTION_PREFIX):
        return "its agent was a Python function, whose requests do not pass the relay"
    return "no request of its agent passed the relay; record it again with --relay"


def _from_store(location: str | Path | None, name: str) -> _Recorded:
    try:
        with Store(location) as store:
            run = find_run(store, name)
            trials = each_trial(store, run, list_trials(store, run))
            return _gathered(run, (replace(t, recording=recording_of(store, t.summary.id)) for t in trials))
    except NoStore:
        raise BadInput(
            "there is no such file, and no store that could hold a run of this name", name
        ) from None
    except BadInput as error:
        raise BadInput(f"there is no such file, and {error}", name) from None


def _from_file(file: Path) -> _Recorded:
    source = Source(file)
    with source.blamed(), ExitStack() as stack:
        if not jsonl.FORMAT.recognises(source):
            raise BadInput("is not a recording; `trialscope export RUN --format jsonl` writes one", file)
        batches = []
        for batch in jsonl.read_batches(source):
            stack.callback(batch.close)
            batches.append(batch)
        if source.warnings:
            raise BadInput("is cut off, so it cannot be replayed; export the run again", file)
        if len(batches) != 1:
            raise BadInput(f"holds {len(batches)} runs, and a replay needs a file with one", file)
        return _gathered(batches[0].run, (trial for trial, _ in batches[0].trials() if trial.summary.newest))


def _gathered(run: RunRecord, trials: Iterable[TrialRecord]) -> _Recorded:
    recorded = _Recorded(run, [], set())
    for trial in trials:
        if trial.recording:
            recording = with_exchanges(trial.recording, trial)
            recorded.playbacks.append(PackedPlayback.of(trial, recording))
            recorded.routes.update(each.route for each in recording.exchanges if each.speaker == "agent")
    return recorded
