"""Prepares each task once: reads its initial state and runs its references in fresh sessions."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import replace

from recorder.environments.protocol import Environment, Session
from recorder.errors import TrialFault
from recorder.events import Noted
from recorder.records import TaskRecord
from recorder.running.endings import TrialEnded
from recorder.running.hooks import Control, NoLog
from recorder.running.live import LiveTrial, Setting
from recorder.running.observation import observe
from recorder.running.preparation import (
    PreparedTask,
    checks_of,
    outline_of,
    play_moves,
    with_reference_patches,
)
from recorder.state.codec import Json, dumps
from recorder.state.patches import Patch, make_patch
from recorder.suite.model import Suite, Task


class TaskKeeper:
    """Where prepared tasks outlive a process. This one keeps nothing."""

    async def stored(self, task: str) -> TaskRecord | None:
        return None

    async def keep(self, record: TaskRecord) -> TaskRecord:
        return record


class Preparer:
    def __init__(self, suite: Suite, environment: Environment) -> None:
        self.suite, self.environment = suite, environment
        self.keeper = TaskKeeper()
        self._prepared: dict[str, PreparedTask] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._first_initial: Json = None

    async def prepare(self, task: Task) -> PreparedTask:
        """Runs the task's references, unless that has been done. Raises `TrialFault`."""
        async with AsyncExitStack() as stack:
            return (await self.prepare_and_open(task, stack))[0]

    def forget(self, task: str) -> None:
        """Free a task's states once its trials are done."""
        self._prepared.pop(task, None)

    async def prepare_and_open(
        self, task: Task, stack: AsyncExitStack
    ) -> tuple[PreparedTask, Session | None]:
        """With the session that was opened for it, if that is still untouched: opening one can be slow."""
        async with self._locks[task.id]:
            session = None
            if task.id not in self._prepared:
                record = await self.keeper.stored(task.id)
                if record is None:
                    record, session = await self._find_out(task, stack)
                    record = await self.keeper.keep(record)
                elif self._first_initial is None and _is_plain(task):
                    self._first_initial = record.initial
                self._prepared[task.id] = PreparedTask(record)
            return self._prepared[task.id], session

    async def _find_out(self, task: Task, stack: AsyncExitStack) -> tuple[TaskRecord, Session | None]:
        checks = checks_of(self.suite, task)
        session: Session | None = await stack.enter_async_context(self.environment.open(task))
        assert session is not None
        observed, _ = await observe(session, self.suite.settle, checks)
        if _is_plain(task) and self._first_initial is None:
            self._first_initial = observed
        initial = self._first_initial if _is_plain(task) else observed
        bare = PreparedTask(replace(outline_of(self.suite, task), tools=session.tools, initial=initial))
        bare.fresh_start(observed)
        golden = None if task.any_of else await session.golden()
        left: dict[bytes, Patch] = {}
        for moves in [each.reference for each in checks.outcomes if each.reference and golden is None]:
            if dumps(moves) not in left:
                session = session or await stack.enter_async_context(self.environment.open(task))
                left[dumps(moves)] = await self.left_by(task, bare, session, moves)
                await stack.aclose()
                session = None
        patches = [
            left.get(dumps(each.reference), None if each.reference is None else [])
            for each in checks.outcomes
        ]
        checks = with_reference_patches(checks, patches if golden is None else [make_patch(initial, golden)])
        return replace(bare.record, checks=checks), session

    async def left_by(self, task: Task, bare: PreparedTask, session: Session, moves: list[Json]) -> Patch:
        observed, _ = await observe(session, self.suite.settle, bare.judge.checks)
        setting = Setting("", self.suite, task, 1, bare.judge, NoLog(), Control(), with_faults=False)
        live = LiveTrial(setting, session, observed, bare.fresh_start(observed)[1])
        try:
            await play_moves(live, moves)
        except TrialEnded as ended:
            if ended.end != "done":
                raise TrialFault(f"the reference did not finish: {ended}") from None
        if any(isinstance(event, Noted) and event.kind == "unknown_outcome" for event in live.events):
            raise TrialFault("a call of the reference timed out, so the expected state is not known")
        closing = await live.closing_changes()
        return make_patch(bare.record.initial, live.history.final) + closing


def _is_plain(task: Task) -> bool:
    """Such tasks all start from one state, so a dirty reset shows even in a task's first trial."""
    return not task.state and task.setup is None
