"""Works out from an Inspect sample's events what each call changed in its `store()`."""

from collections import defaultdict
from dataclasses import dataclass, field

from recorder.inputs.fields import items, text
from recorder.state.codec import Json
from recorder.state.patches import Patch, apply_patch, make_patch
from recorder.state.paths import parse_path


@dataclass(slots=True)
class StoreSteps:
    initial: Json = None
    patches: defaultdict[str, list[Patch]] = field(default_factory=lambda: defaultdict(list))
    """By call id, in order."""


class _Unknown(Exception):
    """The log does not show which call made a change."""


def store_steps(events: list[Json], final: Json) -> StoreSteps | None:
    """None unless every change has a known place, and together they give the store that was logged last.

    A change goes to the sub-agent's call that made it, or failing that to the call that ran the sub-agent.
    """
    outer = _around_calls(events)
    return _followed(events, final, outer) or (_followed(events, final, set()) if outer else None)


def _around_calls(events: list[Json]) -> set[str]:
    """The spans of the tools inside which another tool ran."""
    tool_above: dict[str, str] = {}
    outer = set()
    for event in events:
        if event.get("event") == "span_begin":
            span, above = text(event, "id"), tool_above.get(text(event, "parent_id"), "")
            is_tool = event.get("type") == "tool"
            tool_above[span] = span if is_tool else above
            outer.update([above] if is_tool and above else [])
    return outer


def _followed(events: list[Json], final: Json, outer: set[str]) -> StoreSteps | None:
    tracker = _StoreTracker(outer)
    try:
        for event in events:
            tracker.see(event)
    except (_Unknown, LookupError, ValueError, TypeError, AttributeError):
        return None
    steps = tracker.steps
    if steps.initial is None or not _same(tracker.state, final):
        return None
    return steps if final or steps.initial or any(map(any, steps.patches.values())) else None


class _StoreTracker:
    def __init__(self, outer: set[str]) -> None:
        """The tools' spans in `outer` are not taken for calls."""
        self.steps, self._outer = StoreSteps(), outer
        self.state: Json = {}
        self._began: dict[str, tuple[Json, int]] = {}
        self._inside: set[str] = set()
        self._open: dict[str, str | None] = {}
        """The spans of the agent's own calls that have not ended, with their call ids."""
        self._calls, self._overlapped, self._strayed = 0, False, False

    def see(self, event: Json) -> None:
        kind, span = text(event, "event"), text(event, "id")
        if kind == "span_begin":
            self._began[span] = self.state, self._calls
            if (parent := text(event, "parent_id")) in self._inside or parent in self._open:
                self._inside.add(span)
            elif event.get("type") == "tool" and span not in self._outer:
                self._begin_call(span)
        elif kind == "tool" and (unnamed := [each for each, call in self._open.items() if call is None]):
            self._open[unnamed[-1]] = span
        elif kind == "model" and not self._calls and self.steps.initial is None:
            self.steps.initial = self.state
        elif kind == "store" and text(event, "span_id") not in self._inside:
            self._change(text(event, "span_id"), items(event, "changes"))
        elif kind == "span_end" and span in self._open:
            self.steps.patches[self._open.pop(span) or ""].append(
                make_patch(self._began[span][0], self.state)
            )

    def _begin_call(self, span: str) -> None:
        if self._strayed:
            raise _Unknown
        if not self._calls:
            self.steps.initial = self.state
        self._overlapped = bool(self._open)
        self._open[span] = None
        self._calls += 1

    def _change(self, span: str, changes: list[Json]) -> None:
        state, calls_before = self._began[span]
        for change in changes:
            state = _changed(state, change)
        if _same(state, self.state):
            return
        if self._overlapped if span in self._open else calls_before != self._calls:
            raise _Unknown
        self._strayed = span not in self._open and self._calls > 0
        self.state = state


def _same(one: Json, other: Json) -> bool:
    return all(change[0] == "order" for change in make_patch(one, other))


def _changed(state: Json, change: Json) -> Json:
    """One operation of a JSON Patch. `state` is left as it is."""
    operation, value = change["op"], change.get("value")
    if operation in ("move", "copy"):
        _, holder, key = _locate(state, change["from"])
        value = holder[key]
        state = _changed(state, {"op": "remove", "path": change["from"]}) if operation == "move" else state
    route, holder, key = _locate(state, change["path"])
    if operation == "test":
        return state
    if isinstance(holder, list) and operation != "replace":
        removed = operation == "remove"
        return apply_patch(state, [["splice", route, key, int(removed), [] if removed else [value]]])
    return apply_patch(
        state, [["del", [*route, key]] if operation == "remove" else ["set", [*route, key], value]]
    )


def _locate(state: Json, pointer: str) -> tuple[list[str | int], Json, str | int]:
    route: list[str | int] = []
    for part in parse_path(pointer):
        state = state[route[-1]] if route else state
        route.append((len(state) if part == "-" else int(part)) if isinstance(state, list) else part)
    return route[:-1], state, route[-1]
