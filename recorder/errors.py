"""The errors that a person reads. The command line and the inspector print them without a traceback."""

from pathlib import Path


class TrialscopeError(Exception):
    """The base of every error whose text is meant for a person."""


class BadInput(TrialscopeError):
    """Something that the user gave us cannot be used. Names the file, the place and the cause."""

    def __init__(self, cause: str, file: Path | str | None = None, place: int | str | None = None) -> None:
        self.cause, self.file, self.place = cause, file, place
        where = f"line {place}" if isinstance(place, int) else place
        super().__init__(": ".join(str(part) for part in (file, where, cause) if part))


class StoreError(TrialscopeError):
    """The store cannot be used."""


class NoStore(StoreError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name}: there is no store here yet; `trialscope demo`, `run` or `import` makes one"
        )


class StoreFailure(StoreError):
    """A read or write failed after the store was opened: the disk is full, say, or a lock is held."""


class LeaseLost(StoreFailure):
    """This process was thought to have died, so it may record no more of its run."""

    def __init__(self, text: str = "another process has taken over this run's trials") -> None:
        super().__init__(text)


class TrialFault(TrialscopeError):
    """Something other than the agent failed, so the trial is an `error` and is not scored."""


class OutcomeUnknown(Exception):
    """The call timed out or lost its connection, so its effect may or may not have happened."""

    def __init__(self, cause: str, *, still_running: bool = False) -> None:
        """`still_running`: we know that the call goes on and cannot stop it, so the trial hands off."""
        super().__init__(cause)
        self.still_running = still_running


def as_raised(error: BaseException) -> BaseException:
    """Without the group that a task group wraps around it, or a coroutine's stand-in for StopIteration."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error.__cause__, StopIteration) and str(error) == "coroutine raised StopIteration":
        return error.__cause__
    return error


def describe(error: BaseException) -> str:
    """One line about any exception."""
    error = as_raised(error)
    if isinstance(error, TrialscopeError):
        return str(error)
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
