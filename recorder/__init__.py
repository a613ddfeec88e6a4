"""The Python API (docs/python-api.md). Only these names are public, and they load on first use."""

TYPE_CHECKING = False  # importing `typing` would cost more than all the rest
if TYPE_CHECKING:
    from recorder.agents.function import Turn
    from recorder.api import read_run, record, record_async
    from recorder.errors import TrialFault, TrialscopeError
    from recorder.results import Run, Trial

__all__ = ["Run", "Trial", "TrialFault", "TrialscopeError", "Turn", "read_run", "record", "record_async"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
