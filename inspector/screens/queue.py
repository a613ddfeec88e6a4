"""Failures in groups, by why or by path, so that one decision settles many. Disputes wait here too."""

from dataclasses import replace

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from inspector.actions import bindings_of
from inspector.drawing.lines import Line, spread
from inspector.drawing.marks import SUSPECT, trial_name, trial_row
from inspector.drawing.run import decided, standings
from inspector.messages import OpenTrial
from inspector.models.live_run import RunFeed, RunUpdate, awaits_ruling
from inspector.models.places import Place
from inspector.models.review_session import Subject
from inspector.screens.actions.filtering import FilterActions, FilterForm
from inspector.screens.actions.fixing import FixActions
from inspector.screens.actions.reviewing import ReviewActions
from inspector.screens.base import RunScreenBase
from inspector.widgets.canvas import Banner
from inspector.widgets.failures import DISPUTES, FailureGroups
from inspector.widgets.pane import Pane, RowList
from inspector.widgets.preview import Preview
from recorder.errors import BadInput
from recorder.judging.symptoms import Signature
from recorder.records.runs import TrialSummary
from recorder.review.queue import Group
from recorder.text import counted


class QueueScreen(RunScreenBase):
    PLACE = "queue"
    ABOUT = (
        "Failures with one cause and tool form a group. Escalate or label it, and press space for the next. "
        "← and → go through its trials, and after tab a decision goes to one trial. A group is known once "
        "it has an escalation. Disputes and ungraded trials wait in the first row for a ruling."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, feed: RunFeed, group: Signature | None = None, trial: str | None = None) -> None:
        """It opens on `group`, or on the group that holds `trial`, or else on the first to decide."""
        super().__init__(feed)
        self.groups = FailureGroups(self.live_run, with_disputes=True)
        self.members: RowList[str] = RowList("Its trials", self._member_row, "members")
        self.preview = Preview(feed)
        self._wanted = group, trial
        ReviewActions(self, self._target)
        FixActions(self)
        self._filter = FilterActions(self, lambda: self.set_focus(self.groups))

    def body(self) -> ComposeResult:
        yield Banner(self._summary, "summary")
        yield Container(self.groups, Vertical(self.members, self.preview, id="group"), id="queue")

    def breadcrumb(self) -> Line:
        return self.below("queue")

    def current(self) -> TrialSummary | None:
        return self.live_run.trials.get(self.members.item or "")

    def place(self, below: Place | None) -> Place:
        on_disputes = self.groups.item is not None and self.groups.item.cause == DISPUTES
        at = self.members.item if self.groups.index or self.members.index else None
        return self.run_place._replace(screen="disputes" if on_disputes else self.PLACE, at=at)

    def on_mount(self) -> None:
        self.groups.renew()
        group, trial = self._wanted
        rows = list(enumerate(self.groups.items))
        wanted = [row for row, each in rows if each.cause == group]
        wanted += [row for row, each in rows if trial in each.trials and each.cause != DISPUTES]
        self._go_to(next(iter(wanted + self.groups.undecided()), 0), trial)

    async def show_update(self, update: RunUpdate) -> None:
        self.groups.renew()
        self._show(changed=self.members.item in update.changed)

    def on_pane_moved(self) -> None:
        self._show()

    def on_pane_sideways(self, moved: Pane.Sideways) -> None:
        self.members.action_move(moved.by)

    def on_descendant_focus(self) -> None:
        self.redraw()

    def action_open(self) -> None:
        trial, among = self.chosen_trial(), list(self.members.items)
        self.app.post_message(OpenTrial(self.feed, trial.id, self._symptom(), among))

    def action_find(self) -> None:
        self.app.push_screen(FilterForm(self._filter))

    async def action_group_by(self) -> None:
        await self.feed.regroup()
        self.set_focus(self.groups)
        self._go_to(next(iter(self.groups.undecided()), 0))

    def action_sort(self) -> None:
        self.tell(self.live_run.sort_groups())
        self.groups.renew()

    def action_undecided(self) -> None:
        """Goes through the group's own trials first where decisions go to one trial."""
        group, here, after = self.groups.item, self.groups.index, self.members.index + 1
        if group and not self._acts_on_group():
            others = [*self.members.items[after:], *self.members.items[: after - 1]]
            if trial := next((each for each in others if each not in group.reviewed), None):
                self._go_to(here, trial)
                return
        if not (rows := self.groups.undecided()):
            self.tell("Nothing is left to decide.")
            return
        failures = [row for row in rows if self.groups.items[row].cause != DISPUTES] or rows
        row = next((row for row in failures if row > here), failures[0])
        group = self.groups.items[row]
        self._go_to(row, next(each for each in group.trials if each not in group.reviewed))

    async def escalation_in_view(self) -> int | None:
        return (self.groups.item and self.groups.item.escalation) or await super().escalation_in_view()

    def _acts_on_group(self) -> bool:
        """The disputed trials share no problem, so they are decided one at a time."""
        group = self.groups.item
        return self.focused is self.groups and group is not None and group.cause != DISPUTES

    def _target(self) -> Group | Subject | None:
        if (group := self.groups.item) is None:
            raise BadInput("There is nothing to decide.")
        if group.cause == DISPUTES:
            return None
        return group if self._acts_on_group() else replace(group, trials=[self.chosen_trial().id])

    def _symptom(self) -> Signature | None:
        return None if self.groups.item is None or self.groups.item.by_why else self.groups.item.cause

    def _go_to(self, row: int, trial: str | None = None) -> None:
        self.groups.show(self.groups.items, row)
        self._show(trial=trial or "")

    def _show(self, changed: bool = False, trial: str | None = None) -> None:
        """The cursor stays on its trial while the group holds that, since others may arrive above it."""
        group, trial = self.groups.item, self.members.item if trial is None else trial
        trials = [each for each in group.trials if each in self.live_run.trials] if group else []
        self.members.show(trials, trials.index(trial) if trial in trials else 0)
        self.preview.note = f"{self.members.index + 1:,} of {len(trials):,} · ←→" if len(trials) > 1 else ""
        self.preview.aim_at(self.current(), changed=changed, symptom=self._symptom())
        self.redraw()

    def _member_row(self, trial: str, width: int) -> Line:
        summary = self.live_run.trials[trial]
        if awaits_ruling(summary):
            waiting = "handed off" if summary.end == "handed_off" else "ungraded"
            facts = "disputed" if summary.disputed else waiting, "warn"
        elif summary.ruling:
            facts = f"ruled {summary.ruling}", "accent"
        else:
            facts = counted(summary.discrepancies, "discrepancy", "discrepancies"), "muted"
        suspect = [SUSPECT] if summary.task in self.live_run.suspects else []
        return spread(trial_row(summary) + suspect, [facts], width)

    def _summary(self, width: int, _height: int) -> list[Line]:
        groups, trial = self.live_run.groups, self.current()
        left = standings(groups)
        if width > 100:
            left += [("    ", ""), *decided(groups, width // 3)]
        if trial is None:
            return [left]
        aim = f"the group of {len(self.members.items):,}" if self._acts_on_group() else trial_name(trial)
        return [spread(left, [("labels go to ", "muted"), (aim, "agent")], width)]
