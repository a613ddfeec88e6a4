"""Judges a stored run again by edited checks. All is worked out first, and then stored in one commit."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from recorder.environments.protocol import Session
from recorder.environments.registry import create_environment
from recorder.errors import BadInput, TrialFault
from recorder.judging.judge import Judge
from recorder.records.checks import Checks
from recorder.records.events import Called, Event
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, fingerprint, summarised
from recorder.records.verdicts import MODEL_JUDGED, Discrepancy, Judgement, Verdict
from recorder.review.metrics import Figures, count_kinds, figures
from recorder.state.codec import Json, dumps
from recorder.state.patches import Patch, make_patch
from recorder.store.database import Store
from recorder.store.gradings import add_grading, refuse_live
from recorder.store.runs import get_run
from recorder.store.tasks import get_task, task_ids
from recorder.store.trials import each_trial, list_trials
from recorder.suite.model import Suite, Task
from recorder.trial.preparation import PreparedTask, TaskPreparer, outline_of, with_reference_patches
from recorder.trial.python_checks import PythonChecks
from recorder.trial.state_tracker import changed_paths, named, observe

_PRIVATE_KINDS = ("python", "tau-bench", "sql")
"""Opening one of these resets nobody's system, so it can be done just to look at the initial state."""


class NewChecks:
    def __init__(self, run: RunRecord, suite: Suite, stack: AsyncExitStack) -> None:
        """The environment is started only if it is wanted, and `stack` stops it."""
        self.references_run = 0
        self.unverified: str | None = None
        """Why the initial state was not compared with the stored one."""
        self._run, self._suite, self._stack = run, suite, stack
        self._tasks = {task.id: task for task in suite.tasks}
        self._preparer: TaskPreparer | None = None
        self._plain_initial: Json = None
        if suite.environment["kind"] not in _PRIVATE_KINDS:
            self.unverified = "that would reset the system"

    async def record_for(self, stored: TaskRecord) -> TaskRecord:
        if (task := self._tasks.get(stored.id)) is None:
            raise BadInput(f"has no task {stored.id!r}, which the run has", self._suite.file)
        if stored.initial is None:
            return stored
        outline = outline_of(self._suite, task)
        old, new = stored.checks or Checks(), outline.checks or Checks()
        if self._run.source is None or old.premise is not None:  # a log's own prompts came from no suite
            self._refuse_other_prompt(stored, outline)
        noise = Checks([], old.keys | new.keys, [*old.ignore, *new.ignore], unordered=new.unordered)
        bare = replace(stored, checks=noise)
        await self._look_at_initial_state(task, bare)
        if old.premise not in (None, new.premise):
            raise self._changed(task.id, "its `state`, `setup` or user's `turns`")
        left = {dumps(outcome.reference): outcome.reference_patch for outcome in old.outcomes}
        for moves in (outcome.reference for outcome in new.outcomes):
            if moves is not None and left.get(dumps(moves)) is None:
                left[dumps(moves)] = await self._left_by(task, bare, moves) if moves else []
        patches = [left.get(dumps(outcome.reference)) for outcome in new.outcomes]
        return replace(stored, checks=with_reference_patches(new, patches))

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
        plain = not task.state and task.setup is None
        if self.unverified or (plain and bare.initial is self._plain_initial):
            return
        try:
            async with (await self._started()).environment.open(task) as session:
                observed, _ = await observe(session, self._suite.settle, bare.checks or Checks())
        except (BadInput, TrialFault) as error:
            self.unverified = f"the environment could not be opened ({error})"
            return
        self._refuse_other_state(bare, observed)
        self._plain_initial = bare.initial if plain else self._plain_initial

    async def _left_by(self, task: Task, bare: TaskRecord, moves: list[Json]) -> Patch:
        self.references_run += 1
        try:
            preparer = await self._started()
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
        return await preparer.left_by(task, PreparedTask(bare), session, moves)

    async def _started(self) -> TaskPreparer:
        if self._preparer is None:
            environment = create_environment(self._suite)
            self._stack.push_async_callback(environment.stop)
            await environment.start(self._suite)
            self._preparer = TaskPreparer(self._suite, environment)
        return self._preparer

    def _refuse_other_state(self, bare: TaskRecord, observed: Json) -> None:
        if paths := changed_paths(bare.initial, observed, bare.checks or Checks()):
            raise self._changed(bare.id, f"its initial state, at {named(paths)},")

    def _changed(self, task: str, what: str) -> BadInput:
        cause = f"{what} has changed since the run, and the agent never saw that; record a new run"
        return BadInput(cause, self._suite.file, f"task {task}")


_FROM_THE_LOG = "The log says"


class Flip(NamedTuple):
    trial: str
    task: str
    repeat: int
    before: Verdict
    after: Verdict


@dataclass(frozen=True, slots=True, repr=False)
class Regrade:
    """The counts are of each trial's newest attempt."""

    run: RunRecord
    suite: Suite
    tasks: list[TaskRecord]
    trials: list[TrialRecord]
    """Newly judged, and without their messages and states, so that a large run fits in memory."""
    flips: list[Flip]
    judged: int
    changed: int
    """Trials whose discrepancies differ, whether or not their verdict does."""
    stateless: int
    references_run: int
    before: Figures
    after: Figures
    notes: list[str]

    def to_json(self) -> dict[str, Json]:
        plain = ("judged", "changed", "stateless", "references_run", "notes")
        return {
            "run": self.run.name,
            "flips": [flip._asdict() for flip in self.flips],
            **{name: getattr(self, name) for name in plain},
            "before": self.before.to_json(),
            "after": self.after.to_json(),
        }


async def preview_regrade(store: Store, run: RunRecord, suite: Suite) -> Regrade:
    """Calls no model and writes nothing."""
    run = get_run(store, run.id)
    refuse_live(run)
    grader = _Grader(suite)
    async with AsyncExitStack() as stack:
        new = NewChecks(run, suite, stack)
        records = {task: await new.record_for(get_task(store, run, task)) for task in task_ids(store, run)}
    summaries = list_trials(store, run, all_attempts=True)
    for task, trials in groupby(each_trial(store, run, summaries), lambda trial: trial.task.id):
        record = records[task]
        judge = Judge(record.checks, record.initial) if record.checks and record.initial is not None else None
        for trial in trials:
            await grader.grade(trial, judge)
    notes = grader.notes()
    if new.unverified and grader.counts["judged"]:
        notes.append(f"The initial state was not compared with the stored one, since {new.unverified}.")
    return Regrade(
        run,
        suite,
        list(records.values()),
        grader.trials,
        grader.flips,
        judged=grader.counts["judged"],
        changed=grader.counts["changed"],
        stateless=grader.counts["stateless"],
        references_run=new.references_run,
        before=figures(run, count_kinds(summaries)),
        after=figures(run, count_kinds(trial.summary for trial in grader.trials)),
        notes=notes,
    )


def apply_regrade(store: Store, regrade: Regrade) -> RunRecord:
    """Earlier gradings, labels and rulings stay. From now on this suite is the run's own."""
    run, suite = regrade.run, regrade.suite
    settings = run.settings if run.source else {**run.settings, "suite_file": str(suite.file)}
    add_grading(store, replace(run, settings=settings), suite.name, regrade.tasks, regrade.trials)
    return get_run(store, run.id)


class _Grader:
    def __init__(self, suite: Suite) -> None:
        self.trials: list[TrialRecord] = []
        self.flips: list[Flip] = []
        self.counts: Counter[str] = Counter()
        self._suite, self._custom = suite, PythonChecks(suite)
        self._unjudged: set[str] = set()

    async def grade(self, trial: TrialRecord, judge: Judge | None) -> None:
        old = trial.summary
        try:
            judgement = await self._judged(trial, judge)
        except TrialFault as error:
            raise BadInput(f"{error}; nothing was regraded", self._suite.file, f"task {old.task}") from None
        events = self._with_new_effects(trial)
        summary = summarised(old, events, judgement or trial.judgement)
        calls = [Called(step.called.step, step.called.tool, None) for step in trial.steps]
        self.trials.append(TrialRecord(summary, TaskRecord(old.task), calls, judgement or trial.judgement))
        if not old.newest:
            return
        if judgement is None:
            self.counts["stateless"] += old.verdict in ("pass", "fail", "ungraded")
            return
        self.counts["judged"] += 1
        self.counts["changed"] += fingerprint(judgement) != fingerprint(trial.judgement)
        if summary.verdict != old.verdict:
            self.flips.append(Flip(old.id, old.task, old.repeat, old.verdict, summary.verdict))

    def notes(self) -> list[str]:
        notes = []
        if kept := self.counts["stateless"]:
            notes.append(f"Trials with no state to judge keep their verdict: {kept:,}. See `import --suite`.")
        if carried := self.counts["rubric"]:
            notes.append(f"Trials whose model-judged rubric results were carried over: {carried:,}.")
        return notes + [
            f"No model has judged the new rubric statement {each!r}." for each in sorted(self._unjudged)
        ]

    async def _judged(self, trial: TrialRecord, judge: Judge | None) -> Judgement | None:
        history, end = trial.history, trial.summary.end
        if judge is None or history is None or history.initial is None:
            return None
        failed: list[Discrepancy] = []
        rubric, unjudged = judge.checks.rubric, []
        if end not in (None, "error", "handed_off"):
            failed = await self._custom.failures(judge.checks.functions, history, trial.events)
            found = trial.judgement.discrepancies
            failed += [each for each in found if each.pattern == MODEL_JUDGED and each.expected in rubric]
            asked = trial.task.checks.rubric if trial.task.checks else []
            warned = trial.judgement.warnings
            unjudged = [each for each in rubric if each not in asked or _never_judged(each) in warned]
            self._unjudged.update(unjudged)
            self.counts["rubric"] += trial.summary.newest and len(unjudged) < len(rubric)
        judgement = judge.judge(history, trial.events, end, failed)
        logged = [each for each in trial.judgement.warnings if each.startswith(_FROM_THE_LOG)]
        return replace(judgement, warnings=[*judgement.warnings, *logged, *map(_never_judged, unjudged)])

    def _with_new_effects(self, trial: TrialRecord) -> Sequence[Event]:
        """A call to a tool that does not exist stays without effect."""
        known = {tool.name for tool in trial.task.tools} or self._suite.tools
        return [
            replace(event, effect=self._suite.policy(event.tool).effect)
            if isinstance(event, Called) and event.tool in known
            else event
            for event in trial.events
        ]


def _never_judged(statement: str) -> str:
    return f"the rubric statement {statement!r} was added after the run, and is not judged"
