"""The limits on what a trial records, whatever its environment. All that is within them can be imported."""

from recorder.errors import TrialFault
from recorder.limits import MIB, NESTING, TEXT_CHARACTERS, TOOL_RESULT_BYTES, TRIAL_BYTES
from recorder.state.codec import Json, NotJson, dumps
from recorder.state.patches import Patch
from recorder.state.paths import format_path

_SHOWN_LEVELS = 4


def excess_in(value: Json, route: tuple[str | int, ...] = ()) -> str | None:
    """Which limit a value at this place breaks, if any. It serialises nothing, so any size is safe."""
    if isinstance(value, str) and len(value) > TEXT_CHARACTERS:
        return f"the text at {_named(route)} is over the limit of {TEXT_CHARACTERS // MIB} MiB"
    if not isinstance(value, dict | list | tuple):
        return None
    if len(route) >= NESTING:
        return f"{_named(route)} is nested deeper than the limit of {NESTING} levels"
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return next(filter(None, (excess_in(member, (*route, name)) for name, member in members)), None)


class TrialBounds:
    """Counts what a trial records, and raises `TrialFault` for what would pass a limit."""

    def __init__(self) -> None:
        self._bytes = 0

    def result(self, tool: str, value: Json, error: str | None) -> None:
        data = value if isinstance(value, str) else _serialised(value, f"the result of {tool}")
        size = len(data) + len(error or "")
        if size > TOOL_RESULT_BYTES:
            raise TrialFault(f"the result of {tool} is over the limit of {TOOL_RESULT_BYTES // MIB} MiB")
        if isinstance(data, bytes) and _containers(data) > NESTING and (excess := excess_in(value)):
            raise TrialFault(f"in the result of {tool}, {excess}")
        self.count(size)

    def patch(self, patch: Patch) -> None:
        data = _serialised(patch, "the state")
        for kind, route, *rest in patch if len(data) > 2 * NESTING else ():  # each level takes two bytes
            if kind in ("set", "splice") and (excess := excess_in(rest[-1], tuple(route))):
                raise TrialFault(f"in the state, {excess}")
        self.count(len(data))

    def count(self, size: int) -> None:
        if self._bytes + size > TRIAL_BYTES:
            raise TrialFault(f"what the trial recorded is over the limit of {TRIAL_BYTES // MIB} MiB")
        self._bytes += size


def _serialised(value: Json, what: str) -> bytes:
    try:
        return dumps(value)
    except NotJson as error:
        raise TrialFault(f"{what} cannot be recorded: {error.cause}") from None


def _containers(data: bytes) -> int:
    """An upper bound on how many levels a JSON text is nested to."""
    return data.count(b"{") + data.count(b"[")


def _named(route: tuple[str | int, ...]) -> str:
    return format_path(tuple(str(part)[:40] for part in route[:_SHOWN_LEVELS])) or "the top level"
