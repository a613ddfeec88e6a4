"""Answers about one stored trial: its states, its diffs, and what each step did for it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, TypeAlias

from recorder.errors import BadInput
from recorder.judging.judge import Judge
from recorder.judging.late_changes import LateChanges
from recorder.records.checks import Outcome
from recorder.records.events import Called, ChangedOutside, Noted, Said
from recorder.records.runs import TrialRecord, summary_json
from recorder.records.verdicts import Discrepancy, outside_in_words
from recorder.state.codec import Json
from recorder.state.diff import Change, changes
from recorder.state.history import History, Timelines, narrowed
from recorder.state.keys import Keys
from recorder.state.paths import Patterns, parse_path
from recorder.state.rows import NotKept
from recorder.state.summary import Summary, summarised_by
from recorder.state.values import ABSENT

Direction: TypeAlias = Literal["toward", "away", "mixed", "neutral"]
_BULK = 2000


class _GivenStates(History):
    """A history of given states, with all that lay between them left out."""

    def __init__(self, *states: Json) -> None:
        super().__init__(states[0], [[["set", [], state]] for state in states[1:]])


class TrialReader:
    """Methods that need a state raise `BadInput`, saying what the log lacks, where none was kept."""

    def __init__(self, trial: TrialRecord) -> None:
        self.trial = trial
        self.keys = Keys(trial.task.checks.keys if trial.task.checks else None)
        self.last_step = len(trial.steps)
        self._against_expected: dict[int, list[Discrepancy]] = {}
        self._directions: dict[int, Direction] = {}
        self._last_changes: tuple[int, list[Change]] = 0, []

    @property
    def stepwise(self) -> bool:
        return self.trial.history is not None and self.trial.history.stepwise

    @cached_property
    def judge(self) -> Judge | None:
        task = self.trial.task
        return Judge(task.checks, task.initial) if task.checks and self.trial.history else None

    @property
    def outcome(self) -> Outcome | None:
        """The outcome that the trial was judged by, or the first while it is not judged."""
        checks = self.trial.task.checks
        return checks.outcome_named(self.trial.judgement.outcome) if checks else None

    def state(self, step: int | None = None) -> Json:
        """The state after a step. By default it is the last, with any later change that no call made."""
        history, index = self._place(step)
        return history.final if step is None else history.at(index)

    def against_previous(self, step: int | None = None) -> list[Change]:
        """What a step itself changed."""
        step = self.last_step if step is None else step
        if not self.stepwise or not step:
            return changes(self.state(max(step - 1, 0)), self.state(step), self.keys)
        history, index = self._place(step)
        version = history.version_at(index)
        own = (
            version and not history.writes[version - 1].outside and history.writes[version - 1].step == index
        )
        return self._changes_of(version) if own else []

    def outside(self, event: ChangedOutside) -> list[Change]:
        """What changed with no call to make it."""
        version = self._outside_versions.get(id(event.patch))
        return self._changes_of(version) if version else []

    def probable_call(self, event: ChangedOutside) -> Called | None:
        """The call that seems to have set off an outside change. Under `watch`, anyone may have made one."""
        version, checks = self._outside_versions.get(id(event.patch)), self.trial.task.checks
        return (
            self._late_changes.probable_call(version) if version and not (checks and checks.watched) else None
        )

    def outside_in_words(self, event: ChangedOutside) -> str:
        call = self.probable_call(event)
        return outside_in_words(call.step, call.tool) if call else outside_in_words(None, None)

    def ignores(self, pointer: str) -> bool:
        """Whether the checks treat a path as noise. `expect` and `forbid` come before `ignore`."""
        checks, path = self.trial.task.checks, parse_path(pointer)
        if checks is None or not Patterns(checks.ignore).covers(path):
            return False
        expected = (self.outcome and self.outcome.expect) or ()
        return not Patterns([*checks.forbid, *expected]).covers(path)

    def against_initial(self, step: int | None = None) -> list[Change]:
        return changes(self.state(0), self.state(step), self.keys)

    def against_expected(self, step: int | None = None) -> list[Discrepancy]:
        """At the last step, the trial's own discrepancies. Earlier, how the state differed just then."""
        if step is None or step == self.last_step:
            return self.trial.judgement.discrepancies
        return self.state_discrepancies(step)

    def state_discrepancies(self, step: int) -> list[Discrepancy]:
        """How a step's state differs from the trial's outcome. Steps that wrote nothing share one answer."""
        history, index = self._place(step)
        written = history.version_at(index)
        if written not in self._against_expected:
            judge, outcome = self.judge, self.outcome
            found = (
                judge.against(outcome.name, history, index, self.trial.events) if judge and outcome else []
            )
            self._against_expected[written] = [
                replace(each, tool=self.trial.steps[each.step - 1].called.tool) if each.step else each
                for each in found
            ]
        return self._against_expected[written]

    def standing(self, step: int) -> list[Discrepancy]:
        """Like `state_discrepancies`, at one cost however long the trial: it blames no earlier step."""
        if step == self.last_step and (not self.stepwise or step >= self._first_bulk_step):
            return [each for each in self.trial.judgement.discrepancies if each.path is not None]
        history, index = self._place(step)
        found = self._against_outcome(history.before(index), history.at(index))
        tool = self.trial.steps[step - 1].called.tool if step else None
        found = [
            replace(each, step=step, tool=tool)
            if each.step == 2 and self.stepwise
            else replace(each, step=None)
            for each in found
        ]
        known = {each.id for each in found}
        forbidden = (each for each in self.trial.judgement.discrepancies if each.kind == "forbidden")
        return [each for each in forbidden if each.id not in known and (each.step or 0) <= step] + found

    def direction(self, step: int) -> Direction | None:
        """Whether a step brought the state nearer to the expected one. None if it wrote nothing."""
        returned = self.trial.steps[step - 1].returned
        if not self.stepwise or not self.outcome or not returned or not returned.patch:
            return None
        if step >= self._first_bulk_step:  # judging it again would take seconds, so only the verdict speaks
            return "away" if step in self.blamed_steps else None
        if step not in self._directions:
            history = self._place(step)[0]
            try:
                self._directions[step] = self._direction(history.before(step), history.at(step))
            except NotKept:
                return None
        return self._directions[step]

    def history_of(self, pointer: str) -> list[tuple[int, Json]]:
        """Step 0 and each step that changed a path, with the value (or ABSENT) that it left."""
        return Timelines(self._place(None)[0], self.keys).of(parse_path(pointer))

    @cached_property
    def blamed_steps(self) -> set[int]:
        return {step for found in self.trial.judgement.discrepancies for step in found.steps}

    @cached_property
    def summarised_discrepancies(self) -> list[Discrepancy | Summary[Discrepancy]]:
        return summarised_discrepancies(self.trial.judgement.discrepancies)

    def last_claim(self) -> str | None:
        spoken = (event for event in reversed(self.trial.events) if isinstance(event, Said))
        return next((said.text for said in spoken if said.is_reply), None)

    def to_json(self) -> dict[str, Json]:
        trial = self.trial
        return {
            **summary_json(trial.summary),
            "system": trial.task.system,
            "outcome": trial.judgement.outcome or None,
            "messages": [
                {"role": event.role, "text": event.text, "reasoning": event.reasoning or None}
                | ({"relayed": True} if event.relayed else {})
                | ({"agent": event.agent} if event.agent else {})
                for event in trial.events
                if isinstance(event, Said) and (event.text or event.reasoning)
            ],
            "steps": [self._step_json(number) for number in range(1, self.last_step + 1)],
            "outside": [
                {
                    "after_step": event.after_step,
                    "changes": [change.to_json() for change in self.outside(event)],
                }
                | (
                    {"probable_step": call.step, "probable_tool": call.tool}
                    if (call := self.probable_call(event))
                    else {}
                )
                for event in trial.events
                if isinstance(event, ChangedOutside)
            ],
            "discrepancies": [found.to_json() for found in trial.judgement.discrepancies],
            "notes": [
                {"kind": event.kind, "text": event.text, "step": event.step}
                for event in trial.events
                if isinstance(event, Noted)
            ],
            "warnings": trial.judgement.remarks,
        }

    @cached_property
    def _late_changes(self) -> LateChanges:
        return LateChanges(self._place(None)[0], {step.called.step: step.called for step in self.trial.steps})

    @cached_property
    def _outside_versions(self) -> dict[int, int]:
        writes = self.trial.history.writes if self.trial.history else []
        return {id(write.patch): version for version, write in enumerate(writes, 1) if write.outside}

    @cached_property
    def _first_bulk_step(self) -> int:
        writes = self.trial.history.writes if self.trial.history else []
        return next((write.step for write in writes if len(write.patch) > _BULK), self.last_step + 1)

    def _changes_of(self, version: int) -> list[Change]:
        """The last answer is kept, since several panes ask for the same step."""
        if (last := self._last_changes)[0] != version:
            history = self._place(None)[0]
            states = history.version(version - 1), history.version(version)
            last = self._last_changes = (
                version,
                changes(*narrowed(*states, history.writes[version - 1].patch), self.keys),
            )
        return last[1]

    def _direction(self, previous: Json, state: Json) -> Direction:
        before, after = self._against_outcome(previous, previous), self._against_outcome(previous, state)
        spoiled = {found.path for found in after if found.step == 2}
        paths, still = {found.path or "" for found in after}, {found.id for found in after}
        mended = any(
            found.id not in still
            and found.path not in spoiled
            and not any(path.startswith(f"{found.path}/") for path in paths)
            for found in before
        )
        return "mixed" if mended and spoiled else "away" if spoiled else "toward" if mended else "neutral"

    def _against_outcome(self, previous: Json, state: Json) -> list[Discrepancy]:
        """Judges a trial of two steps, which leave these states."""
        if not self.judge or not self.outcome:
            return []
        return self.judge.against(
            self.outcome.name, _GivenStates(self._place(None)[0].initial, previous, state), 2
        )

    def _step_json(self, number: int) -> dict[str, Json]:
        called, returned = self.trial.steps[number - 1].called, self.trial.steps[number - 1].returned
        return {
            "step": number,
            "tool": called.tool,
            "args": called.args,
            "result": returned and returned.result,
            "error": returned and returned.error,
            "changes": [change.to_json() for change in self.against_previous(number)]
            if self.stepwise
            else [],
            "effect": called.effect,
            "agent": called.agent or None,
            "together": list(returned.together) if returned else [],
            "in_flight": returned is None,
            "seconds": returned and returned.seconds,
            "replayed": returned and returned.replayed,
        }

    def _place(self, step: int | None) -> tuple[History, int]:
        history, name = self.trial.history, f"trial {self.trial.summary.id}"
        if step is not None and not 0 <= step <= self.last_step:
            raise BadInput(f"{name} has no step {step}; it has {self.last_step} steps")
        if history is None:
            why = self.trial.summary.error or "its log kept none; `import --suite` can rebuild it"
            raise BadInput(f"{name} has no state: {why}")
        if step is None or (step and step == self.last_step):
            return history, history.steps
        if history.initial is None or (step and not history.stepwise):
            raise BadInput(f"{name} has no state for step {step}: its log kept only the last")
        return history, step


def summarised_discrepancies(found: Sequence[Discrepancy]) -> list[Discrepancy | Summary[Discrepancy]]:
    def as_change(each: Discrepancy) -> tuple[object, Change] | None:
        if each.path is None:
            return None
        after = each.expected if each.kind == "missing" else each.actual
        op: Literal["add", "remove", "replace"]
        op = "add" if each.was is ABSENT else "remove" if after is ABSENT else "replace"
        return (each.kind, each.step, each.rule), Change(each.path, op, each.was, after)

    return summarised_by(found, as_change)
