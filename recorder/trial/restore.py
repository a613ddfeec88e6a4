"""Brings an environment back to the state after one step of a stored trial, for a fork."""

from contextlib import AsyncExitStack
from dataclasses import replace

from recorder.environments.protocol import Environment
from recorder.errors import BadInput
from recorder.records.checks import Checks
from recorder.records.events import Called, Event, Noted, Returned, Said
from recorder.records.runs import Step, TrialRecord
from recorder.state.codec import Json
from recorder.state.keys import SCHEMA
from recorder.state.patches import Patch, apply_patch, make_patch
from recorder.state.rows import NotKept
from recorder.trial.hooks import Control, Log, TrialEnded
from recorder.trial.live import LiveTrial, TrialContext
from recorder.trial.preparation import PreparedTask
from recorder.trial.state_tracker import changed_paths, named, observe


def first_steps(trial: TrialRecord, step: int) -> TrialRecord:
    """A trial cut off after a step. Step 0 keeps only the first message."""
    if trial.history is None or not trial.history.stepwise:
        raise BadInput("this trial has no state for each step; import its log with --suite to rebuild them")
    finished = sum(each.returned is not None for each in trial.steps)
    if not 0 <= step <= finished:
        raise BadInput(f"this trial has no finished step {step}; fork it at a step from 0 to {finished}")
    kept: list[Event] = []
    reached = 0
    for event in trial.events:
        if isinstance(event, Noted):
            if event.kind != "forked" and (event.step or 0) <= step:
                kept.append(event)
        elif reached < step or (step == 0 and isinstance(event, Said) and event.role != "assistant"):
            kept.append(event)
            reached = event.step if isinstance(event, Returned) else reached
        else:
            break
    return replace(trial, events=_without_unmade_calls(kept), closing=[])


def _without_unmade_calls(events: list[Event]) -> list[Event]:
    """The events of a cut trial, whose last message asks only for the parallel calls that were made."""
    made = 0
    for index in reversed(range(len(events))):
        event = events[index]
        made += isinstance(event, Called)
        if isinstance(event, Said):
            if len(event.calls) > made:
                # The provider's own copy of the message still holds them all.
                events[index] = replace(event, calls=event.calls[:made], native=None)
            break
    return events


def check_same_start(initial: Json, recorded: Json, checks: Checks) -> None:
    """Refuses a fork whose suite no longer starts from the state that the recorded trial did."""
    try:
        paths = changed_paths(initial, recorded, checks)
    except NotKept:
        paths = ["rows that were not kept"]
    if paths:
        raise BadInput(f"cannot fork: the suite's initial state now differs at {named(paths)}")


async def restore(
    environment: Environment,
    context: TrialContext,
    prepared: PreparedTask,
    kept: TrialRecord,
    stack: AsyncExitStack,
) -> tuple[Patch, LiveTrial]:
    """Bring a session to a stored trial's state, from a snapshot or by replaying its calls, and verify it."""
    assert kept.history is not None
    checks, settle, wanted = prepared.judge.checks, context.suite.settle, kept.history.final
    check_same_start(prepared.record.initial, kept.history.initial, checks)
    at_snapshot = environment.open_at(context.task, wanted)
    session = await stack.enter_async_context(at_snapshot or environment.open(context.task))
    observed, _ = await observe(session, settle, checks)
    if at_snapshot is None:
        unseen = replace(context, log=Log(), control=Control(), max_steps=None, with_faults=False)
        replay = LiveTrial(unseen, session, observed, prepared.fresh_start(observed)[1])
        try:
            for step in _sent_steps(kept):
                await replay.call(step.called.tool, step.called.args, logged=step.returned)
        except TrialEnded as ended:
            raise BadInput(f"cannot fork: the replay of its calls stopped: {ended}") from None
        observed, _ = await observe(session, settle, checks)
    # Earlier releases recorded no `$schema`, so the fork's first look will be the one to find it.
    unrecorded = [] if _has_schema(wanted) else [f"/**/{SCHEMA}"]
    if paths := changed_paths(wanted, observed, replace(checks, ignore=[*checks.ignore, *unrecorded])):
        how = "its calls were replayed" if at_snapshot is None else "its snapshot was restored"
        raise BadInput(f"cannot fork: after {how}, the state differs at {named(paths)}")
    start = make_patch(prepared.record.initial, kept.history.initial)
    # Later patches are made against the stored state, from which ignored paths may differ.
    live = LiveTrial(context, session, wanted, apply_patch(prepared.record.initial, start))
    live.inherit(kept.events)
    return start, live


def _has_schema(state: Json) -> bool:
    return type(state) is dict and any(
        type(part) is dict and SCHEMA in part for part in (state, *state.values())
    )


def _sent_steps(trial: TrialRecord) -> list[Step]:
    """The steps that reached the system, unlike those that a person refused or an injected fault stopped."""
    held = {
        note.step for note in trial.events if isinstance(note, Noted) and note.kind in ("fault", "steered")
    }
    return [
        step
        for step in trial.steps
        if step.returned
        and (step.called.step not in held or step.returned.error is None or step.returned.patch)
    ]
