"""Lines up the calls of a trial with those of another trial, or of the reference."""

import json
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from recorder.diagnosis.calls.required import Call
from recorder.records.runs import TrialRecord


class Pair(NamedTuple):
    left: Call | None
    right: Call | None
    same: bool = False

    @property
    def writes(self) -> bool:
        return any(call.writes for call in (self.left, self.right) if call)


def calls_of(trial: TrialRecord) -> list[Call]:
    calls = []
    for number, step in enumerate(trial.steps, 1):
        call = Call(number, step.called.tool, step.called.args, step.called.effect != "read")
        if step.returned:
            call = call._replace(answer=step.returned.text, failed=step.returned.error is not None)
        calls.append(call)
    return calls


def align(left: Sequence[Call], right: Sequence[Call]) -> list[Pair]:
    """Every call once, in order. Equal calls pair up first, and between them calls to the same tool."""
    pairs = []
    for same, ours, theirs in _stretches(left, right, _identity):
        for paired, one, other in [(True, ours, theirs)] if same else _stretches(ours, theirs, _tool):
            if paired:
                pairs += [Pair(a, b, _identity(a) == _identity(b)) for a, b in zip(one, other, strict=True)]
            else:
                pairs += [Pair(call, None) for call in one] + [Pair(None, call) for call in other]
    return pairs


def first_divergence(pairs: Sequence[Pair], *, writing: bool = False) -> int | None:
    differing = (place for place, pair in enumerate(pairs) if not pair.same and (pair.writes or not writing))
    return next(differing, None)


def _stretches(
    left: Sequence[Call], right: Sequence[Call], key: Callable[[Call], str]
) -> Iterator[tuple[bool, Sequence[Call], Sequence[Call]]]:
    ours, theirs = list(map(key, left)), list(map(key, right))
    shared = min(len(ours), len(theirs))
    start = next((place for place in range(shared) if ours[place] != theirs[place]), shared)
    yield True, left[:start], right[:start]
    left, right = left[start:], right[start:]
    for operation, a, b, c, d in SequenceMatcher(None, ours[start:], theirs[start:]).get_opcodes():
        yield operation == "equal", left[a:b], right[c:d]


def _identity(call: Call) -> str:
    return json.dumps([call.tool, call.args], sort_keys=True)


def _tool(call: Call) -> str:
    """A call that failed is no counterpart of one that worked, which may come just after it."""
    return f"{call.tool} {call.failed}"
