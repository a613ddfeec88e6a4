"""`traced`, for an agent's own tools, and the Python API (docs/python-api.md), which loads on first use."""

from trialscope.tracing import traced

TYPE_CHECKING = False
if TYPE_CHECKING:
    from recorder import Run, Trial, TrialFault, TrialscopeError, Turn, read_run, record, record_async

__all__ = [
    "Run",
    "Trial",
    "TrialFault",
    "TrialscopeError",
    "Turn",
    "read_run",
    "record",
    "record_async",
    "traced",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    try:
        return getattr(import_module("recorder.api"), name)
    except ImportError as error:
        raise ImportError(
            f"trialscope.{name} needs trialscope to be installed in this Python, and no module of your own "
            f"called `recorder` or `providers` before it on the path ({error})"
        ) from error


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
