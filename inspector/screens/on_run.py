"""The base of the screens that show one run. They hear of every change to it."""

from textual import on
from textual.events import Mount, ScreenResume

from inspector.drawing.figures import progress
from inspector.drawing.lines import Line
from inspector.drawing.marks import trial_name
from inspector.models.board import News
from inspector.models.feed import Feed
from inspector.screens.view import View
from recorder.errors import BadInput
from recorder.records import TrialSummary


class OnRun(View):
    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self.feed, self.board, self.desk = feed, feed.board, feed.desk
        self._run_at_first = feed.board.run

    def current(self) -> TrialSummary | None:
        """The trial that actions apply to."""
        raise NotImplementedError

    async def hear(self, news: News) -> None:
        """Bring the screen up to date."""

    def chosen_trial(self) -> TrialSummary:
        if trial := self.current():
            return trial
        raise BadInput("No trial is selected.")

    def whereabouts(self) -> Line:
        return [(self.board.run.name, "bold")]

    def below(self, *names: str) -> Line:
        """The whereabouts of a screen that was opened from the run's."""
        inner = (span for name in names for span in ((" › ", "muted"), (name, "bold")))
        return [(self.board.run.name, ""), *inner, ("  " + self.board.run.model, "muted")]

    def status(self) -> Line:
        return progress(self.board) if self.board.run.status != "finished" else []

    @on(Mount)
    async def _listen(self) -> None:
        self.feed.listeners.append(self._heard)
        board, trial = self.board, self.current()
        outdated = trial is not None and trial != board.trials.get(trial.id)
        if outdated or board.run.live or board.run is not self._run_at_first:  # news came while it was built
            await self.attempt(self._heard(News(set(board.trials), [], [])))

    @on(ScreenResume)
    def _uncover(self) -> None:
        self.redraw()

    def on_unmount(self) -> None:
        self.feed.listeners.remove(self._heard)

    def action_copy_id(self) -> None:
        trial = self.chosen_trial()
        self.app.copy_to_clipboard(trial.id)
        self.inspector.tell(f"Copied {trial.id}, the id of {trial_name(trial)}")

    async def _heard(self, news: News) -> None:
        await self.hear(news)
        if self.is_current:
            self.redraw()
