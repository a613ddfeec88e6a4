"""Gives each trial of a run its models: recorded only, answered from a recording, or forked from one."""

import asyncio
from typing import TYPE_CHECKING

from recorder.agents.model import ModelAgent
from recorder.errors import BadInput
from recorder.records.runs import RunRecord, TrialRecord
from recorder.records.unmasking import Unmasker
from recorder.replay.models import ScriptedModels, TrialModels
from recorder.runs.setup import RunSetup
from recorder.store.database import Store
from recorder.store.recordings import playback_of, recording_of
from recorder.store.trials import load_trial
from recorder.trial.restore import first_steps

if TYPE_CHECKING:
    from recorder.replay.forks import ForkPoint


class RunModels:
    def __init__(self, store: Store, run: RunRecord, setup: RunSetup) -> None:
        settings, environment, others = setup.settings, setup.runner.environment, setup.participants
        # Only a state held in memory is sure to keep its tools and its system prompt throughout a trial.
        self._is_script_alone = (
            settings.scripted
            and isinstance(others.agent, ModelAgent)
            and environment.takes_state
            and not (others.user or others.judge or run.parent)
        )
        self._store, self._run, self._settings = store, run, settings
        self._ignore = setup.suite.replay.ignore
        self.fork: ForkPoint | None = None
        """Set where the run is a fork that replays the first steps of an agent with its own tools."""
        if environment.agent_has_tools and run.parent and settings.fork_step:
            self.fork = fork_point(store, load_trial(store, run.parent), settings.fork_step)

    async def of_trial(self, task: str, repeat: int) -> TrialModels:
        if not (self.fork or self._settings.replay):
            return ScriptedModels() if self._is_script_alone else TrialModels()
        from recorder.replay.player import Player  # A run that only records does not pay for loading it.

        if self.fork:
            return TrialModels.forking(
                Player(self.fork.playback, self._ignore), self.fork, self._settings.fork_say
            )
        playback = await asyncio.to_thread(playback_of, self._store, self._run, task, repeat)
        return TrialModels.replaying(
            Player(playback, self._ignore) if playback else None, live=self._settings.live
        )


def fork_point(store: Store, trial: TrialRecord, step: int) -> "ForkPoint":
    """Raises `BadInput` unless the replies that led to this step can be replayed."""
    from recorder.replay.forks import ForkPoint

    first_steps(trial, step)
    recording = recording_of(store, trial.summary.id)
    if recording is None or not any(each.speaker == "agent" for each in recording.exchanges):
        raise BadInput(
            f"cannot fork after step {step}: the agent runs its own tools, and its model's replies were not "
            "kept, as in an earlier release or a log; `fork --step 0` starts the trial anew"
        )
    return ForkPoint.of(Unmasker().states_of(trial), recording, step)
