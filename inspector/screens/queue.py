"""Failures grouped by cause, so that one decision settles many."""

from itertools import chain

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from inspector.actions import bindings_of
from inspector.drawing.figures import reviewed
from inspector.drawing.lines import Line, clip, spread
from inspector.drawing.marks import cause_spans, trial_name, trial_row
from inspector.drawing.rows import group_row
from inspector.messages import OpenTrial
from inspector.models.live_run import RunFeed, RunUpdate
from inspector.models.triage_order import triage_order, undecided
from inspector.screens.actions.filtering import FilterActions
from inspector.screens.actions.fixing import FixActions
from inspector.screens.actions.reviewing import ReviewActions
from inspector.screens.base import RunScreenBase
from inspector.text import counted
from inspector.widgets.canvas import Banner
from inspector.widgets.preview import Preview
from inspector.widgets.rows import Rows
from recorder.errors import BadInput
from recorder.judging.causes import Cause
from recorder.records.runs import TrialSummary
from recorder.review.queue import Group


class QueueScreen(RunScreenBase):
    PLACE = "queue"
    ABOUT = (
        "Failures with the same kind, path pattern and tool form a group. Label a group, press space for the "
        "next, and go on until no decision is left. A trial can be in several groups, and one label marks it "
        "as reviewed, so the groups that add no trial come last, in grey. On the left a label goes to the "
        "whole group; in the list of its trials, to that trial alone."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, feed: RunFeed, cause: Cause | None = None) -> None:
        super().__init__(feed)
        nothing = "Nothing to review: no trial has failed."
        self.groups: Rows[Group] = Rows("Causes, worst first", self._group_row, "groups", nothing)
        self.members: Rows[str] = Rows("Its trials", self._member_row, "members")
        self.preview = Preview(feed)
        self._cause = cause
        self._planned: list[Group] | None = None
        self._needed: set[Cause] = set()
        self._undecided: set[Cause] = set()
        self._progress = 0, 0
        ReviewActions(self, self._label_target, self._next_step)
        FixActions(self)
        FilterActions(self)

    def body(self) -> ComposeResult:
        yield Banner(self._summary, "summary")
        yield Banner(self._whole_cause, "cause")
        yield Horizontal(self.groups, Vertical(self.members, self.preview))

    def breadcrumb(self) -> Line:
        return self.below("queue")

    def current(self) -> TrialSummary | None:
        return self.live_run.trials.get(self.members.item or "")

    def _label_target(self) -> Group:
        if (group := self.groups.item) is None:
            raise BadInput("There is nothing to label.")
        return group if self.focused is self.groups else Group(group.cause, [self.chosen_trial().id])

    def on_mount(self) -> None:
        self._show()

    async def show_update(self, update: RunUpdate) -> None:
        self._show(changed=self.members.item in update.changed)

    def on_pane_moved(self) -> None:
        if self.groups.item and self.groups.item.cause != self._cause:
            self._cause, self.members.index = self.groups.item.cause, 0
        self._show()

    def on_descendant_focus(self) -> None:
        self.redraw()

    def action_open(self) -> None:
        trial, among = self.chosen_trial(), list(self.members.items)
        self.app.post_message(OpenTrial(self.feed, trial.id, self._cause, among))

    def action_unreviewed(self) -> None:
        """The next such trial of the group while its trials have the focus, and else the next such group."""
        here, groups = (self.groups.index, self.members.index), self.groups.items
        by_group = self.focused is self.groups
        waiting = (
            (place, member)
            for place in (*range(here[0], len(groups)), *range(here[0]))
            if groups[place].cause in self._undecided or (place == here[0] and not by_group)
            for member, trial in enumerate(groups[place].trials)
            if trial not in groups[place].reviewed
        )
        if (first := next(waiting, None)) is None:
            self.tell("Every failure has been reviewed.")
            return
        onward = (
            each for each in chain([first], waiting) if each[0] != here[0] or (not by_group and each > here)
        )
        place, member = next(onward, first)
        self._cause = groups[place].cause
        self._show(member=member)

    def _next_step(self) -> str:
        return "space: next, " if self._undecided else "all reviewed, "

    def _plan(self) -> None:
        """The order takes no account of labels, so no row moves as they are given."""
        self._planned = groups = self.live_run.groups
        ordered = triage_order(groups)
        self._needed = {group.cause for group in ordered}
        self._undecided = {group.cause for group in undecided(ordered)}
        self.groups.items = [*ordered, *(group for group in groups if group.cause not in self._needed)]
        done = {trial for group in groups for trial in group.reviewed}
        self._progress = len(done), len({trial for group in groups for trial in group.trials})

    def _show(self, changed: bool = False, member: int | None = None) -> None:
        if self._planned is not self.live_run.groups:
            self._plan()
        causes = [group.cause for group in self.groups.items]
        self.groups.show(self.groups.items, causes.index(self._cause) if self._cause in causes else None)
        left = f"{counted(len(self._undecided), 'decision')} left · space: next"
        self.groups.entitle("Causes, worst first", left if self._undecided else "")
        group = self.groups.item
        self._cause = group.cause if group else None
        trials = [trial for trial in group.trials if trial in self.live_run.trials] if group else []
        self.members.show(trials, member)
        self.preview.aim_at(self.current(), changed=changed, cause=self._cause)
        self.redraw()

    def _group_row(self, group: Group, width: int) -> Line:
        line = group_row(self.live_run, group, width)
        return line if group.cause in self._needed else [(text, "muted") for text, _ in line]

    def _member_row(self, trial: str, width: int) -> Line:
        summary = self.live_run.trials[trial]
        facts = ("silent · " if summary.silent else "") + counted(
            summary.discrepancies, "discrepancy", "discrepancies"
        )
        return spread(trial_row(summary), [(facts, "muted")] if width > 50 else [], width)

    def _whole_cause(self, width: int, _height: int) -> list[Line]:
        """A narrow list cuts it short."""
        return [clip(cause_spans(self._cause, width), width) if self._cause else []]

    def _summary(self, width: int, _height: int) -> list[Line]:
        trial = self.current()
        whole = f"the group of {len(self.members.items):,}"
        aim = (
            [
                ("labels go to ", "muted"),
                (whole if self.focused is self.groups else trial_name(trial), "agent"),
            ]
            if trial
            else []
        )
        return [spread(reviewed(*self._progress, width // 2), aim, width)]
