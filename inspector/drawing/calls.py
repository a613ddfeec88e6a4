"""Two lists of calls side by side."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from inspector.drawing.lines import Line, cut_in_middle, heading, pad, prose
from inspector.drawing.values import bare_arguments, differing_parts, outline, part_at, sides, unpacked
from recorder.diagnosis.calls.required import Call, reference_calls
from recorder.review.alignment import Pair, align, calls_of
from recorder.review.trial_reader import TrialReader
from recorder.wording.discrepancies import Side

_MOST_DIFFERENCES = 50


def pair_row(pair: Pair, width: int, first: bool = False) -> Line:
    half = (width - 3) // 2
    sign = "=" if pair.same else "≠" if pair.left and pair.right else "<" if pair.left else ">"
    tone = "faint" if pair.same else "bad" if pair.writes else "warn"
    middle = (f" {sign} ", f"{tone} badge" if first else f"{tone} bold")
    return [*_call(pair.left, pair.right, half), middle, *_call(pair.right, pair.left, half)]


def pair_lines(pair: Pair, pairs: Sequence[Pair], other: str, width: int) -> Iterator[Line]:
    """A call with no partner is set against the other side's nearest call to that tool, if there is one."""
    left, right = pair.left, pair.right
    if pair.same and left:
        yield from prose(f"Both called {left.tool}.", width, "bold")
        yield from outline(left.args, width, 2)
    elif left and right:
        yield from prose(f"Both called {left.tool}, with other arguments.", width, "bold")
        yield from _arguments_apart(left, right, width)
    elif call := left or right:
        who, whose = ("this trial", other) if left else (other, "this trial")
        theirs = [each.right if left else each.left for each in pairs]
        alike = [each for each in theirs if each and each.tool == call.tool]
        if nearest := min(alike, key=lambda each: _distance(call, each), default=None):
            how = "failed" if call.failed else "has no partner"
            title = f"This call to {call.tool} {how}. Step {nearest.step} of {whose} is nearest"
            yield from prose(
                title + ("." if _distance(call, nearest) else ", with the same arguments."), width, "bold"
            )
            yield from _arguments_apart(*((call, nearest) if left else (nearest, call)), width)
        else:
            yield from prose(f"Only {who} called {call.tool}.", width, "bold")
            yield from outline(call.args, width, 2)
    if left and right and left.answer is not None and right.answer not in (None, left.answer):
        yield heading("The results differ", width)
        here, there = unpacked(left.answer), unpacked(right.answer)
        yield from sides([Side("here", here, "now"), Side("there", there, "expected")], width)


def _arguments_apart(here: Call, there: Call, width: int) -> Iterator[Line]:
    return sides([Side("here", here.args, "now"), Side("there", there.args, "expected")], width)


def _distance(one: Call, other: Call) -> int:
    return sum(1 for _ in islice(differing_parts(one.args, other.args, ()), _MOST_DIFFERENCES))


def _call(call: Call | None, partner: Call | None, width: int) -> Line:
    """Beside another call to its tool, a call shows only the arguments that differ."""
    if call is None:
        return pad([], width)
    name = [(f"{call.step:>3} ", "muted"), ("! " * call.failed, "warn bold")]
    apart = list(islice(differing_parts(call.args, partner.args, ()), _MOST_DIFFERENCES)) if partner else []
    tool = cut_in_middle(call.tool, width // 2) if apart else call.tool
    name.append((tool, "bold" if call.writes else ""))
    arguments = {str(place): part_at(call.args, path) for place, path in enumerate(apart)} or call.args
    spans = chain(name, bare_arguments(arguments))
    return pad(((text, "muted") for text, _ in spans) if partner and not apart else spans, width)


def reference_lines(reader: TrialReader, width: int) -> Iterator[Line]:
    """Draws the writes beside the reference's, which stand in for the state where none was kept."""
    reference = reference_calls(reader.trial)
    if reference is None:
        yield from prose("No state was kept, and the task has no reference calls.", width)
        return
    yield from prose("The writes that went through, beside the reference's (c shows all calls):", width)
    pairs = [
        pair
        for pair in align(calls_of(reader.trial), reference)
        if pair.writes and not (pair.left and pair.left.failed)
    ]
    yield from (pair_row(pair, width) for pair in pairs)
    if not pairs:
        yield from prose("Neither made any.", width, "")
