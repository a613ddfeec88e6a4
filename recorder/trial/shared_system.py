"""One system that is never reset, on which many trials act at once, as under `watch`.

There is one series of looks at it. A change belongs to the trial whose calls were running, and every other
trial records it as an outside change. Reading may fail or hang, and then the agent must not wait for it.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product

from recorder.environments.protocol import Session
from recorder.errors import TrialFault, describe
from recorder.judging.judge import Judge, Monitor
from recorder.records.coverage import BlindSpot
from recorder.state.codec import Json, dumps
from recorder.state.history import History
from recorder.state.patches import Patch, apply_patch, make_patch
from recorder.state.rows import baseline_of
from recorder.state.tables import tables_in
from recorder.suite.model import Settle
from recorder.trial.live import LiveTrial, TrialContext
from recorder.trial.own_calls import OwnCall
from recorder.trial.state_tracker import named, observe

_LEAST_PATIENCE_SECONDS = 2.0
_TIMES_THE_FIRST_READ = 4
_ROW_BYTES = 100
LATE_SECONDS = 60.0
"""For how long after a call a bad change may be put down to work that the call left behind."""


@dataclass(slots=True)
class _Link:
    """One change in the chain of all changes. It is freed once every trial has passed it."""

    patch: Patch = field(default_factory=list)
    next: "_Link | None" = None


class SharedTrial(LiveTrial):
    def __init__(self, context: TrialContext, system: "SharedSystem") -> None:
        super().__init__(context, system.session, None, system.state)
        self.suspicion: str | None = None
        """A bad change that this trial may or may not have made, which a person must look into."""
        self.wrote_at: float | None = None
        """When one of its calls that may write was last seen running."""
        self.position = system.newest
        self._system, self._judge = system, context.judge
        self.own_calls.traced = system.traced
        system.trials[self] = None

    async def record_changes(self, *, at_a_report: bool = False) -> None:
        self.own_calls.last_read = time.perf_counter()
        await self._system.record_changes(self, at_a_report)
        self.catch_up()

    async def committed(self) -> None:
        """Return at once, since a watched agent must not wait for the store."""

    def catch_up(self) -> None:
        """Record what others have changed since this trial last looked."""
        patch: Patch = []
        while self.position.next:
            self.position = self.position.next
            patch += self.position.patch
        self.own_calls.attribute(patch, ())

    def warn_early(self, before: Json, patch: Patch) -> None:
        """Note a forbidden change by a call that is still running, whose step may be long in coming."""
        found = Monitor(self._judge, History(before, [patch])).new_breaks((), None)
        self._steps.note_forbidden(found)

    def note_overlap(self, paths: list[str]) -> None:
        text = f"overlapping conversations: this one or another made the bad change at {named(paths)}"
        self.suspicion = self.suspicion or text
        self.note("overlap", text)

    def note_late_change(self, paths: list[str]) -> None:
        text = (
            f"a forbidden change or a breach of `always` came at {named(paths)} while no call was running; "
            "work that an earlier call left behind may have made it"
        )
        self.suspicion = self.suspicion or text
        self.note("late", text)

    def leave(self) -> None:
        del self._system.trials[self]
        self.own_calls.close()
        for patch in self.own_calls.entangled:
            for version, write in enumerate(self.history.writes):
                holds_it = write.outside and any(operation is patch[0] for operation in write.patch)
                if holds_it and (paths := self._judge.breaks(self.history.version(version), write.patch)):
                    self.note_overlap(paths)


class SharedSystem:
    state: Json
    """The state with all changes so far."""

    def __init__(
        self, session: Session, judge: Judge, settle: Settle | None, warn: Callable[[str], None]
    ) -> None:
        self.trials: dict[SharedTrial, None] = {}
        self.traced: set[str] = set()
        """The tools that report their own start. One program makes the calls of all trials."""
        self.newest, self.has_changed = _Link(), False
        self.session, self.judge, self._settle, self._warn = session, judge, settle, warn
        self.wrote_at = float("-inf")
        """When a call that may write was last seen running."""
        self.open_trial: Callable[[], SharedTrial] | None = None
        """Begins a trial for a late change whose conversation has ended."""
        self._one_at_a_time = asyncio.Lock()
        self._reads = 0
        self._spots: Counter[BlindSpot] = Counter()
        self._reading: asyncio.Task[tuple[Json, bool]] | None = None
        self._read_failure: str | None = None
        self._patience, self._give_up_at = _LEAST_PATIENCE_SECONDS, 0.0
        self._observed: Json = None
        self._base: Json = None
        self._since_base: Patch = []
        self._base_bytes = self._since_base_bytes = self._spent_bytes = 0

    async def start(self) -> None:
        began = time.monotonic()
        self._observed = await self.session.observe()
        usual = _TIMES_THE_FIRST_READ * (time.monotonic() - began)
        self._patience = max(self._patience, usual) + (self._settle.timeout if self._settle else 0)
        self._rebase()

    async def stop(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.gather(self._reading, return_exceptions=True)

    def stored_start(self) -> tuple[Json, Patch]:
        """The state now, as one that many trials share and a patch to it.

        A new one is shared once the patches that were handed out are as large as it is.
        """
        self._spent_bytes += self._since_base_bytes
        return self._base, self._since_base.copy()

    async def record_changes(self, asking: SharedTrial | None = None, at_a_report: bool = True) -> None:
        """Read the state and share out what changed. It never raises, and waiting callers share a read."""
        reads = self._reads
        async with self._one_at_a_time:
            if self._reads > reads and not self._read_failure:
                return
            self._reads += 1
            earlier_failure = self._read_failure
            patch = await self._read(settling=bool(asking and asking.own_calls.suspects(at_a_report)))
            suspects = {
                trial: calls
                for trial in self.trials
                if trial.own_calls.open
                and (calls := trial.own_calls.suspects(at_a_report or trial is not asking))
            }
            for trial, calls in suspects.items():
                if any(call.effect != "read" for call in calls):
                    self.wrote_at = trial.wrote_at = time.monotonic()
            if cause := self._read_failure or earlier_failure:
                for trial in suspects:
                    trial.report(BlindSpot(f"it is not known what a call changed, since {cause}"))
                suspects = {}
            if patch:
                self._share_out(patch, suspects, asking)
                await self._share_blind_spots(list(suspects))
            if self._spent_bytes > self._base_bytes:
                self._rebase()

    async def _read(self, settling: bool) -> Patch:
        if earlier := self._reading:  # it was too slow, or whoever asked for it has gone
            await asyncio.wait([earlier], timeout=max(self._give_up_at - time.monotonic(), 0))
        if earlier is None or earlier.done():
            if earlier:
                earlier.exception()  # what it saw is out of date
            settle = self._settle if settling else None
            self._reading = asyncio.create_task(observe(self.session, settle, self.judge.checks))
            self._give_up_at = time.monotonic() + self._patience
            await asyncio.wait([self._reading], timeout=self._patience)
        assert self._reading is not None
        try:
            if not self._reading.done():
                raise TimeoutError(f"no answer within {self._patience:.0f} s")
            reading, self._reading = self._reading, None
            state, _ = reading.result()
            patch = make_patch(self._observed, state)
        except Exception as error:
            cause = f"the state could not be read ({describe(error)})"
            if not self._read_failure:
                self._warn(f"{cause}; the agent goes on")
            self._read_failure = cause
            return []
        self._observed, self._read_failure = state, None
        return patch

    def _share_out(
        self, patch: Patch, suspects: dict[SharedTrial, list[OwnCall]], asking: SharedTrial | None
    ) -> None:
        writing = [trial for trial, calls in suspects.items() if any(c.effect != "read" for c in calls)]
        writing = writing or list(suspects)
        paths, late = ([], []) if writing else self._late_change(patch)
        before, self.state = self.state, apply_patch(self.state, patch, versioned=True)
        self.has_changed = True
        self._since_base += patch
        self._since_base_bytes += len(dumps(patch))
        if len(writing) == 1:
            writing[0].catch_up()
        self.newest.next = link = _Link(patch)
        self.newest = link
        if len(writing) == 1:
            (trial,) = writing
            trial.position = self.newest
            trial.own_calls.attribute(patch, suspects[trial])
            if asking is None:
                trial.warn_early(before, patch)
        elif writing and (paths := self.judge.breaks(before, patch)):
            for trial in writing:
                trial.catch_up()
                trial.note_overlap(paths)
        for trial in late:
            trial.catch_up()
            trial.note_late_change(paths)

    async def _share_blind_spots(self, calling: list[SharedTrial]) -> None:
        """Gives what the system has newly failed to see to the trials whose calls were running."""
        with suppress(TrialFault):
            known, self._spots = self._spots, Counter(await self.session.blind_spots())
            for spot, trial in product(self._spots - known, calling):
                if not spot.symptom and trial in self.trials:
                    trial.report(spot)

    def _late_change(self, patch: Patch) -> tuple[list[str], list[SharedTrial]]:
        """Where a change that no call made is bad, and the trials whose earlier calls may have caused it."""
        recently = time.monotonic() - LATE_SECONDS
        writers = {trial: trial.wrote_at for trial in self.trials if trial.wrote_at is not None}
        if not (writers or self.wrote_at > recently) or not (paths := self.judge.breaks(self.state, patch)):
            return [], []
        if recent := [trial for trial, wrote_at in writers.items() if wrote_at > recently]:
            return paths, recent
        if self.wrote_at > recently and self.open_trial:
            return paths, [self.open_trial()]
        return paths, sorted(writers, key=writers.__getitem__)[-1:]

    def _rebase(self) -> None:
        tables = tables_in(self._observed)
        # The store would write a table's changed rows once for each trial, and a plain mapping only once.
        changed = (
            ["set", list(path), dict(rows.items())]
            for path, rows in tables.items()
            if (base := baseline_of(rows)) is not None and base.stored_whole and any(rows.written())
        )
        self._base = self.state = apply_patch(self._observed, list(changed))
        self._since_base, self._since_base_bytes, self._spent_bytes = [], 0, 0
        self._base_bytes = _ROW_BYTES * sum(map(len, tables.values())) or len(dumps(self._base))
