"""A trial's calls beside those of another repeat, or of the reference."""

import asyncio
from functools import partial
from itertools import pairwise

from textual.app import ComposeResult
from textual.containers import Horizontal

from inspector.actions import bindings_of
from inspector.drawing.calls import pair_lines, pair_row
from inspector.drawing.lines import Line, Lines, clip, pad, prose
from inspector.drawing.marks import trial_name, trial_row
from inspector.drawing.states import change_lines
from inspector.models.live_run import LiveRun, RunFeed
from inspector.models.places import Place
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.screens.base import RunScreenBase
from inspector.widgets.canvas import Banner
from inspector.widgets.page import Page
from inspector.widgets.pane import RowList
from recorder.diagnosis.calls.required import reference_calls
from recorder.errors import BadInput
from recorder.records.runs import TrialSummary
from recorder.review.alignment import Pair, align, calls_of, first_divergence
from recorder.state.diff import changes
from recorder.state.values import ABSENT


def other_sides(live_run: LiveRun, reviewed: ReviewedTrial) -> list[TrialSummary | None]:
    """What a trial can be set beside: repeats with another verdict, the reference (None), then the rest."""
    own = reviewed.trial.summary
    others = [trial for trial in live_run.repeats_of(own.task) if trial.id != own.id]
    telling = [trial for trial in others if (trial.verdict == "pass") != (own.verdict == "pass")]
    reference = [] if reference_calls(reviewed.trial) is None else [None]
    if sides := [*telling, *reference, *(trial for trial in others if trial not in telling)]:
        return sides
    raise BadInput("There is nothing to compare with: the task has no other repeat and no reference.")


class CallsScreen(RunScreenBase):
    """Closes with the step to go to, if one was chosen."""

    PLACE = "calls"
    ABOUT = (
        "This trial is on the left. = marks the same call on both sides, ≠ the same tool with other "
        "arguments, and < or > a call that only one side made. The first divergence is highlighted, and "
        "the cursor starts on the call to blame. c goes on to the next repeat, or to the reference."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, feed: RunFeed, reviewed: ReviewedTrial, sides: list[TrialSummary | None]) -> None:
        super().__init__(feed)
        self._reviewed, self._sides = reviewed, sides
        self._other: ReviewedTrial | None = None
        self._first: Pair | None = None
        self.pairs: RowList[Pair] = RowList("Calls", self._row, "pairs", "Neither side made a call.")
        self.difference = Page("This call", "difference")
        self.endings = Page("Final states", "endings", selectable=False)

    def body(self) -> ComposeResult:
        yield Banner(self._names, "summary")
        yield self.pairs
        yield Horizontal(self.difference, self.endings, id="below")

    def breadcrumb(self) -> Line:
        return self.below(trial_name(self._reviewed.trial.summary), "calls")

    def current(self) -> TrialSummary | None:
        return self._reviewed.trial.summary

    def place(self, below: Place | None) -> Place | None:
        return below and below._replace(screen=self.PLACE)

    def action_next_pane(self) -> None:
        """A narrow screen has room for one of the two lower panes."""
        panes = self.pairs, self.difference, self.endings
        pane = next((after for each, after in pairwise(panes) if each is self.focused), self.pairs)
        self.set_class(pane is self.endings, "-on-endings")
        self.set_focus(pane)

    async def on_mount(self) -> None:
        await self.attempt(self._compare())

    def on_pane_moved(self) -> None:
        pair, other = self.pairs.item, trial_name(self._sides[0]) if self._sides[0] else "the reference"
        self.difference.show(partial(pair_lines, pair, self.pairs.items, other) if pair else lambda _: ())

    async def action_calls(self) -> None:
        self._sides = self._sides[1:] + self._sides[:1]
        await self._compare()

    def action_next(self, by: int) -> None:
        rows = [row for row, pair in enumerate(self.pairs.items) if not pair.same][::by]
        if rows:
            self.pairs.go_to(next((row for row in rows if (row - self.pairs.index) * by > 0), rows[0]))

    def action_open(self) -> None:
        before = reversed(self.pairs.items[: self.pairs.index + 1])
        self.dismiss(next((pair.left.step for pair in before if pair.left), 0))

    async def _compare(self) -> None:
        trial, side = self._reviewed.trial, self._sides[0]
        self._other = await self.feed.reviewed(side.id) if side else None
        theirs = calls_of(self._other.trial) if self._other else reference_calls(trial)
        pairs = await asyncio.to_thread(align, calls_of(trial), theirs or [])
        first, writing = first_divergence(pairs), first_divergence(pairs, writing=True)
        self._first = None if first is None else pairs[first]
        found = [("first divergence", first), ("first that writes", None if writing == first else writing)]
        where = [f"{name}: {_place(pairs[row])}" for name, row in found if row is not None]
        self.pairs.entitle("Calls", " · ".join(where) or "the calls are the same")
        blamed = self._reviewed.reader.blamed_steps
        rows = [
            row for row, pair in enumerate(pairs) if pair.left and pair.left.step in blamed and not pair.same
        ]
        self.pairs.show(pairs, next(row for row in (*rows, writing, first, 0) if row is not None))
        self.endings.show(self._endings)
        self.on_pane_moved()
        self.redraw()

    def _row(self, pair: Pair, width: int) -> Line:
        return pair_row(pair, width, pair is self._first)

    def _names(self, width: int, _height: int) -> list[Line]:
        other = trial_row(self._sides[0]) if self._sides[0] else [("the reference", "good")]
        here = pad([("  here  ", "muted"), *trial_row(self._reviewed.trial.summary)], width // 2 + 1)
        return [clip([*here, (" there  ", "muted"), *other], width)]

    def _endings(self, width: int) -> Lines:
        reader = self._reviewed.reader
        if self._other:
            theirs = self._other.reader.state()
        else:
            judged = reader.judge.outcomes if reader.judge else []
            theirs = next((each.reference for each in judged if each.outcome is reader.outcome), ABSENT)
        if theirs is ABSENT:
            yield from prose("The state that the reference leaves was not kept.", width)
        elif differing := changes(theirs, reader.state(), reader.keys):
            yield from change_lines(differing, width, beside=True)
        else:
            yield from prose("Both end in the same state.", width)


def _place(pair: Pair) -> str:
    return f"step {pair.left.step}" if pair.left else f"their step {pair.right.step}" if pair.right else ""
