"""What a run tells the person who started it."""

from recorder.records.runs import RunRecord, TrialSummary


class Progress:
    def started(self, run: RunRecord, trials: int) -> None:
        pass

    def finished(self, trial: TrialSummary) -> None:
        """The trial is in the store."""

    def alert(self, task: str, repeat: int, text: str) -> None:
        """A running trial has made a forbidden change, or broken a rule."""

    def listening(self, variables: dict[str, str]) -> None:
        """Under `watch`: what the user must set for an agent that we do not start."""

    def warn(self, text: str) -> None:
        """Under `watch`: a fault of ours, after which the recording goes on."""
