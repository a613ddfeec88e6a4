"""A trial's verdict, read in the background as a cursor passes over it."""

from inspector.drawing.lines import Lines, clip, prose
from inspector.drawing.marks import standing, trial_name
from inspector.drawing.verdict import cause_lines, verdict_lines
from inspector.models.live_run import RunFeed
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.widgets.page import Page
from recorder.errors import TrialscopeError
from recorder.judging.causes import Cause
from recorder.records.runs import TrialSummary


class Preview(Page):
    def __init__(self, feed: RunFeed) -> None:
        super().__init__("Trial", "preview", selectable=False)
        self._feed = feed
        self._aim: TrialSummary | None = None
        self._reviewed: ReviewedTrial | None = None
        self._cause: Cause | None = None
        self._stale = self._reading = False

    def on_mount(self) -> None:
        self.app.screen_change_signal.subscribe(self, self._read_if_seen)

    def aim_at(
        self, trial: TrialSummary | None, *, changed: bool = False, cause: Cause | None = None
    ) -> None:
        """Discrepancies with the given cause come first."""
        changed, self._cause = changed or cause != self._cause, cause
        if trial is None:
            self._aim = None
            self.entitle("Trial")
            self.show(lambda width: prose("No trial here.", width))
        elif trial != self._aim or changed:
            self._aim, self._stale = trial, True
            self.call_after_refresh(self._read_if_seen)

    def _read_if_seen(self, _: object = None) -> None:
        """A trial that opens over this screen is not read twice, nor each one that a held key passes."""
        if self._stale and not self._reading and self.is_attached and self.screen.is_current:
            self._reading = True
            self.run_worker(self._read())

    async def _read(self) -> None:
        try:
            while self._stale and (trial := self._aim):
                self._stale = False
                reviewed = await self._feed.reviewed(trial.id)
                if self._aim:
                    same, self._reviewed = bool(self._reviewed and self._reviewed.id == reviewed.id), reviewed
                    self.entitle(trial_name(trial), "enter steps through it")
                    self.show(self._trial_lines, keep_place=same)
        except TrialscopeError as error:
            problem = str(error)
            self.show(lambda width: prose(problem, width, "warn"))
        finally:
            self._reading = False

    def _trial_lines(self, width: int) -> Lines:
        if self._reviewed:
            yield clip(standing(self._reviewed.trial.summary), width)
            if self.size.height > 12:
                yield []
            yield from cause_lines(self._reviewed, width)
            yield from verdict_lines(self._reviewed, width, self._cause)
