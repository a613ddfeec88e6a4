"""Turns a recorded trial, such as a conversation that `watch` saw, into a task of a suite."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path as FilePath

from recorder.environments.registry import create_environment
from recorder.errors import BadInput, TrialFault
from recorder.judging.judge import Judge
from recorder.judging.times import stored_span
from recorder.records.checks import CallRule, Checks, Outcome
from recorder.records.events import Said
from recorder.records.runs import TrialRecord
from recorder.repair.proposals import require_state
from recorder.repair.stored_parts import looking_at, task_keys_for
from recorder.repair.suite_edits import SuiteEdit, SuiteText
from recorder.repair.touched_records import TouchedRecords
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Path, format_path
from recorder.state.values import ABSENT, same
from recorder.suite.checks import checks_of
from recorder.suite.model import Suite, Task
from recorder.trial.preparation import with_reference_patches
from recorder.trial.state_tracker import named


@dataclass(frozen=True, slots=True)
class Promotion:
    task: str
    edit: SuiteEdit
    records: list[str]
    """The paths of the records that the task starts from."""
    notes: list[str]
    """Each way in which the task may differ from the trial."""

    def to_json(self) -> dict[str, Json]:
        edit = {"file": str(self.edit.file), "diff": self.edit.diff}
        return {"task": self.task, **edit, "records": self.records, "notes": self.notes}


async def promote_trial(trial: TrialRecord, suite_file: FilePath, task_id: str) -> Promotion:
    """The new task is opened once, to prove that it starts as the trial did. Nothing is written."""
    require_state(trial)
    text = SuiteText(suite_file, needs="environment")
    if any(task.id == task_id for task in text.suite.tasks):
        raise BadInput(f"already has a task {task_id!r}; choose another --id", suite_file)
    suite, checks = text.suite, trial.task.checks or Checks(draft=True)
    keys = Keys(checks.keys | suite.keys)
    environment = create_environment(suite)
    async with looking_at(suite, Task(id=task_id)) as (session, parts):
        target = await session.observe()
        touched = TouchedRecords(trial, checks, target, parts)
        if not environment.takes_state:
            _require_same_paths(touched.wanted, target, keys, suite)
        keys_for = partial(task_keys_for, environment, target=target, parts=parts, keys=keys)
        start = keys_for(touched.wanted)
    draft = text.draft()
    entry = {"id": task_id, **_conversation(trial, suite), **start, **_checks_beyond(suite, checks)}
    draft["tasks"] = [*(draft.get("tasks") or ()), entry]
    edit = text.edit(draft)
    task = next(each for each in edit.suite.tasks if each.id == task_id)
    if environment.shared:
        notes = ["Trials of this suite share one system, so the task's start was not tried on it."]
        notes += ["The task's `setup` will write to that system."] if start else []
        unset = [
            path
            for path in _differing(touched.wanted, target, keys)
            if not keys_for({path: touched.wanted[path]})
        ]
    else:
        notes, unset = [], await _unset_at_start(edit.suite, task, touched.wanted, keys)
    if unset:
        cause = f"The task does not start as the trial did at {named([*map(format_path, unset)])}"
        notes.append(f"{cause}; add a step to its `setup` that sets that.")
    notes += _other_verdict(trial, edit.suite, task)
    if touched.not_kept:
        paths = named([*map(format_path, dict.fromkeys(touched.not_kept))])
        notes.append(f"The trial may have read {paths}, which its run did not keep; the suite's own stand.")
    if missing := [name for name in checks.functions if name not in suite.checks]:
        notes.append(f"The trial was also judged by {named(missing)}; add that to the task's `checks`.")
    return Promotion(task_id, edit, [*map(format_path, touched.wanted)], notes)


def _conversation(trial: TrialRecord, suite: Suite) -> dict[str, Json]:
    said = [
        each for each in trial.events if isinstance(each, Said) and each.role == "user" and not each.agent
    ]
    first, *later = [each.text for each in said] or [trial.task.prompt]
    if not first.strip():
        raise BadInput(f"trial {trial.summary.id} has no message from a user to make a prompt of")
    entry: dict[str, Json] = {"prompt": first}
    # A watched agent's system prompt is its own.
    if trial.task.system not in ("", suite.system) and not (trial.task.checks and trial.task.checks.watched):
        entry["system"] = trial.task.system
    return entry | ({"user": {"turns": later}} if later else {})


def _checks_beyond(suite: Suite, checks: Checks) -> dict[str, Json]:
    """What judged the trial, apart from what the suite gives every task."""
    shared = checks_of(suite, Task(id=""))
    taken = {rule.id for rule in shared.rules}
    entry: dict[str, Json] = {
        "forbid": [each for each in checks.forbid if each not in shared.forbid],
        "always": {each.pattern: each.expected for each in checks.always if each not in shared.always},
        "rules": [_rule_entry(rule, taken) for rule in checks.rules if rule not in shared.rules],
        "ignore": [each for each in checks.ignore if each not in shared.ignore],
        "keys": {path: key for path, key in checks.keys.items() if shared.keys.get(path) != key},
        "generated": [each for each in checks.generated if each not in shared.generated],
        "rubric": checks.rubric,
        "draft": checks.draft,
    }
    entry = {key: value for key, value in entry.items() if value}
    if checks.draft:
        return entry
    if checks.watched:  # it was free to make any change that broke no rule
        return entry | {"expect": {}, "allow": ["/**"]}
    outcomes = [_outcome_entry(outcome, suite) for outcome in checks.outcomes]
    return entry | ({"any_of": outcomes} if "name" in outcomes[0] else outcomes[0])


def _outcome_entry(outcome: Outcome, suite: Suite) -> dict[str, Json]:
    allow = [each for each in outcome.allow if each not in suite.allow]
    optional = {"name": outcome.name, "allow": allow, "says": outcome.says}
    stated = {"expect": outcome.expect, "reference": outcome.reference}
    return {k: v for k, v in optional.items() if v} | {k: v for k, v in stated.items() if v is not None}


def _rule_entry(rule: CallRule, taken: set[str]) -> dict[str, Json]:
    after = {"call": rule.earlier_tools, "args": rule.earlier_args, "same": rule.same, "user": rule.user}
    entry = {
        "id": f"{rule.id}-as-recorded" if rule.id in taken else rule.id,
        "call": rule.tools,
        "args": rule.args,
        "after": {key: value for key, value in after.items() if value},
        "at_least": rule.at_least,
        "attempts": rule.attempts,
    }
    return {k: v for k, v in entry.items() if v} | ({} if rule.at_most is None else {"at_most": rule.at_most})


def _require_same_paths(wanted: dict[Path, Json], target: Json, keys: Keys, suite: Suite) -> None:
    for path in wanted:
        if len(path) > 1 and keys.get(target, path[:1]) is ABSENT:
            cause = f"the trial touched {format_path(path)}, and this suite's state has no /{path[0]}"
            raise BadInput(f"{cause}; observe the system under the same paths", suite.file, "environment")


def _differing(wanted: dict[Path, Json], state: Json, keys: Keys) -> list[Path]:
    return [path for path, value in wanted.items() if not same(keys.get(state, path), value)]


async def _unset_at_start(suite: Suite, task: Task, wanted: dict[Path, Json], keys: Keys) -> list[Path]:
    try:
        async with looking_at(suite, task) as (session, _):
            return _differing(wanted, await session.observe(), keys)
    except TrialFault as fault:
        raise BadInput(f"the new task cannot start, so nothing was written: {fault}", suite.file) from None


def _other_verdict(trial: TrialRecord, suite: Suite, task: Task) -> list[str]:
    """The suite may hold checks that the trial was not judged by."""
    old, summary = trial.task.checks or Checks(), trial.summary
    checks = replace(checks_of(suite, task), watched=old.watched, types=old.types)
    if not (old.watched or checks.draft):
        checks = with_reference_patches(checks, [outcome.reference_patch for outcome in old.outcomes])
    elsewhere = [each for each in trial.judgement.discrepancies if each.kind == "check"]
    span = stored_span(trial)
    verdict = (
        Judge(checks, trial.task.initial)
        .judge(trial.history, trial.events, summary.end, elsewhere, span)
        .verdict
    )
    if verdict == summary.verdict:
        return []
    return [f"By this suite's own checks the trial would be {verdict!r}, where it was {summary.verdict!r}."]
