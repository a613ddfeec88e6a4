"""A run's groups of failures, as the run's screen and the queue both list them."""

from inspector.drawing.lines import Line, spread
from inspector.drawing.run import GroupColumns, group_row
from inspector.models.live_run import LiveRun, awaits_ruling
from inspector.widgets.pane import RowList
from recorder.judging.symptoms import Signature
from recorder.review.queue import Group
from recorder.text import counted

DISPUTES = Signature("disputes")
"""Names the row of the trials that wait for a ruling, or have had one."""


class FailureGroups(RowList[Group]):
    def __init__(self, live_run: LiveRun, *, with_disputes: bool = False) -> None:
        super().__init__("", self._row, "groups")
        self._live_run, self._with_disputes = live_run, with_disputes
        self._columns = GroupColumns.fitting([])
        self._disputed: dict[str, None] = {}
        """A trial keeps the place that it had when it was first listed."""

    def renew(self, about: str = "") -> None:
        """`about` stands at the foot of the frame, in place of the number of groups that are left."""
        live_run = self._live_run
        disputes = [self._disputes()] if self._with_disputes else []
        groups = [*(each for each in disputes if each.trials), *live_run.groups]
        self._columns = GroupColumns.fitting(groups)
        self.empty = self._why_empty()
        if self.index or self.has_focus or self._with_disputes:
            self.show_keeping(groups, lambda group: group.cause)
        else:  # nobody has chosen a row, so the list stays at its top as groups arrive
            self.show(groups, 0)
        left = counted(len(self.undecided()), "decision") + " left" if self.undecided() else ""
        title = f"Failures by {'why' if live_run.by_why else 'path'}" + (
            ", filtered" if live_run.query else ""
        )
        self.entitle(title, about or left)

    def undecided(self) -> list[int]:
        """The rows that need a decision. A known problem has had its own."""
        rows = enumerate(self.items)
        return [
            row for row, each in rows if each.standing != "known" and len(each.reviewed) < len(each.trials)
        ]

    def _disputes(self) -> Group:
        live_run = self._live_run
        listed = {each.id: each for each in live_run.in_order() if awaits_ruling(each) or each.ruling}
        self._disputed |= dict.fromkeys(sorted(listed, key=lambda each: not awaits_ruling(listed[each])))
        settled = {trial for trial, summary in listed.items() if not awaits_ruling(summary)}
        return Group(DISPUTES, trials=[each for each in self._disputed if each in listed], reviewed=settled)

    def _why_empty(self) -> str:
        live_run = self._live_run
        if live_run.by_why and live_run.queue.by_why is None:
            return "Reading each failure… b groups them by path at once."
        return f"No failure matches {live_run.query}." if live_run.query else "No trial has failed."

    def _row(self, group: Group, width: int) -> Line:
        if group.cause != DISPUTES:
            return group_row(group, self._columns, width)
        waiting = len(group.trials) - len(group.reviewed)
        title = [
            (f"{len(group.trials):>{self._columns.size},} ", "bold"),
            ("≠ disputed or ungraded", "warn"),
        ]
        return spread(
            title, [(f"{waiting:,} to rule on (R)", "warn") if waiting else ("§ all", "good")], width
        )
