"""Prepares each task once: its checks, its initial state, and the states that its references leave."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

from recorder.environments.protocol import Environment, Session
from recorder.errors import BadInput, TrialFault
from recorder.judging.coverage import in_the_way
from recorder.judging.judge import Judge
from recorder.records.checks import Checks
from recorder.records.coverage import Unseen
from recorder.records.events import Noted, Said, blind_spots
from recorder.records.runs import TaskRecord, new_id
from recorder.state.codec import Json, dumps
from recorder.state.patches import Patch, apply_patch, make_patch
from recorder.state.rows import NotKept
from recorder.state.tables import with_named_rows
from recorder.suite.checks import checks_of
from recorder.suite.model import Move, Suite, Task
from recorder.trial.hooks import Control, Log, TrialEnded
from recorder.trial.live import LiveTrial, TrialContext
from recorder.trial.state_tracker import changed_paths, named, observe

Act: TypeAlias = Callable[[LiveTrial], Awaitable[None]]


def outline_of(suite: Suite, task: Task) -> TaskRecord:
    """What is known of a task before the environment has been opened."""
    instructions = (task.user and task.user.instructions) or ""
    system, checks = suite.system_for(task), checks_of(suite, task)
    return TaskRecord(task.id, task.prompt, system, checks=checks, instructions=instructions, tags=task.tags)


def with_reference_patches(checks: Checks, patches: Sequence[Patch | None]) -> Checks:
    pairs = zip(checks.outcomes, patches, strict=True)
    return replace(checks, outcomes=[replace(outcome, reference_patch=patch) for outcome, patch in pairs])


class MovePlayer:
    """Makes given moves in a trial, such as a reference's. This one sends the calls itself."""

    uses_agent = False

    def playing(self, trial_id: str, task: Task, moves: Sequence[Move]) -> AbstractContextManager[Act]:
        """Gives what the trial is to do. Where it `uses_agent`, open the trial's session inside it."""
        return nullcontext(partial(_send_moves, moves=moves))


async def _send_moves(trial: LiveTrial, moves: Sequence[Move]) -> None:
    """A scripted user answers each `say`, as under `scripted/reference`, since rules may ask about that."""
    turns = iter((trial.task.user and trial.task.user.turns) or ())
    if trial.task.prompt:
        trial.say(Said("user", trial.task.prompt))
    for move in moves:
        if move.say is not None:
            trial.say(Said("assistant", move.say))
        if move.tool is not None:
            await trial.call(move.tool, move.args)
        if move.say is not None and (turn := next(turns, None)) is not None:
            trial.say(Said("user", turn))


@dataclass(slots=True)
class PreparedTask:
    record: TaskRecord
    judge: Judge = field(init=False)
    _last_seen: tuple[Json, Patch, Json] | None = None

    def __post_init__(self) -> None:
        self.judge = Judge(self.record.checks or Checks(), self.record.initial)

    def fresh_start(self, observed: Json) -> tuple[Patch, Json]:
        """How a trial's initial state differs from the task's, and a copy that shares the task's parts."""
        if self._last_seen is None or self._last_seen[0] is not observed:
            try:
                patch = make_patch(self.record.initial, observed)
            except NotKept:
                raise BadInput(
                    "the database is not the one that this run began with, and the rows that could show "
                    "where it differs were not kept (keep: touched); record a new run"
                ) from None
            initial = apply_patch(self.record.initial, patch)
            if patch and (paths := changed_paths(self.record.initial, initial, self.judge.checks)):
                raise TrialFault(
                    f"the reset was not clean: {named(paths)} differs from the first initial state"
                )
            self._last_seen = observed, patch, initial
        return self._last_seen[1:]


class TaskStorage:
    """Where prepared tasks outlive a process. This one keeps nothing."""

    async def stored(self, task: str) -> TaskRecord | None:
        return None

    async def keep(self, record: TaskRecord) -> TaskRecord:
        return record


class TaskPreparer:
    def __init__(self, suite: Suite, environment: Environment) -> None:
        self.suite, self.environment = suite, environment
        self.storage, self.player = TaskStorage(), MovePlayer()
        self._prepared: dict[str, PreparedTask] = {}
        self._being_prepared: dict[str, asyncio.Event] = {}
        self._first_initial: Json = None

    async def prepare(self, task: Task) -> PreparedTask:
        """Runs the task's references, unless that has been done. Raises `TrialFault`."""
        async with AsyncExitStack() as stack:
            return (await self.prepare_and_open(task, stack))[0]

    def forget(self, task: str) -> None:
        """Free a task's states, once its trials are done."""
        self._prepared.pop(task, None)

    async def prepare_and_open(
        self, task: Task, stack: AsyncExitStack
    ) -> tuple[PreparedTask, Session | None]:
        """The prepared task, and the session opened for it if that is untouched, since opening is slow."""
        while being_prepared := self._being_prepared.get(task.id):
            # Unlike a lock, this lets the waiting trials start together, and so share their commits.
            await being_prepared.wait()
        if task.id in self._prepared:
            return self._prepared[task.id], None
        self._being_prepared[task.id], session = asyncio.Event(), None
        try:
            record = await self.storage.stored(task.id)
            if record is None:
                record, session = await self._record_of(task, stack)
                record = await self.storage.keep(record)
            elif self._first_initial is None and task.is_plain:
                self._first_initial = record.initial
            self._prepared[task.id] = PreparedTask(record)
        finally:
            self._being_prepared.pop(task.id).set()
        return self._prepared[task.id], session

    async def _record_of(self, task: Task, stack: AsyncExitStack) -> tuple[TaskRecord, Session | None]:
        checks = checks_of(self.suite, task)
        session: Session | None = await stack.enter_async_context(self.environment.open(task))
        assert session is not None
        observed, _ = await observe(session, self.suite.settle, checks)
        checks = replace(checks, types=session.column_types())
        if task.is_plain and self._first_initial is None:
            self._first_initial = observed
        initial = self._first_initial if task.is_plain else observed
        bare = PreparedTask(replace(outline_of(self.suite, task), tools=session.tools, initial=initial))
        bare.fresh_start(observed)
        golden = None if task.any_of else await session.golden()
        left: dict[bytes, Patch] = {}
        for moves in [each.reference for each in checks.outcomes if each.reference and golden is None]:
            if dumps(moves) not in left:
                if self.player.uses_agent:  # Its services must be started with the address of its relay.
                    await stack.aclose()
                    session = None
                left[dumps(moves)] = await self.left_by(task, bare, moves, session)
                await stack.aclose()
                session = None
        patches = [
            left.get(dumps(each.reference), None if each.reference is None else [])
            for each in checks.outcomes
        ]
        checks = with_reference_patches(checks, patches if golden is None else [make_patch(initial, golden)])
        return replace(
            bare.record, initial=with_named_rows(initial, checks.to_json()), checks=checks
        ), session

    async def left_by(
        self,
        task: Task,
        bare: PreparedTask,
        moves: list[Json],
        session: Session | None = None,
    ) -> Patch:
        """What a reference changes. It opens a session, unless it is given an untouched one."""
        context = TrialContext(
            new_id(),
            self.suite,
            task,
            1,
            bare.judge,
            Log(),
            Control(),
            with_faults=False,
            agent_variables=partial(self.environment.variables_for, task),
        )
        with self.player.playing(context.id, task, [Move(**move) for move in moves]) as act:
            async with nullcontext(session) if session else self.environment.open(task) as opened:
                observed, _ = await observe(opened, self.suite.settle, bare.judge.checks)
                live = LiveTrial(context, opened, observed, bare.fresh_start(observed)[1])
                try:
                    await _to_its_end(act, live)
                except TrialFault:
                    if not self.player.uses_agent or task.expect is None:
                        raise
                    return []  # Not every agent can follow a script, and `expect` says what is required.
        return make_patch(bare.record.initial, live.history.final)


async def _to_its_end(act: Act, reference: LiveTrial) -> None:
    try:
        await act(reference)
    except TrialEnded as ended:
        if ended.end != "done":
            raise TrialFault(f"the reference did not finish: {ended}") from None
    if any(isinstance(event, Noted) and event.kind == "unknown_outcome" for event in reference.events):
        raise TrialFault("a call of the reference timed out, so the expected state is not known")
    await reference.close()
    for spot in in_the_way(blind_spots(reference.events), Checks()):
        raise Unseen(
            replace(spot, cause=f"the state that the reference leaves is not known, since {spot.cause}")
        )
