"""Judges a stored run again by edited checks. All is worked out first, and then stored in one commit."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import learn_variables
from recorder.judging.coverage import NO_CALLS_SEEN, RunCoverage
from recorder.judging.judge import Judge, unscored_verdict
from recorder.judging.times import stored_span
from recorder.records.checks import CallRule, Checks
from recorder.records.coverage import ModelUse
from recorder.records.events import Called, Event, Noted, Said, notes_on
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary, fingerprint, summarised
from recorder.records.unmasking import Unmasker, masks_that_matter
from recorder.records.verdicts import MODEL_JUDGED, Discrepancy, Judgement, Verdict
from recorder.repair.edited_checks import EditedChecks, judged_by_rules
from recorder.review.metrics import Figures, count_kinds, figures
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.gradings import add_grading, refuse_live
from recorder.store.runs import get_run
from recorder.store.tasks import get_task, task_ids
from recorder.store.trials import each_trial, list_trials
from recorder.suite.model import Suite
from recorder.trial.python_checks import PythonChecks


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
    unseen: int
    """Trials that are errors, since too little of them was seen."""
    references_run: int
    before: Figures
    after: Figures
    notes: list[str]
    rules: dict[str, dict[str, int]]
    """For each rule, the trials in which it is `broken`, and of those the ones that `otherwise_passed`."""

    def to_json(self) -> dict[str, Json]:
        plain = ("judged", "changed", "stateless", "unseen", "references_run", "notes", "rules")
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
    left_out = []
    if suite.rules and not suite.tasks and not run.watching:  # a suite for `watch`, used on a log
        left_out = [key for key in ("forbid", "always") if getattr(suite, key)]
        suite = suite.model_copy(update={"environment": {}})
    grader, unmasker = _Grader(run, suite), Unmasker()
    learn_variables([suite.environment, [task.setup for task in suite.tasks]])
    async with AsyncExitStack() as stack:
        new = EditedChecks(run, suite, stack)
        stored = (unmasker.task(get_task(store, run, task)) for task in task_ids(store, run))
        records = {task.id: await new.record_for(task) for task in stored}
    summaries = list_trials(store, run, all_attempts=True)
    for task, trials in groupby(each_trial(store, run, summaries), lambda trial: trial.task.id):
        record = records[task]
        checks = record.checks or Checks()
        has_state = suite.environment and record.checks and record.initial is not None
        judge = Judge(checks, record.initial) if has_state else None
        for trial in trials:
            await grader.grade(unmasker.trial(trial), checks, judge)
    grader.weigh_run()
    notes = grader.notes()
    if left_out:
        notes.append(f"The suite has no tasks, so only its rules were used, and not {' or '.join(left_out)}.")
    if new.unverified and grader.counts["by_state"]:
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
        unseen=grader.counts["unseen"],
        references_run=new.references_run,
        before=figures(run, count_kinds(summaries)),
        after=figures(run, count_kinds(trial.summary for trial in grader.trials)),
        notes=notes,
        rules=grader.rule_counts(),
    )


def apply_regrade(store: Store, regrade: Regrade) -> RunRecord:
    """Earlier gradings, labels and rulings stay. From now on a suite with an environment is the run's own."""
    run, suite = regrade.run, regrade.suite
    settings = (
        run.settings
        if run.source or not suite.environment
        else {**run.settings, "suite_file": str(suite.file)}
    )
    add_grading(store, replace(run, settings=settings), suite.name, regrade.tasks, regrade.trials)
    return get_run(store, run.id)


class _Grader:
    def __init__(self, run: RunRecord, suite: Suite) -> None:
        self.trials: list[TrialRecord] = []
        self.flips: list[Flip] = []
        self.counts: Counter[str] = Counter()
        self._suite, self._python_checks = suite, PythonChecks(suite)
        self._coverage, self._is_program = RunCoverage(run), bool(run.settings.get("agent"))
        self._judged_anew: list[tuple[int, TrialSummary, Sequence[CallRule]]] = []
        """For each newest attempt that was judged: its place in `trials`, its old summary and its rules."""
        self._rules: dict[str, CallRule] = {}
        self._tasks = {task.id: task for task in suite.tasks}
        self._unjudged: set[str] = set()
        self._masks: set[str] = set()

    async def grade(self, trial: TrialRecord, checks: Checks, judge: Judge | None) -> None:
        """With no `judge`, only the rules of `checks` are applied."""
        trial = _with_model_use(trial) if self._is_program else trial
        old, events = trial.summary, self._with_new_effects(trial)
        self._coverage.add(trial)
        try:
            judgement = await self._judged(trial, events, checks, judge)
        except TrialFault as error:
            raise BadInput(f"{error}; nothing was regraded", self._suite.file, f"task {old.task}") from None
        if judgement and (masks := masks_that_matter(trial, judgement)):
            judgement = trial.judgement
            self._masks.update(masks)
            self.counts["masked"] += old.newest
        summary = summarised(old, events, judgement or trial.judgement)
        calls = [Called(step.called.step, step.called.tool, None) for step in trial.steps]
        self.trials.append(TrialRecord(summary, TaskRecord(old.task), calls, judgement or trial.judgement))
        if not old.newest:
            return
        if judgement is None:
            self.counts["stateless"] += old.verdict in ("pass", "fail", "ungraded")
            return
        self.counts["judged"] += 1
        self._rules.update((repr(rule), rule) for rule in checks.rules)
        self.counts["changed"] += fingerprint(judgement) != fingerprint(trial.judgement)
        self._judged_anew.append((len(self.trials) - 1, old, checks.rules))

    def weigh_run(self) -> None:
        """Settles the verdicts, once every trial has been graded."""
        for place, old, rules in self._judged_anew:
            trial = self.trials[place]
            judgement = self._coverage.weighed(trial.summary, trial.judgement, rules)
            if judgement != trial.judgement:
                summary = summarised(trial.summary, trial.events, judgement)._replace(steered=old.steered)
                self.trials[place] = replace(trial, summary=summary, judgement=judgement)
            self.counts["unseen"] += bool(judgement.unseen)
            if judgement.verdict != old.verdict:
                self.flips.append(Flip(old.id, old.task, old.repeat, old.verdict, judgement.verdict))

    def rule_counts(self) -> dict[str, dict[str, int]]:
        broken, otherwise_passed = Counter[str](), Counter[str]()
        for judgement in (self.trials[place].judgement for place, _, _ in self._judged_anew):
            names = {found.rule for found in judgement.discrepancies if found.rule is not None}
            broken.update(names)
            if not judgement.failed_in_log and all(each.rule for each in judgement.discrepancies):
                otherwise_passed.update(names)
        return {
            name: {"broken": broken[name], "otherwise_passed": otherwise_passed[name]}
            for name in dict.fromkeys([*(rule.id for rule in self._rules.values()), *broken])
        }

    def notes(self) -> list[str]:
        notes = self._coverage.warnings(self._rules.values())
        if unseen := self.counts["unseen"]:
            notes.append(f"Trials that are errors, since too little was seen: {unseen:,}. `show` says why.")
        if kept := self.counts["stateless"]:
            notes.append(f"Trials with no state to judge keep their verdict: {kept:,}. See `import --suite`.")
        if kept := self.counts["masked"]:
            notes.append(
                f"Trials that turn on a masked secret keep their verdict: {kept:,}. To judge them again,"
                f" set the variables behind {', '.join(sorted(self._masks))}."
            )
        if carried := self.counts["rubric"]:
            notes.append(f"Trials whose model-judged rubric results were carried over: {carried:,}.")
        return notes + [
            f"No model has judged the new rubric statement {each!r}." for each in sorted(self._unjudged)
        ]

    async def _judged(
        self, trial: TrialRecord, events: Sequence[Event], checks: Checks, judge: Judge | None
    ) -> Judgement | None:
        history, end, span = trial.history, trial.summary.end, stored_span(trial)
        if judge is None or history is None or history.initial is None:
            had_rules = trial.task.checks and trial.task.checks.rules
            return judged_by_rules(trial, checks, span) if checks.rules or had_rules else None
        self.counts["by_state"] += 1
        failed: list[Discrepancy] = []
        rubric, unjudged = checks.rubric, []
        if not unscored_verdict(end, events):
            task = self._tasks.get(trial.task.id)
            failed = await self._python_checks.failures(checks.functions, history, events, task, span)
            found = trial.judgement.discrepancies
            failed += [each for each in found if each.pattern == MODEL_JUDGED and each.expected in rubric]
            asked = trial.task.checks.rubric if trial.task.checks else []
            unjudged = [each for each in rubric if each not in asked or each in trial.judgement.unjudged]
            self._unjudged.update(unjudged)
            self.counts["rubric"] += trial.summary.newest and len(unjudged) < len(rubric)
        judgement = judge.judge(history, events, end, failed, span)
        return replace(
            judgement,
            log_says=trial.judgement.log_says,
            unjudged=unjudged,
            span=trial.judgement.span,
            model_use=trial.judgement.model_use,
        )

    def _with_new_effects(self, trial: TrialRecord) -> Sequence[Event]:
        """A call to a tool that does not exist stays without effect."""
        offered = {tool.name for tool in trial.task.tools}
        known = offered if offered and self._suite.environment else self._suite.tools
        return [
            replace(event, effect=self._suite.policy(event.tool).effect)
            if isinstance(event, Called) and event.tool in known
            else event
            for event in trial.events
        ]


def _with_model_use(trial: TrialRecord) -> TrialRecord:
    """A trial with what its events show of its use of a model, which earlier releases did not keep."""
    heard = sum(isinstance(e, Said) and bool(e.relayed or e.usage or e.seconds) for e in trial.events)
    use = trial.judgement.model_use or ModelUse(heard)
    saw_no_calls = notes_on("no_request", trial.events) and not (
        use.requests or trial.steps or trial.task.tools
    )
    events = [*trial.events, Noted.of(NO_CALLS_SEEN)] if saw_no_calls else trial.events
    return replace(trial, events=events, judgement=replace(trial.judgement, model_use=use))
