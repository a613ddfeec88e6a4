"""Turns a recorded trial, such as a conversation that `watch` saw, into a task of a suite."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path as FilePath

from recorder.environments.registry import create_environment
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import map_texts
from recorder.judging.judge import Judge
from recorder.judging.times import stored_span
from recorder.records.checks import CallRule, Checks, Outcome
from recorder.records.events import Said
from recorder.records.runs import RunRecord, TrialRecord
from recorder.repair.forking import suite_file_of
from recorder.repair.private_data import is_secret, map_secrets, stand_in_for
from recorder.repair.proposals import require_state
from recorder.repair.reproduction import AS_RECORDED
from recorder.repair.stored_parts import StoredPart, looking_at, part_at, task_keys_for
from recorder.repair.suite_edits import SuiteEdit, SuiteText
from recorder.repair.touched_records import TouchedRecords
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Path, format_path
from recorder.state.values import ABSENT, same
from recorder.suite.checks import checks_of
from recorder.suite.loading import load_suite
from recorder.suite.model import Suite, Task
from recorder.text import counted
from recorder.trial.preparation import with_reference_patches
from recorder.trial.state_tracker import named

_SHORTEST_SECRET = 8
"""A shorter text may stand elsewhere by chance."""


@dataclass(frozen=True, slots=True)
class Promotion:
    task: str
    edit: SuiteEdit
    records: dict[str, str]
    """The path of each record that the task starts from, with the reason why it is needed."""
    secrets: list[str]
    """The paths of the secrets in those records, which were left out."""
    notes: list[str]
    """Each way in which the task may differ from the trial."""

    def to_json(self) -> dict[str, Json]:
        edit = {"file": str(self.edit.file), "diff": self.edit.diff}
        records = {"records": list(self.records), "reasons": self.records, "secrets": self.secrets}
        return {"task": self.task, **edit, **records, "notes": self.notes}


async def promote_trial(
    trial: TrialRecord, run: RunRecord, suite_file: FilePath, task_id: str, env: Mapping[str, str]
) -> Promotion:
    """The new task is opened once, to prove that it starts as the trial did. Nothing is written."""
    require_state(trial)
    text = SuiteText(suite_file, needs="environment")
    if any(task.id == task_id for task in text.suite.tasks):
        raise BadInput(f"already has a task {task_id!r}; choose another --id", suite_file)
    suite, checks = text.suite, trial.task.checks or Checks(draft=True)
    keys = Keys(checks.keys | suite.keys)
    environment = create_environment(suite)
    entry = {"id": task_id, **_conditions(trial, run, suite, env), **_conversation(trial, suite)}
    if lacking := _variables_of_every_task(suite) - entry.get("env", {}).keys():
        cause = f"its tasks need {named(sorted(lacking))}, which the trial did not record"
        raise BadInput(f"{cause}; give --env {min(lacking)}=VALUE", suite_file)
    async with looking_at(suite, Task(id=task_id, env=entry.get("env", {}))) as (session, parts):
        target = await session.observe()
        noisy = replace(checks, ignore=[*checks.ignore, *suite.ignore])
        touched = TouchedRecords(trial, noisy, target, parts, about=entry)
        if not environment.takes_state:
            _require_same_paths(touched.wanted, target, keys, suite)
        wanted, secrets = _without_secrets(touched.wanted, target, keys, parts)
        keys_for = partial(task_keys_for, environment, target=target, parts=parts, keys=keys)
        start = keys_for(wanted)
    entry = _hiding(secrets, entry | start | _checks_beyond(suite, checks))
    draft = text.draft()
    draft["tasks"] = [*(draft.get("tasks") or ()), entry]
    edit = text.edit(draft)
    task = next(each for each in edit.suite.tasks if each.id == task_id)
    if environment.shared:
        notes = ["Trials of this suite share one system, so the task's start was not tried on it."]
        notes += ["The task's `setup` will write to that system."] if start else []
        unset = [path for path in _differing(wanted, target, keys) if not keys_for({path: wanted[path]})]
    else:
        notes, unset = [], await _unset_at_start(edit.suite, task, wanted, keys)
    if unset:
        cause = f"The task does not start as the trial did at {named([*map(format_path, unset)])}"
        notes.append(f"{cause}; add a step to its `setup` that sets that.")
    notes += _other_verdict(trial, edit.suite, task)
    if touched.not_kept:
        paths = named([*map(format_path, dict.fromkeys(touched.not_kept))])
        notes.append(f"The trial may have read {paths}, which its run did not keep; the suite's own stand.")
    if touched.of_others:
        count = counted(len(touched.of_others), "record")
        notes.append(f"The trial's results also listed {count} of other people, which stayed out.")
    if missing := [name for name in checks.functions if name not in suite.checks]:
        notes.append(f"The trial was also judged by {named(missing)}; add that to the task's `checks`.")
    reasons = {format_path(path): reason for path, reason in touched.reasons.items()}
    return Promotion(task_id, edit, reasons, [*map(format_path, secrets)], notes)


def _conditions(trial: TrialRecord, run: RunRecord, suite: Suite, env: Mapping[str, str]) -> dict[str, Json]:
    """The variables and faults of the trial's own task, which a run does not store, with `env` over them."""
    source = Task(id="")
    if not run.watching:
        if run.source is None and run.settings.get("suite_file") != str(suite.file):
            with suppress(BadInput):  # The run's own suite may have been moved since.
                suite = load_suite(suite_file_of(run))
        source = next((task for task in suite.tasks if task.id == trial.summary.task), source)
    faults = [fault.model_dump(exclude_defaults=True) for fault in source.faults]
    return {key: value for key, value in {"env": {**source.env, **env}, "faults": faults}.items() if value}


def _variables_of_every_task(suite: Suite) -> set[str]:
    """Without these a task cannot be right, as when they say which customer is logged in."""
    used = set(re.findall(r"\$\{(\w+)\}", suite.model_dump_json(include={"agent", "environment"})))
    return used.intersection(*(task.env for task in suite.tasks)) if suite.tasks else set()


def _without_secrets(
    records: dict[Path, Json], target: Json, keys: Keys, parts: Sequence[StoredPart]
) -> tuple[dict[Path, Json], dict[Path, str]]:
    """A row that the suite's database has keeps its own secrets. Any other secret gets a stand-in."""
    secrets: dict[Path, str] = {}

    def replaced(path: Path, secret: str) -> Json:
        secrets[path], part = secret, part_at(path, parts)
        is_column = part and part.schema and path[:-1] in records and isinstance(records[path[:-1]], dict)
        return ABSENT if is_column and keys.get(target, path) is not ABSENT else stand_in_for(path, secret)

    return {path: map_secrets(path, value, replaced) for path, value in records.items()}, secrets


def _hiding(secrets: dict[Path, str], entry: Json) -> Json:
    """A secret may also stand in a user's turn, in a check or in another field."""
    stand_ins = {
        text: stand_in_for(path, text) for path, text in secrets.items() if len(text) >= _SHORTEST_SECRET
    }
    if not stand_ins:
        return entry
    pattern = re.compile("|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True))))
    return map_texts(entry, partial(pattern.sub, lambda found: stand_ins[found[0]]))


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
    after["told"] = rule.told
    entry = {
        "id": rule.id + AS_RECORDED if rule.id in taken else rule.id,
        "call": rule.tools,
        "args": rule.args,
        "after": {key: value for key, value in after.items() if value},
        "at_least": rule.at_least,
        "attempts": rule.attempts,
        "optional": rule.optional,
    }
    return {k: v for k, v in entry.items() if v} | ({} if rule.at_most is None else {"at_most": rule.at_most})


def _require_same_paths(wanted: dict[Path, Json], target: Json, keys: Keys, suite: Suite) -> None:
    for path in wanted:
        if len(path) > 1 and keys.get(target, path[:1]) is ABSENT:
            cause = f"the trial touched {format_path(path)}, and this suite's state has no /{path[0]}"
            raise BadInput(f"{cause}; observe the system under the same paths", suite.file, "environment")


def _differing(wanted: dict[Path, Json], state: Json, keys: Keys) -> list[Path]:
    """A row is compared without the columns that were left out of it."""

    def as_wanted(path: Path, value: Json) -> Json:
        found = keys.get(state, path)
        if not (isinstance(found, dict) and isinstance(value, dict)):
            return found
        return {k: v for k, v in found.items() if k in value or not is_secret((*path, k), v or "unset")}

    return [path for path, value in wanted.items() if not same(as_wanted(path, value), value)]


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
