"""What a run tells the person who started it."""

from recorder.records.runs import RunRecord, TrialSummary


class Progress:
    def started(self, run: RunRecord, trials: int) -> None:
        pass

    def finished(self, trial: TrialSummary) -> None:
        """The trial is in the store."""

    def alert(self, task: str, repeat: int, text: str) -> None:
        """A running trial has made a forbidden change, or broken a rule."""
