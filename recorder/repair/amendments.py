"""The edits to a suite's checks that would excuse some of a trial's discrepancies."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recorder.judging.checks import Checks, Outcome
from recorder.judging.discrepancy import Discrepancy
from recorder.judging.matchers import has_fields, is_matcher
from recorder.labels import LabelName
from recorder.records import Trial
from recorder.repair.describing import Description, exactly
from recorder.repair.suite_edits import SuiteText
from recorder.state.codec import Json, dumps, loads
from recorder.state.keys import Keys
from recorder.state.patches import apply_patch
from recorder.state.paths import parse_path, starts_with
from recorder.state.values import ABSENT, same
from recorder.suite.model import Conditions, Task

KINDS = ("allow", "expect", "ignore", "says")


class Excused(NamedTuple):
    found: Discrepancy
    label: LabelName


class Amendment:
    """Each kind is a method that changes `draft`, and says what it did. None if it has nothing to offer."""

    def __init__(self, text: SuiteText, task: Task, trial: Trial, excused: Sequence[Excused]) -> None:
        self.draft = text.draft()
        self._text, self._task, self._trial, self._excused = text, task, trial, excused
        self._checks = trial.task.checks or Checks()
        self._at_paths = [each for each in excused if each.found.path is not None]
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
        for excused in self._at_paths:
            self._amend(expect, excused)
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
        return Description(self._checks, initial, left, calls, outcome.allow).expect()

    def _amend(self, expect: dict[str, Json], excused: Excused) -> None:
        """A wrong check gives way to the trial's value. An acceptable value stands beside the old one."""
        found, history = excused.found, self._trial.history
        assert found.path is not None and history is not None
        path, keys = parse_path(found.path), Keys(self._checks.keys)
        pointer = max((each for each in expect if starts_with(path, parse_path(each))), key=len, default=None)
        if pointer is not None and is_matcher(expect[pointer]) and "$added" in expect[pointer]:
            depth = len(parse_path(pointer))
            if len(path) == depth or keys.get(history.initial, path[: depth + 1]) is ABSENT:
                record = keys.get(history.final, path[: depth + 1])
                self._amend_added(expect[pointer]["$added"], excused, path[depth:], record)
                return
            pointer = None
        pointer = found.path if pointer is None else pointer
        place = parse_path(pointer)
        was = expect.get(pointer, exactly(keys.get(history.initial, place)))
        expect[pointer] = _either(was, exactly(keys.get(history.final, place)), excused.label)

    def _amend_added(
        self, records: list[Json], excused: Excused, below: tuple[str, ...], record: Json
    ) -> None:
        found = excused.found
        if not below:
            for index in _first(records, found.expected):
                del records[index]
        elif len(below) == 1 and isinstance(record, dict):
            records.append({name: exactly(value) for name, value in record.items() if value != below[0]})
        elif records and isinstance(record, dict):
            nearest = max(records, key=lambda fields: _fields_met(fields, record))
            now = exactly(record.get(below[1], ABSENT))
            nearest[below[1]] = _either(nearest[below[1]], now, excused.label) if below[1] in nearest else now


def _either(was: Json, now: Json, label: LabelName) -> Json:
    if label == "check_wrong":
        return now
    options = was["$in"] if isinstance(was, dict) and was.keys() == {"$in"} else [was]
    return was if any(same(option, now) for option in options) else {"$in": [*options, now]}


def _first(records: list[Json], wanted: Json) -> Iterator[int]:
    unnamed = ({name: value for name, value in record.items() if name != "$as"} for record in records)
    return iter([index for index, record in enumerate(unnamed) if same(record, wanted)][:1])


def _fields_met(fields: dict[str, Json], record: dict[str, Json]) -> tuple[bool, int]:
    """A record that is met in full is paired already, so it comes last."""
    met = [has_fields({name: want}, record, None) for name, want in fields.items() if name != "$as"]
    return not all(met), sum(met)


def _new(pointers: Sequence[str | None], known: Sequence[str]) -> list[str]:
    return [each for each in dict.fromkeys(pointers) if each is not None and each not in known]
