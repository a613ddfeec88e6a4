"""Brings an environment back to the state after one step of a stored trial, for a fork."""

from contextlib import AsyncExitStack
from dataclasses import replace

from recorder.environments.protocol import Environment
from recorder.errors import BadInput
from recorder.events import Event, Noted, Returned, Said
from recorder.records import Trial
from recorder.running.endings import TrialEnded
from recorder.running.hooks import Control, NoLog
from recorder.running.live import LiveTrial, Setting
from recorder.running.observation import changed_paths, named, observe
from recorder.running.preparation import PreparedTask
from recorder.state.patches import Patch, apply_patch, make_patch


def first_steps(trial: Trial, step: int) -> Trial:
    """A trial cut off after a step. Step 0 keeps only the first message."""
    if trial.history is None or not trial.history.stepwise:
        raise BadInput("this trial has no state for each step; import its log with --suite to rebuild them")
    if not 0 <= step <= sum(each.returned is not None for each in trial.steps):
        raise BadInput(f"this trial has no finished step {step}; it has {len(trial.steps)} steps")
    kept: list[Event] = []
    for event in trial.events:
        if step == 0 and not (isinstance(event, Said) and event.role != "assistant"):
            break
        if not (isinstance(event, Noted) and event.kind == "forked"):
            kept.append(event)
        if isinstance(event, Returned) and event.step == step:
            break
    return replace(trial, events=kept, closing=[])


async def restore(
    environment: Environment, setting: Setting, prepared: PreparedTask, kept: Trial, stack: AsyncExitStack
) -> tuple[Patch, LiveTrial]:
    """From the snapshot where the environment allows it, and else by replay. Either way it is verified."""
    assert kept.history is not None
    checks, settle, wanted = prepared.judge.checks, setting.suite.settle, kept.history.final
    if paths := changed_paths(prepared.record.initial, kept.history.initial, checks):
        raise BadInput(f"cannot fork: the suite's initial state now differs at {named(paths)}")
    at_snapshot = environment.open_at(setting.task, wanted)
    session = await stack.enter_async_context(at_snapshot or environment.open(setting.task))
    observed, _ = await observe(session, settle, checks)
    if at_snapshot is None:
        unseen = replace(setting, log=NoLog(), control=Control(), max_steps=None)
        replay = LiveTrial(unseen, session, observed, prepared.fresh_start(observed)[1])
        try:
            for step in kept.steps:
                await replay.call(step.called.tool, step.called.args, logged=step.returned)
        except TrialEnded as ended:
            raise BadInput(f"cannot fork: the replay of its calls stopped: {ended}") from None
        observed, _ = await observe(session, settle, checks)
    if paths := changed_paths(wanted, observed, checks):
        raise BadInput(f"cannot fork: after its calls were replayed, the state differs at {named(paths)}")
    start = make_patch(prepared.record.initial, kept.history.initial)
    # Later patches are made against the stored state, from which ignored paths may differ.
    live = LiveTrial(setting, session, wanted, apply_patch(prepared.record.initial, start))
    live.inherit(kept.events)
    return start, live
