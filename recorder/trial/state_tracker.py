"""Reads the state of one trial, and finds what has changed since the last step."""

import asyncio
import time
from collections.abc import Callable

from recorder.environments.protocol import Session
from recorder.judging.compare_states import StateComparer
from recorder.records.checks import Checks
from recorder.records.events import NoteKind
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.patches import Patch, make_patch
from recorder.state.paths import Patterns, format_path
from recorder.suite.model import Settle

_LOOKS_IN_QUIET = 4
_NAMED_PATHS = 3


async def observe(session: Session, settle: Settle | None, checks: Checks) -> tuple[Json, bool]:
    """The state, and whether it stopped changing before the timeout. Ignored paths may go on changing."""
    state = await session.observe()
    if settle is None:
        return state, True
    still_since = started = time.monotonic()
    while time.monotonic() - still_since < settle.quiet:
        if time.monotonic() - started >= max(settle.timeout, settle.quiet):
            return state, False
        await asyncio.sleep(settle.quiet / _LOOKS_IN_QUIET)
        before, state = state, await session.observe()
        if changed_paths(before, state, checks):
            still_since = time.monotonic()
    return state, True


def changed_paths(before: Json, after: Json, checks: Checks) -> list[str]:
    """Where two states differ, apart from ignored paths."""
    comparer = StateComparer(
        Keys(checks.keys), Patterns(checks.unordered), {}, Patterns(checks.ignore).covers
    )
    return [format_path(found.path) for found in comparer.findings(before, after, before, required=False)]


def named(paths: list[str]) -> str:
    rest = len(paths) - _NAMED_PATHS
    return ", ".join(paths[:_NAMED_PATHS]) + (f" and {rest} more" if rest > 0 else "")


class StateTracker:
    def __init__(
        self,
        session: Session,
        observed: Json,
        checks: Checks,
        settle: Settle | None,
        note: Callable[[NoteKind, str], None],
    ) -> None:
        self._session, self._checks = session, checks
        self._settle, self._note = settle, note
        self._before = self._observed = observed

    async def look(self, settle: bool = True) -> Patch:
        """What has changed since the last look."""
        state, settled = await observe(self._session, self._settle if settle else None, self._checks)
        if self._settle and not settled:
            self._note("unsettled", f"the state was still changing after {self._settle.timeout:g} s")
        self._before, self._observed = self._observed, state
        return make_patch(self._before, state)

    def changed(self) -> str:
        """Where the last look found changes that are not ignored. Empty if nowhere."""
        return named(changed_paths(self._before, self._observed, self._checks))
