"""Answers about one stored trial: its states, its diffs, and what each step did for it."""

from functools import cached_property
from typing import Literal, TypeAlias

from recorder.errors import BadInput
from recorder.events import Noted, Said
from recorder.judging.discrepancy import Discrepancy
from recorder.judging.judge import Judge
from recorder.records import Trial, summary_json
from recorder.state.codec import Json
from recorder.state.diff import Change, changes
from recorder.state.history import History
from recorder.state.keys import Keys

Direction: TypeAlias = Literal["toward", "away", "mixed", "neutral"]


class TrialReader:
    """Methods that need a state raise `BadInput`, saying what the log lacks, where none was kept."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.keys = Keys(trial.task.checks.keys if trial.task.checks else None)
        self.last_step = len(trial.steps)
        self._against_expected: dict[int, list[Discrepancy]] = {}

    @property
    def stepwise(self) -> bool:
        return self.trial.history is not None and self.trial.history.stepwise

    @cached_property
    def judge(self) -> Judge | None:
        task = self.trial.task
        return Judge(task.checks, task.initial) if task.checks and self.trial.history else None

    def state(self, step: int | None = None) -> Json:
        """After a step, by default the last."""
        history, index = self._place(step)
        return history.at(index)

    def against_previous(self, step: int | None = None) -> list[Change]:
        step = self.last_step if step is None else step
        return changes(self.state(max(step - 1, 0)), self.state(step), self.keys)

    def against_initial(self, step: int | None = None) -> list[Change]:
        return changes(self.state(0), self.state(step), self.keys)

    def against_expected(self, step: int | None = None) -> list[Discrepancy]:
        """At the last step, the trial's own discrepancies. Earlier, how the state differed just then."""
        if step is None or step == self.last_step:
            return self.trial.judgement.discrepancies
        return self.state_discrepancies(step)

    def state_discrepancies(self, step: int) -> list[Discrepancy]:
        """Against the outcome that the trial was judged by. Steps that wrote nothing share one answer."""
        history, index = self._place(step)
        written = max(history.writing_steps(index), default=0)
        if written not in self._against_expected:
            judged = self.judge and self.judge.outcomes
            found = (
                self.judge.against(self.trial.judgement.outcome, history, written)
                if self.judge and judged
                else []
            )
            self._against_expected[written] = found
        return self._against_expected[written]

    def direction(self, step: int) -> Direction | None:
        """Whether a step brought the state nearer to the expected one. None if it wrote nothing."""
        returned = self.trial.steps[step - 1].returned
        if not self.stepwise or not self.judge or not returned or not returned.patch:
            return None
        before, after = self.state_discrepancies(step - 1), self.state_discrepancies(step)
        paths = {found.path or "" for found in after}
        still = {found.id for found in after}
        mended = any(
            found.id not in still
            and not any(f"{path}/".startswith(f"{found.path}/") for path in paths - {found.path})
            and not any(other.path == found.path and other.step == step for other in after)
            for found in before
        )
        spoiled = any(found.step == step for found in after)
        return "mixed" if mended and spoiled else "away" if spoiled else "toward" if mended else "neutral"

    def last_claim(self) -> str | None:
        spoken = (event for event in reversed(self.trial.events) if isinstance(event, Said))
        return next((said.text for said in spoken if said.role == "assistant" and said.text), None)

    def to_json(self) -> dict[str, Json]:
        trial = self.trial
        return {
            **summary_json(trial.summary),
            "system": trial.task.system,
            "outcome": trial.judgement.outcome or None,
            "messages": [
                {"role": event.role, "text": event.text, "reasoning": event.reasoning or None}
                for event in trial.events
                if isinstance(event, Said) and (event.text or event.reasoning)
            ],
            "steps": [self._step_json(number) for number in range(1, self.last_step + 1)],
            "discrepancies": [found.to_json() for found in trial.judgement.discrepancies],
            "notes": [
                {"kind": event.kind, "text": event.text, "step": event.step}
                for event in trial.events
                if isinstance(event, Noted)
            ],
            "warnings": trial.judgement.warnings,
        }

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
