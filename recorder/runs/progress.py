"""What a run tells the person who started it."""

from recorder.records.runs import RunRecord, TrialSummary


class Progress:
    def started(self, run: RunRecord, trials: int) -> None:
        pass

    def finished(self, trial: TrialSummary) -> None:
        """Report a trial that has reached the store."""

    def alert(self, task: str, repeat: int, text: str) -> None:
        """Report that a running trial has made a forbidden change, or broken a rule."""

    def listening(self, variables: dict[str, str]) -> None:
        """Show the variables that the user must set for a watched agent that we do not start."""

    def warn(self, text: str) -> None:
        """Report a fault of ours under `watch`, after which the recording goes on."""
