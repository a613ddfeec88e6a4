"""Forks a trial from one step, or from several to find where it was lost."""

from collections.abc import Iterator
from functools import partial

from inspector.drawing.lines import Line, clip, prose
from inspector.drawing.marks import VERDICTS, trial_name
from inspector.messages import Alert, OpenRun
from inspector.models.forks import BisectionProgress, Forker
from inspector.screens.actions.fixing import FixActions
from inspector.screens.base import RunScreenBase, SharedActions
from inspector.screens.dialogs import Answers, Field, Form, Sheet, Then
from inspector.widgets.trial_panes import TrialPanes
from recorder.errors import BadInput, TrialscopeError
from recorder.records.runs import TrialSummary

_OPTIONS = {
    "keep": "--step",
    "model": "--model",
    "repeats": "--repeats",
    "say": "--say",
    "prompt": "--prompt",
}
_MOST_MARKS = 20
_SEARCHING = (
    "Searching. It goes on if you close this or quit, and a notice gives its result. "
    "To stop it, open its newest fork from the list of runs and cancel that."
)


class ForkActions(SharedActions):
    NAME = "fork"

    def __init__(self, screen: RunScreenBase, panes: TrialPanes, fix: FixActions) -> None:
        super().__init__(screen)
        self._panes, self._fix = panes, fix

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "bisect" or self.screen.chosen_trial().verdict == "fail"

    def action_fork(self) -> None:
        trial, run, cursor = self._restorable(), self.live_run.run, self._panes.cursor
        on_a_bad_call = cursor.entry.call is not None and cursor.step in self._panes.reviewed.blamed
        fields = [
            Field("keep", str(cursor.step - on_a_bad_call), hint="the last step to keep"),
            self._model_field(),
            Field("repeats", str(run.repeats)),
            Field("say", hint="a message from the user to add, if any"),
            Field("prompt", hint="another first message, if any"),
            self._fix.suite_field(),
        ]

        async def submit(given: Answers) -> Then:
            fork = await Forker(self.review.store, trial.id).start("fork", self._options(given))
            return partial(self.app.post_message, OpenRun(fork))

        about = "A new run keeps the first steps, and the agent goes on. A paid model is billed."
        self.app.push_screen(Form(f"Fork {trial_name(trial)}", fields, submit, about, "fork"))

    def action_bisect(self) -> None:
        trial = self._restorable()
        fields = [
            self._model_field(),
            Field("repeats", hint="forks from each step: 5"),
            self._fix.suite_field(),
        ]

        async def submit(given: Answers) -> Then:
            forker = Forker(self.review.store, trial.id)
            await forker.start("bisect", [*self._options(given), "--json"])
            return partial(self._watch, trial, BisectionProgress(self.review.store, forker))

        about = (
            "Forks the trial from several steps, halving the range each time, to find the step after which "
            "no fork passes. Each step tried is a new run. A paid model is billed."
        )
        self.app.push_screen(Form(f"Bisect {trial_name(trial)}", fields, submit, about, "bisect"))

    async def _watch(self, trial: TrialSummary, search: BisectionProgress) -> None:
        app, title = self.app, f"Bisect {trial_name(trial)}"
        sheet = Sheet(title, partial(bisection_lines, search))

        def closed(chosen: object) -> None:
            if chosen and search.culprit is not None:
                self._panes.go_to_step(search.culprit)

        def changed() -> None:
            if sheet in app.screen_stack:
                sheet.renew("" if search.culprit is None else f"go to step {search.culprit}")
            elif search.finding:
                app.post_message(Alert(search.finding, "information", title))

        async def follow() -> None:
            try:
                await search.follow(changed)
            except TrialscopeError as error:
                app.post_message(Alert(str(error)))

        app.push_screen(sheet, closed)
        app.run_worker(follow())  # the app's, since the reviewer may leave this screen

    def _restorable(self) -> TrialSummary:
        if not self._panes.reviewed.reader.stepwise:
            raise BadInput("This trial has no state to go on from. `import --suite` can rebuild a log's.")
        return self._panes.reviewed.trial.summary

    def _model_field(self) -> Field:
        run = self.live_run.run
        return Field("model", hint="such as openai/NAME" if run.source else f"the same: {run.model}")

    def _options(self, given: Answers) -> list[str]:
        options = [f"{option}={given[name]}" for name, option in _OPTIONS.items() if given.get(name)]
        return [*options, f"--suite={self._fix.named_suite(given)}"]


def bisection_lines(search: BisectionProgress, width: int) -> Iterator[Line]:
    yield from prose(search.finding or _SEARCHING, width, "bold" if search.finding else "muted")
    yield []
    for step, verdicts, run in search.probes:
        passed, failed = verdicts.count("pass"), verdicts.count("fail")
        score = f"from step {step:<3} {passed} of {passed + failed} passed  "
        marks = [VERDICTS[verdict] for verdict in verdicts[:_MOST_MARKS]]
        line = [(score, "bad bold" if step == search.culprit else ""), *marks, (f"  {run}", "muted")]
        yield clip(line, width)
