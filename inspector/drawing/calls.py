"""Two lists of calls side by side."""

from collections.abc import Iterator
from itertools import chain

from inspector.drawing.lines import Line, heading, pad, prose
from inspector.drawing.values import bare_arguments, outline, sides, unpacked
from recorder.diagnosis.calls.required import Call, reference_calls
from recorder.review.alignment import Pair, align, calls_of
from recorder.review.trial_reader import TrialReader
from recorder.wording.discrepancies import Side


def pair_row(pair: Pair, width: int, first: bool = False) -> Line:
    half = (width - 3) // 2
    sign = "=" if pair.same else "≠" if pair.left and pair.right else "<" if pair.left else ">"
    tone = "faint" if pair.same else "bad" if pair.writes else "warn"
    middle = (f" {sign} ", f"{tone} badge" if first else f"{tone} bold")
    return [*_call(pair.left, pair.same, half), middle, *_call(pair.right, pair.same, half)]


def pair_lines(pair: Pair, other: str, width: int) -> Iterator[Line]:
    left, right = pair.left, pair.right
    if left and right and not pair.same:
        yield from prose(f"Both called {left.tool}, with other arguments.", width, "bold")
        yield from sides([Side("here", left.args, "now"), Side("there", right.args, "expected")], width)
    elif call := left or right:
        who = "Both" if pair.same else "Only this trial" if left else f"Only {other}"
        yield from prose(f"{who} called {call.tool}.", width, "bold")
        yield from outline(call.args, width, 2)
    if left and right and left.answer is not None and right.answer not in (None, left.answer):
        yield heading("The results differ", width)
        here, there = unpacked(left.answer), unpacked(right.answer)
        yield from sides([Side("here", here, "now"), Side("there", there, "expected")], width)


def _call(call: Call | None, same: bool, width: int) -> Line:
    if call is None:
        return pad([], width)
    name = [(f"{call.step:>3} ", "muted"), ("! " * call.failed, "warn bold")]
    name.append((call.tool, "bold" if call.writes else ""))
    spans = chain(name, bare_arguments(call.args))
    return pad(((text, "muted") for text, _ in spans) if same else spans, width)


def reference_lines(reader: TrialReader, width: int) -> Iterator[Line]:
    """What stands in for the state where none was kept."""
    reference = reference_calls(reader.trial)
    if reference is None:
        yield from prose("No state was kept, and the task has no reference calls.", width)
        return
    yield from prose("No state was kept. The calls that write, beside the reference's (c shows all):", width)
    pairs = [pair for pair in align(calls_of(reader.trial), reference) if pair.writes]
    yield from (pair_row(pair, width) for pair in pairs)
    if not pairs:
        yield from prose("Neither made any.", width, "")
