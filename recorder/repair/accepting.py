"""Turns a reviewed trial into its task's `expect` and `reference`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from recorder.environments.registry import create_environment
from recorder.errors import BadInput
from recorder.judging.judge import Judge
from recorder.judging.replies import was_said
from recorder.records.events import ChangedOutside, Returned, Said, replies
from recorder.records.runs import TrialRecord
from recorder.repair.expect_from_state import StateDescription, VaryingValues
from recorder.repair.proposals import Proposal, excused_in, require_state
from recorder.repair.regrade import preview_regrade
from recorder.repair.stored_parts import foreign_keys_of
from recorder.repair.suite_edits import SuiteText
from recorder.runs.setup import chosen_tasks
from recorder.state.codec import Json
from recorder.state.history import History
from recorder.state.keys import Keys
from recorder.state.paths import Patterns, overlap, parse_path
from recorder.store.database import Store
from recorder.store.runs import get_run
from recorder.store.trials import each_trial, list_trials
from recorder.suite.checks import checks_of
from recorder.suite.model import Suite, Task
from recorder.trial.state_tracker import named


async def accept_trial(store: Store, trial: TrialRecord, suite_file: Path) -> Proposal:
    """A task with `any_of` gets one more outcome. The new reference is run, and must meet `expect`.

    Where the agent has its own tools there is no reference, since only it can make those calls.
    """
    require_state(trial)
    if trial.task.checks and trial.task.checks.watched:
        raise BadInput(f"trial {trial.summary.id} was watched and has no task; `promote` makes it one")
    text, run = SuiteText(suite_file), get_run(store, trial.summary.run_id)
    (task,) = chosen_tasks(text.suite, [trial.summary.task])
    draft = text.draft()
    entry = text.task_in(draft, task.id)
    _require_review(store, trial)
    varying = None
    if create_environment(text.suite).agent_has_tools:
        peers = [each for each in list_trials(store, run) if each.task == task.id]
        varying = VaryingValues(trial, each_trial(store, run, peers), Keys(text.suite.keys | task.keys))
    conditions: dict[str, Json] = {"expect": await _expect_of(trial, text.suite, task, varying)}
    if varying is None:
        conditions["reference"] = _reference_of(trial, task)
    outcome = f"as in trial {trial.summary.id}" if task.any_of else ""
    entry.pop("draft", None)
    if outcome:
        entry["any_of"] = [each for each in entry.get("any_of", ()) if each["name"] != outcome]
        entry["any_of"].append({"name": outcome, **conditions})
    else:
        entry.update(conditions)
    edit = text.edit(draft)
    effect = await preview_regrade(store, run, edit.suite)
    summary = f"task {task.id} {'also takes' if outcome else 'requires'} what trial {trial.summary.id} did"
    proposal = Proposal("accept", summary, edit, effect)
    if varying is None:
        _require_reproducible(proposal, task.id, outcome)
    notes = varying.notes() if varying else []
    changed = any(isinstance(each, Returned | ChangedOutside) and each.patch for each in trial.events)
    if varying and trial.steps and not changed:
        notes.append("The trial changed nothing. If it should have, the agent may be writing somewhere else.")
    if left := sorted({found.kind for found in proposal.left_in(trial)}):
        notes.append(f"The trial itself still fails, as {' and '.join(left)}: `expect` does not decide that.")
    return proposal.with_notes(notes)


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


async def _expect_of(
    trial: TrialRecord, suite: Suite, task: Task, varying: VaryingValues | None
) -> dict[str, Json]:
    """What the task allows stays open, unless it was expected as well."""
    assert trial.history is not None
    checks, initial, final = checks_of(suite, task), trial.history.initial, trial.history.final
    calls, allowed = [step.called.args for step in trial.steps], [*suite.allow, *task.allow]
    describe = partial(StateDescription, initial=initial, final=final, calls=calls)
    if varying:
        describe = partial(describe, matcher_for=varying.matcher_for)
    expect = (described := describe(checks, free=allowed)).expect()
    if described.doubtful_keys and (foreign_keys := await foreign_keys_of(suite, task)):
        describe = partial(describe, foreign_keys=foreign_keys)
        expect = describe(checks, free=allowed).expect()
    open_to_all = Patterns([*allowed, *checks.ignore])
    plain = describe(replace(checks, ignore=[]))
    for path in map(parse_path, task.expect or ()):
        if open_to_all.covers(path) and not any(overlap(path, parse_path(each)) for each in expect):
            expect |= plain.expect(below=path)
    return expect


def _reference_of(trial: TrialRecord, task: Task) -> list[dict[str, Json]]:
    """Calls that failed and changed nothing are left out, and so are replies that no check needs."""
    last, moves = replies(trial.events)[-1:], list[dict[str, Json]]()
    for event in trial.events:
        if isinstance(event, Returned) and (event.error is None or event.patch):
            called = trial.steps[event.step - 1].called
            moves.append({"tool": called.tool, "args": called.args} if called.args else {"tool": called.tool})
        elif isinstance(event, Said) and event.role == "assistant" and event.text:
            needed = event.text in last or any(was_said(entry, [event.text]) for entry in task.says)
            moves += [{"say": event.text}] if needed else []
    return moves


def _require_reproducible(proposal: Proposal, task_id: str, outcome: str) -> None:
    record = next(each for each in proposal.effect.tasks if each.id == task_id)
    assert record.checks is not None
    patch = next(each for each in record.checks.outcomes if each.name == outcome).reference_patch
    history = History(record.initial, [patch or []])
    if differing := Judge(record.checks, record.initial).against(outcome, history, 1):
        paths = named([str(found.path) for found in differing])
        cause = f"the same calls on a fresh state leave other values at {paths}; if they vary, `ignore` them"
        raise BadInput(cause, proposal.edit.file, f"task {task_id}")
