"""Judges stored trials by a suite's edited checks, or by its `rules` alone, which need no state."""

from contextlib import AsyncExitStack
from dataclasses import replace

from recorder.environments.protocol import Session
from recorder.environments.registry import create_environment
from recorder.errors import BadInput, TrialFault
from recorder.judging.judge import Judge, unscored_verdict
from recorder.judging.times import TimeSpan
from recorder.records.checks import Checks
from recorder.records.coverage import Tested
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord
from recorder.records.unmasking import masks_in
from recorder.records.verdicts import Discrepancy, Judgement, Verdict
from recorder.runs.setup import open_runner
from recorder.state.codec import Json, dumps
from recorder.state.columns import was_read_as
from recorder.state.keys import Keys
from recorder.state.patches import Patch, make_patch
from recorder.state.paths import parse_path
from recorder.suite.checks import call_rule, watched_checks
from recorder.suite.model import Suite, Task
from recorder.trial.preparation import PreparedTask, TaskPreparer, outline_of, with_reference_patches
from recorder.trial.state_tracker import changed_paths, named, observe


class EditedChecks:
    def __init__(self, run: RunRecord, suite: Suite, stack: AsyncExitStack) -> None:
        """The environment is started only if it is wanted, and `stack` stops it."""
        self.references_run = 0
        self.unverified: str | None = None
        """Why the initial state was not compared with the stored one."""
        self._run, self._suite, self._stack = run, suite, stack
        self._tasks = {task.id: task for task in suite.tasks}
        self._preparer: TaskPreparer | None = None
        self._plain_initial: Json = None
        self._types: dict[str, str] = {}
        """Those that the environment has shown, for a run of an earlier release, which stored none."""
        if suite.tasks and create_environment(suite).shared is not False:
            self.unverified = "that would reset the system"

    async def record_for(self, stored: TaskRecord) -> TaskRecord:
        old = stored.checks or Checks()
        if old.watched and self._suite.environment:
            return replace(stored, checks=replace(watched_checks(self._suite), types=old.types))
        if not self._suite.environment:
            rules = [call_rule(rule) for rule in self._suite.rules]
            return replace(stored, checks=replace(old, rules=rules, draft=old.draft and not old.watched))
        if (task := self._tasks.get(stored.id)) is None:
            raise BadInput(f"has no task {stored.id!r}, which the run has", self._suite.file)
        outline = outline_of(self._suite, task)
        new = outline.checks or Checks()
        stored = replace(stored, tags=outline.tags)
        if stored.initial is None:
            return replace(stored, checks=replace(old, rules=new.rules)) if old.rules or new.rules else stored
        if not self.unverified and stored.initial is not self._plain_initial:
            masks = ", ".join(mask for mask in masks_in(stored.initial) if mask.startswith("[key"))
            self.unverified = f"it holds secrets whose variables are not set: {masks}" if masks else None
        if self._run.source is None or old.premise is not None:  # a log's own prompts came from no suite
            self._refuse_other_prompt(stored, outline)
        noise = Checks([], old.keys | new.keys, [*old.ignore, *new.ignore], unordered=new.unordered)
        bare = replace(stored, checks=noise)
        await self._look_at_initial_state(task, bare)
        if old.premise not in (None, new.premise):
            raise self._changed(task.id, "its `state`, `setup`, `env` or user's `turns`")
        left = {dumps(outcome.reference): outcome.reference_patch for outcome in old.outcomes}
        for moves in (outcome.reference for outcome in new.outcomes):
            if moves is not None and left.get(dumps(moves)) is None:
                left[dumps(moves)] = await self._left_by(task, bare, moves) if moves else []
        patches = [left.get(dumps(outcome.reference)) for outcome in new.outcomes]
        return replace(
            stored, checks=with_reference_patches(replace(new, types=old.types or self._types), patches)
        )

    def _refuse_other_prompt(self, stored: TaskRecord, outline: TaskRecord) -> None:
        texts = {
            "its prompt": (stored.prompt, outline.prompt, "fork_prompt"),
            "its system prompt": (stored.system, outline.system, "fork_system"),
            "what its user is told": (stored.instructions, outline.instructions, ""),
        }
        for name, (was, now, fork_edit) in texts.items():
            if was.strip() != now.strip() and self._run.settings.get(fork_edit) is None:
                raise self._changed(stored.id, name)

    async def _look_at_initial_state(self, task: Task, bare: TaskRecord) -> None:
        plain = task.is_plain
        if self.unverified or (plain and bare.initial is self._plain_initial):
            return
        try:
            async with (await self._started()).environment.open(task) as session:
                observed, _ = await observe(session, self._suite.settle, bare.checks or Checks())
        except (BadInput, TrialFault) as error:
            self.unverified = f"the environment could not be opened ({error})"
            return
        self._refuse_other_state(bare, observed)
        self._types |= session.column_types()
        self._plain_initial = bare.initial if plain else self._plain_initial

    async def _left_by(self, task: Task, bare: TaskRecord, moves: list[Json]) -> Patch:
        self.references_run += 1
        try:
            preparer = await self._started()
            if preparer.player.uses_agent:
                return await preparer.left_by(task, PreparedTask(bare), moves)
            async with preparer.environment.open(task) as session:
                return await self._played(preparer, session, task, bare, moves)
        except TrialFault as error:
            raise TrialFault(f"task {task.id}: its changed reference could not be run: {error}") from None

    async def _played(
        self, preparer: TaskPreparer, session: Session, task: Task, bare: TaskRecord, moves: list[Json]
    ) -> Patch:
        observed, _ = await observe(session, self._suite.settle, bare.checks or Checks())
        self._refuse_other_state(bare, observed)
        known = {tool.name for tool in session.tools}
        for tool in (move["tool"] for move in moves if "tool" in move and move["tool"] not in known):
            raise BadInput(
                f"its reference calls {tool!r}, which is no tool", self._suite.file, f"task {task.id}"
            )
        if not task.any_of and (golden := await session.golden()) is not None:
            return make_patch(bare.initial, golden)
        return await preparer.left_by(task, PreparedTask(bare), moves, session)

    async def _started(self) -> TaskPreparer:
        if self._preparer is None:
            runner = await self._stack.enter_async_context(open_runner(self._suite, run=self._run))
            self._preparer = runner.tasks
        return self._preparer

    def _refuse_other_state(self, bare: TaskRecord, observed: Json) -> None:
        checks = bare.checks or Checks()
        value_at = Keys(checks.keys).get
        paths = [
            path
            for path in changed_paths(bare.initial, observed, checks)
            if not was_read_as(*(value_at(state, parse_path(path)) for state in (bare.initial, observed)))
        ]
        if paths:
            raise self._changed(bare.id, f"its initial state, at {named(paths)},")

    def _changed(self, task: str, what: str) -> BadInput:
        cause = f"{what} has changed since the run, and the agent never saw that; record a new run"
        return BadInput(cause, self._suite.file, f"task {task}")


def judged_by_rules(trial: TrialRecord, checks: Checks, span: TimeSpan | None) -> Judgement:
    """A trial's judgement with what these rules find in place of what earlier ones did. The rest stays."""
    old, end = trial.judgement, trial.summary.end
    if (old.verdict == "error" and not old.unseen) or unscored_verdict(end, trial.events):
        return old
    kept = [found for found in old.discrepancies if not _is_about_calls(found)]
    judge = Judge(Checks([], checks.keys, checks.ignore, unordered=checks.unordered, rules=checks.rules))
    # A trial that had a verdict has its `unfinished` among those that are kept.
    new = judge.judge(trial.history, trial.events, end if old.verdict == "ungraded" else "done", kept, span)
    failed_in_log = old.failed_in_log or (old.verdict == "fail" and not old.discrepancies)
    failed = new.discrepancies or failed_in_log
    of_other_checks = [spot for spot in old.unseen if spot.hides != "calls" and not old.unseen_in_run]
    unseen = [] if failed else of_other_checks or new.unseen
    verdict: Verdict = "fail" if failed else "error" if unseen else "ungraded" if checks.draft else "pass"
    return replace(
        old,
        verdict=verdict,
        discrepancies=new.discrepancies,
        near_misses=new.near_misses,
        failed_in_log=failed_in_log,
        unseen=unseen,
        unseen_in_run=False,
        tested=Tested(new.tested.rules if new.tested else {}, old.tested.always if old.tested else {}),
    )


def _is_about_calls(found: Discrepancy) -> bool:
    return found.kind == "rule" and found.path is None
