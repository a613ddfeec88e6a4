"""The ways in which a trial stops before its conversation is over."""

from recorder.judging.verdicts import End


class TrialEnded(Exception):
    """The trial is over, and is judged as it stands."""

    def __init__(self, end: End, cause: str | None = None) -> None:
        super().__init__(cause or end)
        self.end, self.cause = end, cause


class RunStopped(Exception):
    """The run may not go on, so the trial is left `interrupted`."""
