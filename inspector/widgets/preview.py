"""A trial's verdict, read in the background as a cursor passes over it."""

from inspector.drawing.lines import Lines, plain, prose
from inspector.drawing.marks import standing, trial_name
from inspector.drawing.verdict import verdict_lines
from inspector.models.live_run import RunFeed
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.models.timeline import calls_in_view
from inspector.widgets.page import Page
from recorder.errors import TrialscopeError
from recorder.judging.symptoms import Signature
from recorder.records.runs import TrialSummary


class Preview(Page):
    def __init__(self, feed: RunFeed) -> None:
        super().__init__("Trial", "preview", selectable=False)
        self._feed = feed
        self._aim: TrialSummary | None = None
        self._reviewed: ReviewedTrial | None = None
        self._symptom: Signature | None = None
        self._stale = self._reading = False
        self.note = ""
        """A few words for the foot of the frame."""

    def on_mount(self) -> None:
        self.app.screen_change_signal.subscribe(self, self._read_if_seen)

    def aim_at(
        self, trial: TrialSummary | None, *, changed: bool = False, symptom: Signature | None = None
    ) -> None:
        """Shows this trial once it has been read. Discrepancies with the given symptom come first."""
        changed, self._symptom = changed or symptom != self._symptom, symptom
        if trial is None:
            self._aim = None
            self.entitle("Trial")
            self.show(lambda width: prose("No trial here.", width))
        elif trial != self._aim or changed:
            self._aim, self._stale = trial, True
            self.call_after_refresh(self._read_if_seen)
        else:
            self._entitle()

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
                    self._entitle()
                    self.show(self._trial_lines, keep_place=same)
        except TrialscopeError as error:
            problem = str(error)
            self.show(lambda width: prose(problem, width, "warn"))
        finally:
            self._reading = False

    def _entitle(self) -> None:
        if self._reviewed:
            summary = self._reviewed.trial.summary
            self.entitle(f"{trial_name(summary)} {plain(standing(summary))}", self.note)

    def _trial_lines(self, width: int) -> Lines:
        if self._reviewed:
            calls = calls_in_view(self._reviewed, self._symptom)
            yield from verdict_lines(self._reviewed, calls, width, compact=True)
