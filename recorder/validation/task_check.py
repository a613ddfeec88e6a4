"""Plays one task: its references twice, their mutants, and doing nothing."""

from collections.abc import Iterator, Sequence

from providers.protocol import ToolSpec
from recorder.judging.judge import Judge
from recorder.records.checks import Checks
from recorder.records.events import Noted
from recorder.records.runs import TrialRecord
from recorder.records.verdicts import Discrepancy, in_words
from recorder.state.codec import Json
from recorder.state.diff import changes
from recorder.state.history import History
from recorder.state.keys import Keys
from recorder.state.patches import apply_patch
from recorder.state.paths import overlap, parse_path
from recorder.state.values import ABSENT, brief
from recorder.suite.errors import no_such_tool
from recorder.suite.expectations import Place
from recorder.suite.model import Move, Task
from recorder.text import shortened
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
        self.tools: dict[str, ToolSpec] = {}
        is_simulated = task.user is not None and task.user.instructions is not None
        rules = (*runner.suite.rules, *task.rules) if is_simulated else ()
        self._unprovable = [rule.id for rule in rules if rule.after and rule.after.user is not None]
        """Rules about what a simulated user says, which takes a model."""

    async def run(self) -> None:
        has_tools = self._runner.can_make_calls
        references = list(_references(self._task)) if has_tools else []
        try:
            for at, outcome, moves in references:
                await self._prove(at, outcome, moves)
            idle, _ = await self._play([])
            if not references:
                await self._play([])  # a reset shows only between two sessions
        except _CannotContinue as broken:
            self._add("dirty_reset" if "reset was not clean" in str(broken) else "fault", (), str(broken))
            return
        if self._task.draft:
            text = "it is a draft, so its trials are ungraded; `trialscope accept TRIAL` writes its checks"
            self._add("unproven", ("draft",), text, "warning")
        elif idle.summary.verdict == "pass":
            self._report_noop_pass(idle)
        elif has_tools and not references:
            self._add("unproven", (), "it has no reference, so nothing shows that it can pass", "warning")
        if self._task.rubric:
            self._add("unproven", ("rubric",), "the rubric needs a model, and was not judged", "warning")

    async def _play(self, moves: Sequence[Move], context: str = "") -> tuple[TrialRecord, History]:
        """`context` names a mutant. Its wrong call may crash an agent that runs its own tools."""
        trial = await dry_run(self._runner, self._task, moves)
        self.tools.update((tool.name, tool) for tool in (*_offered_to_its_model(trial), *trial.task.tools))
        endings = ("done", "crashed") if context else ("done",)
        if (history := trial.history) is None or trial.summary.end not in endings:
            raise _CannotContinue(
                context + (trial.summary.error or f"the trial ended in {trial.summary.end}")
            )
        self.states += [history.version(number) for number in range(len(history.writes) + 1)]
        return trial, history

    async def _prove(self, at: Place, outcome: str | None, moves: list[Move]) -> None:
        trial, history = await self._play(moves)
        sound = self._check_calls(at, moves, trial)
        if trial.summary.verdict == "error":
            raise _CannotContinue(f"the reference cannot be judged: {trial.summary.error}")
        again, second = await self._play(moves)
        varies = [change.path for change in changes(history.final, second.final, self.keys)]
        self.result.varies = list(dict.fromkeys([*self.result.varies, *varies]))
        failures = self._failures(trial) or self._failures(again)
        for rule in dict.fromkeys(found.rule for found in trial.judgement.discrepancies):
            if rule in self._unprovable:
                text = f"the rule {rule} is about what a simulated user says, which takes a model to show"
                self._add("unproven", at, text, "warning")
        if not failures and outcome not in (None, trial.judgement.outcome):
            judge = Judge(trial.task.checks or Checks(), trial.task.initial)
            failures = judge.against(str(outcome), history, history.steps)
        self._report_failures(at, failures, varies)
        if self._mutate and sound and not failures and history.stepwise:
            await self._find_holes(at, moves, trial, history)

    def _failures(self, trial: TrialRecord) -> list[Discrepancy]:
        return [found for found in trial.judgement.discrepancies if found.rule not in self._unprovable]

    def _check_calls(self, at: Place, moves: list[Move], trial: TrialRecord) -> bool:
        places = [(*at, index) for index, move in enumerate(moves) if move.tool is not None]
        for place, step in zip(places, trial.steps, strict=False):
            tool = step.called.tool
            if tool not in self.tools and (self.tools or not self._runner.tasks.player.uses_agent):
                self._add("unknown_tool", place, no_such_tool(tool, self.tools))
            elif step.returned and step.returned.error is not None:
                text = f"call {step.called.step} ({tool}) of the reference gives an error: "
                self._add("reference_error", place, text + shortened(step.returned.error, _SHOWN_CHARACTERS))
        for event in trial.events:
            if isinstance(event, Noted) and event.kind == "read_wrote" and event.step:
                self._add("read_writes", places[event.step - 1], event.text)
        made = [step for step in trial.steps if step.returned and step.returned.error is None]
        return len(made) == len(trial.steps) == len(places)

    def _report_failures(self, at: Place, failures: list[Discrepancy], varies: list[str]) -> None:
        unstable: list[str] = []
        stable = []
        for failure in failures:
            # A record with a random key is missing under a key that neither run made, so look beside it too.
            path = parse_path(failure.path or "") if failure.is_difference else None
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
            passed = not self._failures(trial)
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


def _offered_to_its_model(trial: TrialRecord) -> Iterator[ToolSpec]:
    """An agent's own tools, of which the relay keeps the names and the arguments."""
    for name, arguments in trial.judgement.model_use.tools.items() if trial.judgement.model_use else ():
        yield ToolSpec(name, "", {"properties": {each: {} for each in arguments}})


def _references(task: Task) -> Iterator[tuple[Place, str | None, list[Move]]]:
    """Each with the outcome that it must meet; the task's own may meet any."""
    if task.reference is not None:
        yield ("reference",), None, task.reference
    for index, outcome in enumerate(task.any_of):
        if outcome.reference is not None:
            yield ("any_of", index, "reference"), outcome.name, outcome.reference


def _in_words(found: Discrepancy) -> str:
    if found.kind == "rule":
        return in_words(found)
    expected, actual = (brief(v, _SHOWN_CHARACTERS, "absent") for v in (found.expected, found.actual))
    if found.kind == "unsaid":
        return f"it never says {expected}"
    if not found.is_difference:
        return f"{found.kind} {expected}: {actual}"
    return f"{found.path} is {actual}, not {expected} ({found.kind})"


def _listed(texts: list[str], separator: str = ", ") -> str:
    rest = len(texts) - _SHOWN_DISCREPANCIES
    return separator.join(texts[:_SHOWN_DISCREPANCIES]) + (f" and {rest} more" if rest > 0 else "")
