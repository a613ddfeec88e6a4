"""Turns the calls that an agent runs by itself into steps.

Such calls overlap, and their results come late. The state is read whenever one may have begun or ended,
and a change belongs to the calls that were running since the look before. Steps are recorded in the order
of their changes, each once its result is known.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from recorder.environments.protocol import ToolResult
from recorder.records.coverage import BlindSpot
from recorder.records.events import Effect, NoteKind
from recorder.state.codec import Json
from recorder.state.patches import Patch
from recorder.trial.steps import StepRecorder


@dataclass(eq=False, slots=True)
class OwnCall:
    tool: str
    args: Json
    effect: Effect
    id: str = ""
    agent: str = ""
    parent: "OwnCall | None" = None
    """The call inside which this one runs."""
    reported: bool = False
    """The agent itself said that it has begun. Until then, a model has only asked for it."""
    doubtful: bool = False
    """The agent seems to have thrown away the reply that asked for it. It is a step only if answered."""
    presumed: bool = False
    """It is text that may be no call at all. A result, or a change that is not ignored, shows that it ran."""
    if_withdrawn: BlindSpot | None = None
    """What is reported if nothing shows that."""
    answered: bool = False
    """A request to the model has followed it."""
    started: float = field(default_factory=time.perf_counter)
    step: int = 0
    """Its number, once it is recorded."""
    result: ToolResult | None = None
    seconds: float | None = None
    unseen: list[BlindSpot] = field(default_factory=list)
    notes: list[tuple[NoteKind, str]] = field(default_factory=list)

    def fits(self, args: dict[str, Json]) -> bool:
        """Whether a function got these arguments for it. A framework may add some, such as a context."""
        return isinstance(self.args, dict) and all(
            args.get(name) == value for name, value in self.args.items()
        )


@dataclass(slots=True)
class _Change:
    """A patch and the calls that may have made it. With none, it came from outside."""

    calls: list[OwnCall]
    patch: Patch
    still_running: list[OwnCall] = field(default_factory=list)
    """Calls of an earlier change, which may have made this one too."""
    in_background: Sequence[int] = ()
    """Earlier steps whose background work went on meanwhile, and so may have made it too."""


class OwnCalls:
    def __init__(self, steps: StepRecorder) -> None:
        self.open: list[OwnCall] = []
        """Those with no result yet, the oldest first."""
        self.traced: set[str] = set()
        """Tools that report their own start, so a call to one is not running until it has."""
        self.offered: set[str] = set()
        """The tools that the agent has told its model of."""
        self.entangled: list[Patch] = []
        """Changes of this trial's calls that could not be parted from outside changes, and count as such."""
        self.last_read = 0.0
        """When the newest read of the state began. One follows each result, and is not the call's time."""
        self._steps = steps
        self._unrecorded: list[_Change] = []

    @property
    def count(self) -> int:
        """The trial's steps, with those that are not recorded yet."""
        waiting = {call for change in self._unrecorded for call in change.calls}
        return self._steps.history.steps + len(waiting.union(c for c in self.open if not c.doubtful))

    def suspects(self, at_a_report: bool = False) -> list[OwnCall]:
        """The calls that may be changing the state. One that runs others is waiting for them."""
        running = [
            call
            for call in self.open
            if call.reported or not (call.doubtful or (at_a_report and call.tool in self.traced))
        ]
        parents = {call.parent for call in self.open if not call.doubtful}
        return [call for call in running if call not in parents]

    def attribute(self, patch: Patch, suspects: Sequence[OwnCall], in_background: Sequence[int] = ()) -> None:
        if not patch:
            return
        writers = writers_among(suspects)
        if writers and writers[-1].reported:  # a `read` that was asked for later keeps its later place
            suspects = suspects[: suspects.index(writers[-1]) + 1]
        earlier = [at for at, change in enumerate(self._unrecorded) if set(writers) & set(change.calls)]
        placed = {call for change in self._unrecorded for call in change.calls}
        new = [call for call in suspects if call not in placed]
        self._unrecorded.append(
            _Change(new, patch, [call for call in writers if call in placed], in_background)
        )
        if earlier and placed.issuperset(writers):
            self._merge_from(earlier[0])  # a step has one patch, so all since its first change becomes one
        self._record()

    def finish(self, call: OwnCall, result: ToolResult) -> None:
        if call not in self.open:
            return
        self.open.remove(call)
        ended = self.last_read if self.last_read > call.started else time.perf_counter()
        call.result, call.seconds = result, round(ended - call.started, 4)
        if not self._is_placed(call):
            self._unrecorded.append(_Change([call], []))
        self._record()

    def refuse(self, call: OwnCall, error: str) -> None:
        """A step for a call that was never made."""
        self.open.append(call)
        self.finish(call, ToolResult(error=error))

    def finish_unseen(self, call: OwnCall, why: str) -> None:
        call.unseen.append(BlindSpot(f"the result of {call.tool} was not seen, since {why}", hides="result"))
        self.finish(call, ToolResult())

    def doubt(self, call: OwnCall, why: str) -> None:
        """For a call that was asked for and perhaps never made. One that may have written is a step."""
        if call.reported or self._is_placed(call):
            self.finish_unseen(call, why)
        else:
            call.doubtful = True

    def withdraw(self, call: OwnCall) -> bool:
        """Drops a call unless it has been reported or may have changed the state. Returns whether it did."""
        if call.reported or self._is_placed(call):
            return False
        self.open.remove(call)
        if call.if_withdrawn:
            self._report(call.if_withdrawn)
        return True

    def make_way(self, tool: str) -> None:
        """Before a call that we send. A reported call of the same name only wraps it."""
        for call in self.open.copy():
            if self._is_placed(call):
                self.finish_unseen(call, f"it had changed the state when it called {tool}")
            elif call.tool == tool:
                self.open.remove(call)

    def close(self, error: str | None = None) -> None:
        """No result can come any more. `error` is for calls that were cut off."""
        for call in self.open.copy():
            if call.doubtful:
                self.open.remove(call)
                self._steps.note("info", f"the agent did not take up the model's call to {call.tool}")
            elif call.presumed and self.withdraw(call):
                continue
            elif error:
                self.finish(call, ToolResult(error=error))
            else:
                self.finish_unseen(call, "the agent sent its model nothing more")

    def _is_placed(self, call: OwnCall) -> bool:
        return any(call in change.calls for change in self._unrecorded)

    def _merge_from(self, first: int) -> None:
        *changes, newest = self._unrecorded[first:]
        merged, outside, entangled = _Change([], []), _Change([], []), False
        for change in (*changes, newest):
            if change.calls or change is newest:
                merged.calls += change.calls
                merged.still_running += change.still_running
                merged.in_background = [*merged.in_background, *change.in_background]
                merged.patch = merged.patch + change.patch
            elif not entangled and _independent(change.patch, merged.patch):
                outside.patch = outside.patch + change.patch
            else:
                entangled, merged.patch = True, merged.patch + change.patch
        merged.calls.sort(key=lambda call: call.started)
        if entangled:
            self.entangled.append(merged.patch)
            outside.patch, merged.patch = outside.patch + merged.patch, []
        self._unrecorded[first:] = [outside, merged] if outside.patch else [merged]

    def _record(self) -> None:
        while self._unrecorded and all(call.result for call in self._unrecorded[0].calls):
            change = self._unrecorded.pop(0)
            if change.calls:
                self._record_calls(change)
            else:
                self._steps.outside(change.patch)

    def _record_calls(self, change: _Change) -> None:
        calls, patch, writers = change.calls, change.patch, writers_among(change.calls)
        for step, call in enumerate(calls, self._steps.history.steps + 1):
            call.step = step
        suspects = writers if all(call.reported for call in writers) else calls
        steps = sorted({call.step for call in (*change.still_running, *suspects)}.union(change.in_background))
        for call in calls:
            assert call.result is not None
            self._steps.begin(call.tool, call.args, call.id, call.effect, call.agent)
            own = patch if call is writers[-1] else []
            together = tuple(steps) if patch and len(steps) > 1 and call.step in steps else ()
            self._steps.finish(call.result, own, call.seconds, together=together)
            for kind, text in call.notes:
                self._steps.note(kind, text)
            for spot in call.unseen:
                self._report(spot)

    def _report(self, spot: BlindSpot) -> None:
        if spot.tool not in self.traced:  # such a tool has told of its calls itself
            self._steps.report(spot)


def writers_among(calls: Sequence[OwnCall]) -> Sequence[OwnCall]:
    """A `read` call is blamed only where no other can be."""
    return [call for call in calls if call.effect != "read"] or calls


def _independent(one: Patch, other: Patch) -> bool:
    """Whether the two give the same state in either order."""
    routes = {tuple(route) for _, route, *_ in one}
    above = {route[:depth] for route in routes for depth in range(len(route) + 1)}
    return not any(
        tuple(route) in above or any(tuple(route[:depth]) in routes for depth in range(len(route)))
        for _, route, *_ in other
    )
