"""Reads the state of a session, and says which of its changes matter."""

import asyncio
import time

from recorder.environments.protocol import Session
from recorder.judging.checks import Checks
from recorder.judging.walk import Walk
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Patterns, format_path
from recorder.suite.model import Settle

_LOOKS_IN_QUIET = 4
_NAMED_PATHS = 3


async def observe(session: Session, settle: Settle | None, checks: Checks) -> tuple[Json, bool]:
    """The state, and whether it had come to rest within the bound. Ignored paths may go on changing."""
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
    walk = Walk(Keys(checks.keys), Patterns(checks.unordered), {}, Patterns(checks.ignore).covers)
    return [format_path(found.path) for found in walk.findings(before, after, before, required=False)]


def named(paths: list[str]) -> str:
    rest = len(paths) - _NAMED_PATHS
    return ", ".join(paths[:_NAMED_PATHS]) + (f" and {rest} more" if rest > 0 else "")
