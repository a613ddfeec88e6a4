"""Plays one task: its references twice, their mutants, and doing nothing."""

from collections.abc import Iterator, Sequence

from recorder.judging.judge import Judge
from recorder.records.checks import Checks
from recorder.records.events import Noted
from recorder.records.runs import TrialRecord
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json, to_text
from recorder.state.diff import changes
from recorder.state.history import History
from recorder.state.keys import Keys
from recorder.state.patches import apply_patch
from recorder.state.paths import overlap, parse_path
from recorder.state.values import ABSENT
from recorder.suite.errors import no_such_tool
from recorder.suite.expectations import Place
from recorder.suite.model import Move, Task
from recorder.trial.runner import TrialRunner, dry_run
from recorder.trial.state_tracker import changed_paths
from recorder.validation.findings import Level, ProblemKind, SuiteProblems, TaskResult
from recorder.validation.mutants import has_effect, mutants_of

_SHOWN_CHARACTERS = 120
_SHOWN_DISCREPANCIES = 5


class _CannotContinue(Exception):
    """The environment or a check failed, so nothing more can be learnt about this task."""


class TaskCheck:
    def __init__(self, runner: TrialRunner, task: Task, findings: SuiteProblems, *, mutate: bool) -> None:
        self._runner, self._task, self._findings, self._mutate = runner, task, findings, mutate
        self.result = TaskResult(task.id)
        self.keys = Keys(runner.suite.keys | task.keys)
        self.states: list[Json] = []
        """Every state seen, in which to look for what the patterns name."""
        self.tools: set[str] = set()

    async def run(self) -> None:
        references = list(_references(self._task))
        try:
            for at, outcome, moves in references:
                await self._prove(at, outcome, moves)
            idle, _ = await self._play([])
            if not references:
                await self._play([])  # a reset shows only between two sessions
        except _CannotContinue as broken:
            self._add("dirty_reset" if "reset was not clean" in str(broken) else "fault", (), str(broken))
            return
        if idle.summary.verdict == "pass":
            self._report_noop_pass(idle)
        elif not references:
            self._add("unproven", (), "it has no reference, so nothing shows that it can pass", "warning")
        if self._task.rubric:
            self._add("unproven", ("rubric",), "the rubric needs a model, and was not judged", "warning")

    async def _play(self, moves: Sequence[Move], context: str = "") -> tuple[TrialRecord, History]:
        trial = await dry_run(self._runner, self._task, moves)
        self.tools.update(tool.name for tool in trial.task.tools)
        if (history := trial.history) is None or trial.summary.end != "done":
            raise _CannotContinue(
                context + (trial.summary.error or f"the trial ended in {trial.summary.end}")
            )
        self.states += [history.at(step) for step in (0, *history.writing_steps())]
        return trial, history

    async def _prove(self, at: Place, outcome: str | None, moves: list[Move]) -> None:
        trial, history = await self._play(moves)
        sound = self._check_calls(at, moves, trial)
        again, second = await self._play(moves)
        varies = [change.path for change in changes(history.final, second.final, self.keys)]
        self.result.varies = list(dict.fromkeys([*self.result.varies, *varies]))
        failures = trial.judgement.discrepancies or again.judgement.discrepancies
        if not failures and outcome not in (None, trial.judgement.outcome):
            judge = Judge(trial.task.checks or Checks(), trial.task.initial)
            failures = judge.against(str(outcome), history, history.steps)
        self._report_failures(at, failures, varies)
        if self._mutate and sound and not failures and history.stepwise:
            await self._find_holes(at, moves, trial, history)

    def _check_calls(self, at: Place, moves: list[Move], trial: TrialRecord) -> bool:
        places = [(*at, index) for index, move in enumerate(moves) if move.tool is not None]
        for place, step in zip(places, trial.steps, strict=False):
            tool = step.called.tool
            if tool not in self.tools:
                self._add("unknown_tool", place, no_such_tool(tool, self.tools))
            elif step.returned and step.returned.error is not None:
                text = f"call {step.called.step} ({tool}) of the reference gives an error: "
                self._add("reference_error", place, text + _cut(step.returned.error))
        for event in trial.events:
            if isinstance(event, Noted) and event.kind == "read_wrote" and event.step:
                self._add("read_writes", places[event.step - 1], event.text)
        return all(step.returned and step.returned.error is None for step in trial.steps)

    def _report_failures(self, at: Place, failures: list[Discrepancy], varies: list[str]) -> None:
        unstable: list[str] = []
        stable = []
        for failure in failures:
            # A record with a random key is missing under a key that neither run made, so look beside it too.
            path = None if failure.path is None else parse_path(failure.path)
            if path is not None and ABSENT in (failure.expected, failure.actual) and failure.was is ABSENT:
                path = path[:-1] if failure.kind in ("missing", "unexpected", "duplicate") else path
            causes = [each for each in varies if path is not None and overlap(path, parse_path(each))]
            unstable += causes
            if not causes:
                stable.append(failure)
        if unstable:
            paths = _listed(list(dict.fromkeys(unstable)))
            advice = "put a time under ignore, and a collection with new keys under generated"
            self._add("varies", at, f"two runs of the reference differ at {paths}; {advice}")
        if stable:
            self._add(
                "reference_fails", at, f"the reference fails: {_listed([*map(_in_words, stable)], '; ')}"
            )

    async def _find_holes(
        self, at: Place, moves: list[Move], reference: TrialRecord, history: History
    ) -> None:
        checks = reference.task.checks or Checks()
        for mutant in mutants_of(moves, history, self.keys):
            trial, mutated = await self._play(mutant.moves, f"after {mutant.text}: ")
            passed = trial.summary.verdict == "pass"
            if passed and trial.judgement.outcome != reference.judgement.outcome:
                continue  # it is another of the acceptable outcomes
            if not passed or has_effect(mutant, history, mutated, checks, self.result.varies):
                self.result.mutants += 1
                self.result.caught += not passed
                if passed:
                    self._add("hole", (*at, mutant.index), f"{mutant.text} still passes", "warning")

    def _report_noop_pass(self, idle: TrialRecord) -> None:
        """Doing nothing passed, which is right only if the outcome that it met asks for no change."""
        checks, initial = idle.task.checks or Checks(), idle.task.initial
        outcome = next(each for each in checks.outcomes if each.name == idle.judgement.outcome)
        if outcome.expect == {}:
            return
        tools = [move["tool"] for move in outcome.reference or () if "tool" in move]
        acts = any(self._runner.suite.policy(tool).effect != "read" for tool in tools)
        patch = outcome.reference_patch
        matters = bool(patch and changed_paths(initial, apply_patch(initial, patch), checks))
        advice = "if nothing should change, write `expect: {}`"
        if outcome.expect:
            level: Level = "error" if acts or matters or patch is None else "warning"
            text = f"doing nothing passes, since all of expect holds from the start; {advice}"
            self._add("noop_passes", ("expect",), text, level)
        elif matters or (patch and acts):
            text = "doing nothing passes, since forbid, ignore or allow covers all that the reference changes"
            self._add("noop_passes", (), text)
        elif patch is None and self._task.checks:
            self._add("noop_passes", ("checks",), f"doing nothing passes every check; {advice}")

    def _add(self, kind: ProblemKind, at: Place, text: str, level: Level = "error") -> None:
        self._findings.add(kind, self._task.id, at, text, level)


def _references(task: Task) -> Iterator[tuple[Place, str | None, list[Move]]]:
    """Each with the outcome that it must meet; the task's own may meet any."""
    if task.reference is not None:
        yield ("reference",), None, task.reference
    for index, outcome in enumerate(task.any_of):
        if outcome.reference is not None:
            yield ("any_of", index, "reference"), outcome.name, outcome.reference


def _in_words(found: Discrepancy) -> str:
    expected, actual = ("absent" if v is ABSENT else _cut(to_text(v)) for v in (found.expected, found.actual))
    if found.kind == "unsaid":
        return f"it never says {expected}"
    if found.path is None:
        return f"{found.kind} {expected}: {actual}"
    return f"{found.path} is {actual}, not {expected} ({found.kind})"


def _listed(texts: list[str], separator: str = ", ") -> str:
    rest = len(texts) - _SHOWN_DISCREPANCIES
    return separator.join(texts[:_SHOWN_DISCREPANCIES]) + (f" and {rest} more" if rest > 0 else "")


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
