"""Failures in groups, by path or by why, so that one decision settles many."""

from dataclasses import replace
from itertools import chain

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from inspector.actions import bindings_of
from inspector.drawing.lines import Line, clip, spread
from inspector.drawing.marks import SUSPECT, cause_spans, trial_name, trial_row
from inspector.drawing.run import group_row, reviewed, standings
from inspector.messages import OpenTrial
from inspector.models.live_run import RunFeed, RunUpdate
from inspector.models.triage_order import TriagePlan
from inspector.screens.actions.filtering import FilterActions
from inspector.screens.actions.fixing import FixActions
from inspector.screens.actions.reviewing import ReviewActions
from inspector.screens.base import RunScreenBase
from inspector.widgets.canvas import Banner
from inspector.widgets.pane import RowList
from inspector.widgets.preview import Preview
from recorder.errors import BadInput
from recorder.judging.causes import Cause
from recorder.records.runs import TrialSummary
from recorder.review.queue import Group
from recorder.text import counted


class QueueScreen(RunScreenBase):
    PLACE = "queue"
    ABOUT = (
        "Failures with the same kind, path pattern and tool form a group; b groups them by why instead. A "
        "group is known once it has an escalation, and regressed if that was fixed before this run. Label or "
        "escalate a group, press space for the next, and go on until no decision is left. A trial can be in "
        "several groups, and one label marks it as reviewed, so groups that need no decision come last. In "
        "the list of groups a label goes to the whole group; in the list of its trials, to that trial alone."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, feed: RunFeed, cause: Cause | None = None) -> None:
        super().__init__(feed)
        self.groups: RowList[Group] = RowList("", self._group_row, "groups")
        self.members: RowList[str] = RowList("Its trials", self._member_row, "members")
        self.preview = Preview(feed)
        self._cause = cause
        self._planned: list[Group] | None = None
        self._plan = TriagePlan([], {})
        ReviewActions(self, self._label_target, self._next_step)
        FixActions(self)
        FilterActions(self, lambda: self.set_focus(self.groups))

    def body(self) -> ComposeResult:
        yield Banner(self._summary, "summary")
        yield Banner(self._whole_cause, "cause")
        yield Container(self.groups, Vertical(self.members, self.preview, id="group"), id="queue")

    def breadcrumb(self) -> Line:
        return self.below("queue")

    def current(self) -> TrialSummary | None:
        return self.live_run.trials.get(self.members.item or "")

    def offers(self, action: str) -> bool:
        by_why = self.live_run.by_why
        return {"by_why": not by_why, "by_path": by_why}.get(action, True)

    def on_mount(self) -> None:
        self._show()

    def on_unmount(self) -> None:
        self.live_run.by_why = False  # it reads every failure, so only while it is in view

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
        self.app.post_message(OpenTrial(self.feed, trial.id, self._path_cause(), among))

    async def action_by_why(self) -> None:
        self.groups.entitle("Reading each failure…")
        await self._regroup(by_why=True)

    async def action_by_path(self) -> None:
        await self._regroup(by_why=False)

    def action_unreviewed(self) -> None:
        """The next such trial of the group while its trials have the focus, and else the next such group."""
        here, groups = (self.groups.index, self.members.index), self.groups.items
        by_group = self.focused is self.groups
        waiting = (
            (place, member)
            for place in (*range(here[0], len(groups)), *range(here[0]))
            if groups[place].cause in self._plan.undecided or (place == here[0] and not by_group)
            for member, trial in enumerate(groups[place].trials)
            if trial not in groups[place].reviewed
        )
        if (first := next(waiting, None)) is None:
            known = " or is known" if self._plan.reviewed < self._plan.failures else ""
            self.tell(f"Every failure has been reviewed{known}.")
            return
        onward = (
            each for each in chain([first], waiting) if each[0] != here[0] or (not by_group and each > here)
        )
        place, member = next(onward, first)
        self._cause = groups[place].cause
        self._show(member=member)

    async def _regroup(self, by_why: bool) -> None:
        self.live_run.by_why = by_why
        await self.feed.read_again()
        self.set_class(by_why, "-by-why")
        self._cause, self.groups.index = None, 0
        self.set_focus(self.groups)
        self._show(member=0)

    def _label_target(self) -> Group:
        if (group := self.groups.item) is None:
            raise BadInput("There is nothing to label.")
        return group if self.focused is self.groups else replace(group, trials=[self.chosen_trial().id])

    def _next_step(self) -> str:
        return "space: next, " if self._plan.undecided else "all reviewed, "

    def _path_cause(self) -> Cause | None:
        return None if self.groups.item is None or self.groups.item.by_why else self._cause

    def _show(self, changed: bool = False, member: int | None = None) -> None:
        live_run, queue = self.live_run, self.live_run.queue
        by_why = queue.by_why if live_run.by_why else None
        if self._planned is not (groups := queue.groups if by_why is None else by_why):
            self._planned, self._plan = groups, TriagePlan(groups, queue.first_standing)
        causes = [group.cause for group in self._plan.groups]
        self.groups.empty = (
            f"No failure matches {queue.query}. / changes the filter."
            if queue.query
            else "Nothing to review: no trial has failed."
        )
        self.groups.show(self._plan.groups, causes.index(self._cause) if self._cause in causes else None)
        left = f"{counted(len(self._plan.undecided), 'decision')} left · space: next"
        title = "By path" if by_why is None else "By why"
        if self.has_class("-narrow"):
            title += f" · {self._plan.reviewed:,} of {self._plan.failures:,} reviewed"
        self.groups.entitle(title, left if self._plan.undecided else "")
        group, here = self.groups.item, self.members.item
        self._cause = group.cause if group else None
        trials = [trial for trial in group.trials if trial in live_run.trials] if group else []
        if member is None and here in trials and self.members.index:  # others may have arrived above it
            member = trials.index(here)
        self.members.show(trials, member)
        self.preview.aim_at(self.current(), changed=changed, cause=self._path_cause())
        self.redraw()

    def _group_row(self, group: Group, width: int) -> Line:
        line = group_row(self._plan.groups, group, width)
        return line if group.cause in self._plan.needed else [(text, "muted") for text, _ in line]

    def _member_row(self, trial: str, width: int) -> Line:
        summary = self.live_run.trials[trial]
        facts = ("silent · " if summary.silent else "") + counted(
            summary.discrepancies, "discrepancy", "discrepancies"
        )
        suspect = [SUSPECT] if summary.task in self.live_run.suspects else []
        return spread(trial_row(summary) + suspect, [(facts, "muted")] if width > 50 else [], width)

    def _whole_cause(self, width: int, _height: int) -> list[Line]:
        """A narrow list cuts it short."""
        if (group := self.groups.item) is None:
            return []
        return [clip([(group.words, "")] if group.by_why else cause_spans(group.cause, width), width)]

    def _summary(self, width: int, _height: int) -> list[Line]:
        trial, left = self.current(), standings(self._plan.groups)
        if width > 100:
            left += [("    ", ""), *reviewed(self._plan.reviewed, self._plan.failures, width // 3)]
        if trial is None:
            return [left]
        aim = (
            f"the group of {len(self.members.items):,}" if self.focused is self.groups else trial_name(trial)
        )
        return [spread(left, [("labels go to ", "muted"), (aim, "agent")], width)]
