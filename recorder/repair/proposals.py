"""From a discrepancy that a reviewer excused, to edits of the suite and their effect on the whole run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from recorder.errors import BadInput
from recorder.judging.matchers import exactly, is_matcher
from recorder.records.checks import Checks, Outcome
from recorder.records.labels import EXCUSING, LabelName, current_labels
from recorder.records.runs import TrialRecord
from recorder.records.verdicts import Discrepancy
from recorder.repair.expect_from_state import StateDescription
from recorder.repair.regrade import Regrade, preview_regrade
from recorder.repair.suite_edits import SuiteEdit, SuiteText
from recorder.runs.setup import chosen_tasks
from recorder.state.codec import Json, dumps, loads
from recorder.state.keys import Keys
from recorder.state.patches import apply_patch
from recorder.state.paths import format_path, parse_path, starts_with
from recorder.state.values import ABSENT, same
from recorder.store.database import Store
from recorder.store.reviews import label_history
from recorder.store.runs import get_run
from recorder.suite.model import Conditions, Task

KINDS = ("allow", "expect", "ignore", "says")


class Excused(NamedTuple):
    """A discrepancy that a reviewer labelled `check_wrong` or `acceptable`."""

    found: Discrepancy
    label: LabelName


class Amendment:
    """Each kind is a method that changes `draft`, and says what it did. None if it has nothing to offer."""

    def __init__(self, text: SuiteText, task: Task, trial: TrialRecord, excused: Sequence[Excused]) -> None:
        self.draft = text.draft()
        self._text, self._task, self._trial, self._excused = text, task, trial, excused
        self._checks = trial.task.checks or Checks()
        self._at_paths = [
            each for each in excused if each.found.path is not None and each.found.is_difference
        ]
        names = [outcome.name for outcome in task.any_of]
        self._outcome = names.index(trial.judgement.outcome) if trial.judgement.outcome in names else None
        self._own: Conditions = task if self._outcome is None else task.any_of[self._outcome]

    def allow(self) -> str | None:
        if not (paths := _new([found.path for found, _ in self._at_paths], self._own.allow)):
            return None
        self._entry()["allow"] = [*self._own.allow, *paths]
        return f"task {self._task.id} may change {', '.join(paths)} in any way"

    def ignore(self) -> str | None:
        if not (
            patterns := _new([found.pattern for found, _ in self._at_paths], self.draft.get("ignore", []))
        ):
            return None
        self.draft.setdefault("ignore", []).extend(patterns)
        return f"no task checks {', '.join(patterns)}"

    def says(self) -> str | None:
        unsaid = [found.expected for found, _ in self._excused if found.kind == "unsaid"]
        if not unsaid:
            return None
        shared = self._text.task_in(self.draft, self._task.id)
        for entry, conditions in ((shared, self._task), (self._entry(), self._own)):
            if any(each in unsaid for each in conditions.says):
                written = entry.get("says", conditions.says)  # a number stays as it was typed
                pairs = zip(written, conditions.says, strict=True)
                entry["says"] = [typed for typed, meant in pairs if meant not in unsaid]
            if self._own is self._task:
                break
        return f"task {self._task.id} need not say {', '.join(map(str, unsaid))}"

    def expect(self) -> str | None:
        if not self._at_paths:
            return None
        stated = self._task.expect is not None or self._own.expect is not None
        old = {**(self._task.expect or {}), **(self._own.expect or {})} if stated else {}
        expect = loads(dumps(old)) if stated else self._reference_as_expect()
        history, calls = self._trial.history, [step.called.args for step in self._trial.steps]
        assert history is not None
        left = StateDescription(self._checks, history.initial, history.final, calls)
        for excused in self._at_paths:
            self._amend(expect, excused, left)
        entry = self._entry()
        changed = {path: value for path, value in expect.items() if not same(old.get(path, ABSENT), value)}
        entry["expect"] = {**(entry.get("expect") or {}), **changed}
        paths = ", ".join(dict.fromkeys(str(found.path) for found, _ in self._at_paths))
        return f"task {self._task.id} takes this trial's value at {paths}"

    def _entry(self) -> dict[str, Json]:
        task = self._text.task_in(self.draft, self._task.id)
        return task if self._outcome is None or "any_of" not in task else task["any_of"][self._outcome]

    def _reference_as_expect(self) -> dict[str, Json]:
        """Beside an `expect`, a reference's changes are only permitted. So they are all spelt out."""
        named = (each for each in self._checks.outcomes if each.name == self._trial.judgement.outcome)
        outcome, initial = next(named, Outcome()), self._trial.task.initial
        left = apply_patch(initial, outcome.reference_patch or [])
        calls = [move.get("args") for move in outcome.reference or ()]
        return StateDescription(self._checks, initial, left, calls, outcome.allow).expect()

    def _amend(self, expect: dict[str, Json], excused: Excused, left: StateDescription) -> None:
        """A wrong check gives way to the trial's value. An acceptable value stands beside the old one."""
        path, keys = parse_path(excused.found.path or ""), Keys(self._checks.keys)
        initial = self._trial.task.initial
        claims = [place for place in map(parse_path, expect) if starts_with(path, place)]
        if not claims and left.is_generated(path):
            expect[format_path(path[:-1])], claims = {"$added": []}, [path[:-1]]
        place = max(claims, key=len, default=path)
        if is_matcher(claim := expect.get(format_path(place))) and claim and "$added" in claim:
            record = path[: len(place) + 1]
            if path == place or keys.get(initial, record) is ABSENT:
                _amend_added(claim["$added"], excused, path[len(place) :], left.value_at(record))
                return
            place = path
        was = expect.get(format_path(place), exactly(keys.get(initial, place)))
        expect[format_path(place)] = _either(was, left.value_at(place), excused.label)


def _amend_added(records: list[Json], excused: Excused, below: tuple[str, ...], made: Json) -> None:
    """`below` is empty for a missing record, a key for a surplus one, and goes on to a wrong field."""
    found = excused.found
    unnamed = [{name: value for name, value in record.items() if name != "$as"} for record in records]
    if not below and found.expected in unnamed:
        del records[unnamed.index(found.expected)]
    elif len(below) == 1:
        records.append(made)
    elif below and (wanting := [r for r in records if same(r.get(below[1], ABSENT), found.expected)]):
        nearest = max(wanting, key=lambda record: sum(same(made.get(name), record[name]) for name in record))
        nearest[below[1]] = _either(found.expected, exactly(found.actual), excused.label)


def _either(was: Json, now: Json, label: LabelName) -> Json:
    if label == "check_wrong":
        return now
    options = was["$in"] if isinstance(was, dict) and was.keys() == {"$in"} else [was]
    return was if any(same(option, now) for option in options) else {"$in": [*options, now]}


def _new(pointers: Sequence[str | None], known: Sequence[str]) -> list[str]:
    return [each for each in dict.fromkeys(pointers) if each is not None and each not in known]


@dataclass(frozen=True, slots=True)
class Proposal:
    kind: str
    summary: str
    edit: SuiteEdit
    effect: Regrade

    def to_json(self) -> dict[str, Json]:
        edit = {"file": str(self.edit.file), "diff": self.edit.diff}
        return {"kind": self.kind, "summary": self.summary, **edit, "effect": self.effect.to_json()}

    def with_notes(self, notes: Sequence[str]) -> "Proposal":
        return replace(self, effect=replace(self.effect, notes=[*self.effect.notes, *notes]))

    def left_in(self, trial: TrialRecord) -> list[Discrepancy]:
        """The discrepancies that a trial would still have."""
        return next(t for t in self.effect.trials if t.summary.id == trial.summary.id).judgement.discrepancies


def excused_in(store: Store, trial: TrialRecord) -> list[Excused]:
    """A discrepancy's own latest label counts, else that of its step, else that of the trial."""
    history = label_history(store, get_run(store, trial.summary.run_id), trial.summary.id)
    latest = {label.subject[1:]: label.label for label in current_labels(history)}
    named = (
        (found, latest.get((found.id, None)) or latest.get((None, found.step)) or latest.get((None, None)))
        for found in trial.judgement.discrepancies
    )
    return [Excused(found, label) for found, label in named if label and label in EXCUSING]


async def propose_edits(
    store: Store,
    trial: TrialRecord,
    suite_file: Path,
    discrepancy: str | None = None,
    kinds: Sequence[str] = KINDS,
) -> list[Proposal]:
    """Only edits that do remove one of the discrepancies are offered, and there is at least one."""
    excused = [each for each in excused_in(store, trial) if discrepancy in (None, each.found.id)]
    if not excused:
        which = "no discrepancy" if discrepancy is None else f"no discrepancy {discrepancy!r}"
        raise BadInput(f"trial {trial.summary.id} has {which} that is labelled {' or '.join(EXCUSING)}")
    if all(found.kind == "rule" for found, _ in excused):
        rules = ", ".join(dict.fromkeys(str(found.rule) for found, _ in excused))
        raise BadInput(f"no edit can excuse a broken rule; change {rules} by hand, and regrade", suite_file)
    require_state(trial)
    run, text = get_run(store, trial.summary.run_id), SuiteText(suite_file)
    (task,) = chosen_tasks(text.suite, [trial.summary.task])
    proposals, refusals = [], []
    for kind in kinds:
        amendment = Amendment(text, task, trial, excused)
        try:
            if (summary := getattr(amendment, kind)()) is None:
                continue
            edit = text.edit(amendment.draft)
        except BadInput as refusal:
            refusals.append(refusal)
            continue
        proposal = Proposal(kind, summary, edit, await preview_regrade(store, run, edit.suite))
        left = {found.path or found.id for found in proposal.left_in(trial)}
        if edit.diff and any((found.path or found.id) not in left for found, _ in excused):
            proposals.append(proposal)
    if not proposals:
        cause = f"no edit to {' or '.join(kinds)} removes what is labelled in trial {trial.summary.id}"
        raise (
            refusals[0]
            if refusals
            else BadInput(f"{cause}; if the suite has one already, regrade", suite_file)
        )
    if task.row:  # the edits to this task alone were refused
        return [proposal.with_notes([str(refusal) for refusal in refusals[:1]]) for proposal in proposals]
    return proposals


def require_state(trial: TrialRecord) -> None:
    if trial.history is None or trial.history.initial is None:
        raise BadInput(f"trial {trial.summary.id} has no initial state; `import --suite` can rebuild it")
