"""Failures grouped by cause, so that one decision settles many."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from inspector.actions import bindings_of
from inspector.drawing.figures import reviewed
from inspector.drawing.lines import Line, spread
from inspector.drawing.marks import trial_name, trial_row
from inspector.drawing.rows import group_row
from inspector.models.board import News
from inspector.models.feed import Feed
from inspector.screens.fixing import Fixing
from inspector.screens.reviewing import Reviewing
from inspector.text import counted
from inspector.widgets.canvas import Banner
from inspector.widgets.preview import Preview
from inspector.widgets.rows import Rows
from recorder.errors import BadInput
from recorder.judging.causes import Cause
from recorder.records import TrialSummary
from recorder.review.queue import Group


class QueueScreen(Reviewing, Fixing):
    PLACE = "queue"
    ABOUT = (
        "Failures with the same kind, path pattern and tool form a group, worst first. On the left a label "
        "goes to the whole group; in the list of its trials, to that trial alone."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, feed: Feed, cause: Cause | None = None) -> None:
        super().__init__(feed)
        nothing = "Nothing to review: no trial has failed."
        self.groups: Rows[Group] = Rows("Causes, worst first", self._group_row, "groups", nothing)
        self.members: Rows[str] = Rows("Its trials", self._member_row, "members")
        self.preview = Preview(feed)
        self._cause = cause

    def body(self) -> ComposeResult:
        yield Banner(self._strap, "strap")
        yield Horizontal(self.groups, Vertical(self.members, self.preview))

    def whereabouts(self) -> Line:
        return self.below("queue")

    def current(self) -> TrialSummary | None:
        return self.board.trials.get(self.members.item or "")

    def label_target(self) -> Group:
        if (group := self.groups.item) is None:
            raise BadInput("There is nothing to label.")
        return group if self.focused is self.groups else Group(group.cause, [self.chosen_trial().id])

    def on_mount(self) -> None:
        self._show()

    async def hear(self, news: News) -> None:
        self._show(changed=self.members.item in news.changed)

    def on_pane_moved(self) -> None:
        if self.groups.item and self.groups.item.cause != self._cause:
            self._cause, self.members.index = self.groups.item.cause, 0
        self._show()

    def on_descendant_focus(self) -> None:
        self.redraw()

    async def action_open(self) -> None:
        trial, among = self.chosen_trial(), list(self.members.items)
        await self.inspector.navigator.open_trial(self.feed, trial.id, self._cause, among)

    def action_unreviewed(self) -> None:
        """The next such trial of the group while its trials have the focus, and else the next such group."""
        here, groups = (self.groups.index, self.members.index), self.groups.items
        waiting = [
            (place, member)
            for place, group in enumerate(groups)
            for member, trial in enumerate(group.trials)
            if trial not in group.reviewed
        ]
        if not waiting:
            self.inspector.tell("Every failure has been reviewed.")
            return
        depth = 1 if self.focused is self.groups else 2
        place, self.members.index = next(
            (each for each in waiting if each[:depth] > here[:depth]), waiting[0]
        )
        self._cause = groups[place].cause
        self._show()

    def _show(self, changed: bool = False) -> None:
        causes = [group.cause for group in self.board.groups]
        self.groups.show(self.board.groups, causes.index(self._cause) if self._cause in causes else None)
        group = self.groups.item
        self._cause = group.cause if group else None
        self.members.show([trial for trial in group.trials if trial in self.board.trials] if group else [])
        self.preview.aim_at(self.current(), changed=changed, cause=self._cause)
        self.redraw()

    def _group_row(self, group: Group, width: int) -> Line:
        return group_row(self.board, group, width)

    def _member_row(self, trial: str, width: int) -> Line:
        summary = self.board.trials[trial]
        facts = "silent · " * summary.silent + counted(summary.discrepancies, "discrepancy", "discrepancies")
        return spread(trial_row(summary), [(facts, "muted")] * (width > 50), width)

    def _strap(self, width: int, _height: int) -> list[Line]:
        groups, trial = self.board.groups, self.current()
        failed = {each for group in groups for each in group.trials}
        done = {each for group in groups for each in group.reviewed}
        whole = f"the group of {len(self.members.items):,}"
        aim = (
            [
                ("labels go to ", "muted"),
                (whole if self.focused is self.groups else trial_name(trial), "agent"),
            ]
            if trial
            else []
        )
        return [spread(reviewed(len(done), len(failed), width // 2), aim, width)]
