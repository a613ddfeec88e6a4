"""Turns a reviewed trial into its task's `expect` and `reference`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

from recorder.environments.registry import create_environment
from recorder.errors import BadInput, TrialFault
from recorder.judging.judge import Judge
from recorder.judging.matchers import is_matcher
from recorder.judging.replies import was_said
from recorder.records.checks import Checks
from recorder.records.events import ChangedOutside, Returned
from recorder.records.labels import EXCUSING, current_labels
from recorder.records.runs import RunRecord, TrialRecord
from recorder.records.verdicts import Discrepancy, in_words
from recorder.repair.expect_from_state import StateDescription
from recorder.repair.proposals import Proposal, excused_in, require_state
from recorder.repair.regrade import preview_regrade
from recorder.repair.reproduction import moves_of
from recorder.repair.stored_parts import foreign_keys_of
from recorder.repair.suite_edits import SuiteText
from recorder.repair.varying_values import (
    ANY_VALUE,
    DURING_TRIAL,
    VaryingValues,
    background_tables,
    common_to,
    job_queues,
)
from recorder.repair.yaml_edit import flow
from recorder.runs.setup import chosen_tasks
from recorder.state.codec import Json
from recorder.state.history import History
from recorder.state.keys import Keys
from recorder.state.links import ForeignKeys
from recorder.state.paths import Patterns, overlap, parse_path
from recorder.store.database import Store
from recorder.store.reviews import label_history
from recorder.store.runs import get_run
from recorder.store.trials import each_trial, list_trials
from recorder.suite.checks import checks_of
from recorder.suite.model import Suite, Task
from recorder.trial.state_tracker import named

_MOST_OTHER_TASKS, _MOST_FAILING = 20, 3
_NO_REFERENCE = "No reference was written, since the agent could not be made to repeat these calls on a copy."


async def accept_trial(store: Store, trial: TrialRecord, suite_file: Path) -> Proposal:
    """Works out the edit, and writes nothing. A task with `any_of` gets one more outcome.

    The new reference is run and must meet `expect`, and so must each repeat that made the same calls.
    """
    require_state(trial)
    if trial.task.checks and trial.task.checks.watched:
        raise BadInput(f"trial {trial.summary.id} was watched and has no task; `promote` makes it one")
    text, run = SuiteText(suite_file), get_run(store, trial.summary.run_id)
    (task,) = chosen_tasks(text.suite, [trial.summary.task])
    draft = text.draft()
    entry = text.task_in(draft, task.id)
    _require_review(store, trial)
    repeats, of_other_tasks = _other_trials(store, run, trial)
    checks = checks_of(text.suite, task)
    if background := _background([trial, *repeats, *of_other_tasks], text.suite, task):
        entry["ignore"] = [*task.ignore, *background]
        checks = replace(checks, ignore=[*checks.ignore, *background])
    twins = _twins(store, run, trial, repeats, checks)
    expect, left_open = await _Describer(text.suite, task, checks).common_to(trial, twins)
    entry.pop("draft", None)
    propose = partial(_proposal, store, run, trial, text, draft, _shortened(expect))
    environment, proposal = create_environment(text.suite), None
    if not environment.agent_has_tools:
        proposal = await propose(_reference_of(trial, task))
        _require_reproducible(proposal, trial)
    elif not environment.shared:
        # The agent may be unknown here, or may not be able to follow a script.
        with suppress(BadInput, TrialFault):
            proposal = await propose(_reference_of(trial, task))
        if proposal and any(found.kind == "missing" for found in _left_by_reference(proposal, trial)):
            proposal = None
        elif proposal:
            _require_reproducible(proposal, trial)
    if proposal is None:
        proposal = (await propose(None)).with_notes([_NO_REFERENCE])
    _require_twins_pass(proposal, trial, twins)
    return proposal.with_notes([*left_open, *_notes(proposal, trial, repeats, background)])


async def _proposal(
    store: Store,
    run: RunRecord,
    trial: TrialRecord,
    text: SuiteText,
    draft: dict[str, Json],
    expect: dict[str, Json],
    reference: list[dict[str, Json]] | None,
) -> Proposal:
    """The edit that writes these conditions, with its effect on the run. A reference is run for that."""
    draft, own = deepcopy(draft), trial.summary
    entry = text.task_in(draft, own.task)
    conditions = {"expect": expect} | ({} if reference is None else {"reference": reference})
    if is_alternative := bool(chosen_tasks(text.suite, [own.task])[0].any_of):
        others = [each for each in entry.get("any_of", ()) if each["name"] != _outcome_name(trial)]
        entry["any_of"] = [*others, {"name": _outcome_name(trial), **conditions}]
    else:
        entry.update(conditions)
    edit = text.edit(draft)
    summary = f"task {own.task} {'also takes' if is_alternative else 'requires'} what trial {own.id} did"
    return Proposal("accept", summary, edit, await preview_regrade(store, run, edit.suite))


def _outcome_name(trial: TrialRecord) -> str:
    return f"as in trial {trial.summary.id}"


def _other_trials(
    store: Store, run: RunRecord, trial: TrialRecord
) -> tuple[list[TrialRecord], list[TrialRecord]]:
    """The trial's finished repeats, and one finished trial of each of some other tasks."""
    own = trial.summary
    finished = [
        t for t in list_trials(store, run) if t.end == "done" and t.verdict != "error" and t.id != own.id
    ]
    repeats = [each for each in finished if each.task == own.task]
    others = list({each.task: each for each in finished if each.task != own.task}.values())[
        :_MOST_OTHER_TASKS
    ]
    loaded = [each for each in each_trial(store, run, repeats + others) if each.history]
    return [t for t in loaded if t.summary.task == own.task], [
        t for t in loaded if t.summary.task != own.task
    ]


def _background(trials: Sequence[TrialRecord], suite: Suite, task: Task) -> list[str]:
    """The tables to ignore. One that the suite expects or calls `generated`, as mail is, always counts."""
    checks, waited_for = checks_of(suite, task), suite.settle.until if suite.settle else None
    counting = [parse_path(path) for path in (*(task.expect or ()), *checks.generated)]
    tables = dict.fromkeys([*background_tables(trials, checks), *job_queues(trials[0], waited_for or ())])
    return [
        table
        for table, path in zip(tables, map(parse_path, tables), strict=True)
        if not Patterns(checks.ignore).covers(path) and not any(overlap(path, each) for each in counting)
    ]


def _twins(
    store: Store, run: RunRecord, trial: TrialRecord, repeats: Sequence[TrialRecord], checks: Checks
) -> list[TrialRecord]:
    """The repeats that made the same calls, unless a check or a reviewer has told them from this trial."""
    keys = Keys(checks.keys)
    writes = VaryingValues(trial, keys).writes()
    faulted = {each.trial for each in current_labels(label_history(store, run)) if each.label not in EXCUSING}
    return [
        each
        for each in repeats
        if each.summary.id not in faulted
        and each.summary.ruling != "fail"
        and (each.summary.verdict == trial.summary.verdict or each.summary.verdict == "pass")
        and VaryingValues(each, keys).writes() == writes
    ]


def _require_twins_pass(proposal: Proposal, trial: TrialRecord, twins: Sequence[TrialRecord]) -> None:
    for twin in twins:
        if paths := [str(found.path) for found in proposal.left_in(twin) if found.is_difference]:
            cause = f"repeat {twin.summary.repeat} made the same calls and would fail, at {named(paths)}"
            advice = f"`ignore` what may vary, or label trial {twin.summary.id} if it really went wrong"
            raise BadInput(f"{cause}; {advice}", proposal.edit.file, f"task {trial.summary.task}")


def _notes(
    proposal: Proposal, trial: TrialRecord, repeats: Sequence[TrialRecord], background: list[str]
) -> Iterator[str]:
    if background:
        yield (
            "The task now ignores tables that change whatever the agent does, or hold jobs. To do so for all "
            f"tasks, move this to the top of the suite: ignore: {flow(background)}"
        )
    if trial.steps and not any(isinstance(e, Returned | ChangedOutside) and e.patch for e in trial.events):
        yield "The trial changed nothing. If it should have, the agent may be writing somewhere else."
    if left := sorted({found.kind for found in proposal.left_in(trial)}):
        yield f"The trial itself still fails, as {' and '.join(left)}: `expect` does not decide that."
    failing = [(each.summary.repeat, found[0]) for each in repeats if (found := proposal.left_in(each))]
    if repeats:
        yield f"Other repeats that meet these checks: {len(repeats) - len(failing)} of {len(repeats)}."
    else:
        yield "No other repeat could test these checks. Record with --repeats 2 to find the values that vary."
    yield from (f"Repeat {repeat} does not: {in_words(found)}." for repeat, found in failing[:_MOST_FAILING])


def _require_review(store: Store, trial: TrialRecord) -> None:
    summary, found = trial.summary, trial.judgement.discrepancies
    excused = bool(found) and len(excused_in(store, trial)) == len(found) and summary.ruling is None
    # Nothing could judge the trial of a draft, so accepting it is the review.
    is_draft = trial.task.checks and trial.task.checks.draft and summary.end == "done"
    if (summary.ruling or summary.verdict) not in ("pass", "ungraded" if is_draft else "") and not excused:
        advice = "label it acceptable or check_wrong, or rule it a pass"
        raise BadInput(f"trial {summary.id} is not a pass; if what it did is right, first {advice}")
    if forbidden := [str(each.path) for each in found if each.kind == "forbidden"]:
        raise BadInput(
            f"trial {summary.id} changed {named(forbidden)}; take that out of `forbid` and regrade"
        )


class _Describer:
    """Describes what trials of one task left. Foreign keys are read once, and only if they are needed."""

    def __init__(self, suite: Suite, task: Task, checks: Checks) -> None:
        self._suite, self._task, self._checks = suite, task, checks
        self._foreign_keys: ForeignKeys | None = None

    async def common_to(
        self, trial: TrialRecord, twins: Sequence[TrialRecord]
    ) -> tuple[dict[str, Json], list[str]]:
        """The `expect` that a trial shares with its twins, and notes on what it leaves open."""
        keys, differing = Keys(self._checks.keys), list[str]()
        expect = await self._expect(trial, varying := VaryingValues(trial, keys))
        for twin in twins:
            theirs = await self._expect(twin, VaryingValues(twin, keys))
            for path in expect.keys() & theirs.keys():
                expect[path] = common_to(expect[path], theirs[path], path, differing)
        if differing:
            varying.left_open["a value that differs between repeats"] = dict.fromkeys(sorted(differing))
        return expect, varying.notes()

    async def _expect(self, trial: TrialRecord, varying: VaryingValues) -> dict[str, Json]:
        """What the task allows stays open, unless it was expected as well."""
        assert trial.history is not None
        checks, allowed = self._checks, [*self._suite.allow, *self._task.allow]
        describe = partial(
            StateDescription,
            initial=trial.history.initial,
            final=trial.history.final,
            calls=[step.called.args for step in trial.steps],
            matcher_for=varying.matcher_for,
        )
        expect = (described := describe(checks, free=allowed, foreign_keys=self._foreign_keys)).expect()
        if described.doubtful_keys and self._foreign_keys is None:
            self._foreign_keys = await foreign_keys_of(self._suite, self._task)
            return await self._expect(trial, varying)
        open_to_all = Patterns([*allowed, *checks.ignore])
        plain = describe(replace(checks, ignore=[]), foreign_keys=self._foreign_keys)
        for path in map(parse_path, self._task.expect or ()):
            if open_to_all.covers(path) and not any(overlap(path, parse_path(each)) for each in expect):
                expect |= plain.expect(below=path)
        return expect


def _shortened(expect: dict[str, Json]) -> dict[str, Json]:
    """A new record is matched on the fields given, so open ones, empty ones and timestamps are dropped."""
    needless: list[Json] = [ANY_VALUE, DURING_TRIAL, None, "", [], {}]
    return {
        path: {
            "$added": [{k: v for k, v in record.items() if v not in needless} for record in value["$added"]]
        }
        if is_matcher(value) and "$added" in value
        else value
        for path, value in expect.items()
    }


def _reference_of(trial: TrialRecord, task: Task) -> list[dict[str, Json]]:
    """Calls that failed and changed nothing are left out, and so are replies that no check or turn needs."""
    return moves_of(
        trial,
        lambda step: bool(step.returned and (step.returned.error is None or step.returned.patch)),
        lambda reply: any(was_said(entry, [reply]) for entry in task.says),
    )


def _left_by_reference(proposal: Proposal, trial: TrialRecord) -> list[Discrepancy]:
    """How the state that the new reference leaves differs from the new `expect`."""
    record = next(each for each in proposal.effect.tasks if each.id == trial.summary.task)
    assert record.checks is not None
    outcome = record.checks.outcome_named(_outcome_name(trial))
    assert outcome is not None
    history = History(record.initial, [outcome.reference_patch or []])
    return Judge(record.checks, record.initial).against(outcome.name, history, 1)


def _require_reproducible(proposal: Proposal, trial: TrialRecord) -> None:
    if differing := _left_by_reference(proposal, trial):
        paths = named([str(found.path) for found in differing])
        cause = f"the same calls on a fresh state leave other values at {paths}"
        advice = "if they vary, `ignore` them, or record with --repeats 2 so that they are left open"
        raise BadInput(f"{cause}; {advice}", proposal.edit.file, f"task {trial.summary.task}")
