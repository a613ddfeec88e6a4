"""Reads the state of one trial, waits for it to settle, and finds what has changed since the last step."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from recorder.environments.protocol import FaultAfterRead, Session
from recorder.errors import TrialFault
from recorder.judging.compare_states import StateComparer
from recorder.judging.invariants import Breach, Invariants
from recorder.judging.matchers import Scope
from recorder.records.checks import Checks, Invariant
from recorder.records.coverage import BlindSpot
from recorder.records.events import NoteKind
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.patches import Patch, make_patch
from recorder.state.paths import Path, Patterns, format_path
from recorder.state.values import brief, same
from recorder.suite.model import Settle

AFTER_THE_LAST_TURN = Settle(quiet=2, timeout=10)
"""How a trial waits for its services when the suite does not say how."""
_LOOKS_IN_QUIET = 4
_LONGEST_PAUSE_SECONDS, _SHORTEST_PAUSE_SECONDS = 0.1, 0.02
_PAUSE_IN_READS = 4
"""A pause is this many times as long as a read, so that waiting costs little even where reading is slow."""
_NAMED_PATHS, _QUOTED_CHARACTERS = 3, 60


async def observe(session: Session, settle: Settle | None, checks: Checks) -> tuple[Json, bool]:
    """The state, and whether it stopped changing before the timeout. With `until`, a read does not wait."""
    if settle is None or settle.until is not None:
        return await session.observe(), True
    return await _still_state(session.observe, settle, checks)


async def _still_state(
    read: Callable[[], Awaitable[Json]], settle: Settle, checks: Checks
) -> tuple[Json, bool]:
    """Reads until nothing has changed for `quiet` seconds. Ignored paths may go on changing."""
    state = await read()
    still_since = started = time.monotonic()
    while time.monotonic() - still_since < settle.quiet:
        if time.monotonic() - started >= max(settle.timeout, settle.quiet):
            return state, False
        await asyncio.sleep(min(settle.quiet / _LOOKS_IN_QUIET, _LONGEST_PAUSE_SECONDS))
        before, state = state, await read()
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
        self._initial = self._before = self._observed = observed
        self._fault: TrialFault | None = None
        self._reading = asyncio.Lock()
        """A worker's request to the model may come while the trial waits for that worker."""

    async def look(self, settle: bool = True) -> Patch:
        """What has changed since the last look."""
        self.check()
        try:
            if self._session.self_contained and not self._settle:
                state, settled = await self._session.observe(), True
            else:
                async with self._reading:
                    state, settled = await observe(
                        self._session, self._settle if settle else None, self._checks
                    )
        except FaultAfterRead as fault:
            state, settled, self._fault = fault.state, True, TrialFault(str(fault))
        if self._settle and not settled:
            self._note_unsettled(self._settle)
        self._before, self._observed = self._observed, state
        return make_patch(self._before, state)

    def check(self) -> None:
        """Raises the fault that came with the last look. It waited so that the changes could be recorded."""
        if self._fault:
            raise self._fault

    def waits_after_turn(self, last: bool) -> bool:
        if self._settle:
            return self._settle.until is not None
        return last and self._session.works_in_background

    async def wait_for_background_work(self) -> BlindSpot | None:
        """Waits at the end of a turn. What changes meanwhile is left for the next look to find."""
        with suppress(FaultAfterRead):  # the next look meets it too
            if self._settle:
                return await self._wait_until(self._settle)
            if not (await _still_state(self._peek, AFTER_THE_LAST_TURN, self._checks))[1]:
                self._note_unsettled(AFTER_THE_LAST_TURN)
        return None

    def had_work_pending(self) -> bool:
        """Whether a worker may have made the last look's changes, since something was left for it before."""
        if self._settle is None:
            return self._session.works_in_background and bool(
                changed_paths(self._initial, self._before, Checks(keys=self._checks.keys))
            )
        return bool(self._unmet(self._before))

    def advanced_work(self) -> list[Path]:
        """The values that `settle.until` was waiting on before the last look, and that have changed since."""
        unmet = self._unmet(self._before)
        return [
            each.path
            for each in unmet
            if not same(Keys(self._checks.keys).get(self._observed, each.path), each.now)
        ]

    async def _wait_until(self, settle: Settle) -> BlindSpot | None:
        give_up_at = time.monotonic() + settle.timeout
        while True:
            began = time.monotonic()
            unmet = self._unmet(await self._peek())
            if not unmet and "quiet" in settle.model_fields_set:
                state, is_still = await _still_state(self._peek, settle, self._checks)
                if not (unmet := self._unmet(state)) and not is_still:
                    self._note_unsettled(settle)
            if not unmet:
                return None
            if (now := time.monotonic()) >= give_up_at:
                values = [
                    f"{format_path(each.path)} is still {brief(each.now, _QUOTED_CHARACTERS)}"
                    for each in unmet
                ]
                cause = f"background work had not ended after {settle.timeout:g} s: {named(values)}"
                remedy = "see why the work is stuck, or raise `settle.timeout`"
                return BlindSpot(cause, remedy, hides="changes", resumable=True)
            await asyncio.sleep(
                min(max(_SHORTEST_PAUSE_SECONDS, _PAUSE_IN_READS * (now - began)), give_up_at - now)
            )

    def _unmet(self, state: Json) -> list[Breach]:
        """Each value that the trial added or changed, and that is not yet what `settle.until` asks for."""
        if not (self._settle and self._settle.until):
            return []
        wanted = Checks(
            keys=self._checks.keys, always=[Invariant(*entry) for entry in self._settle.until.items()]
        )
        patch, scope = make_patch(self._initial, state), Scope(self._initial, Keys(self._checks.keys))
        return list(Invariants(wanted).breaches(self._initial, state, patch, scope))

    async def _peek(self) -> Json:
        async with self._reading:
            return await self._session.observe()

    def _note_unsettled(self, settle: Settle) -> None:
        self._note("unsettled", f"the state was still changing after {settle.timeout:g} s")

    def latest(self) -> Json:
        """The state as it was last read."""
        return self._observed

    def changed(self) -> str:
        """Where the last look found changes that are not ignored. Empty if nowhere."""
        return named(changed_paths(self._before, self._observed, self._checks))
