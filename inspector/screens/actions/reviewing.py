"""Labelling, undoing and ruling, on whatever a screen has selected."""

import asyncio
from collections.abc import Callable
from typing import cast

from inspector.drawing.lines import plain
from inspector.drawing.marks import cause_spans, trial_name
from inspector.messages import OpenDisputes
from inspector.models.review_session import Subject
from inspector.screens.base import RunScreenBase, SharedActions
from inspector.screens.dialogs import Answers, Field, Form
from inspector.text import counted
from recorder.records.labels import LABELS, SEVERITIES, LabelName, Severity
from recorder.records.runs import Ruled
from recorder.review.decisions import give_ruling
from recorder.review.queue import Group


class ReviewActions(SharedActions):
    NAME = "review"

    def __init__(
        self,
        screen: RunScreenBase,
        label_target: Callable[[], Subject | Group | None] = lambda: None,
        next_step: Callable[[], str] = str,
    ) -> None:
        """With no `label_target`, labels go to the chosen trial. `next_step` gives a hint after a label."""
        super().__init__(screen)
        self._target, self._next_step = label_target, next_step

    def label_target(self) -> Subject | Group:
        if target := self._target():
            return target
        trial = self.screen.chosen_trial()
        return Subject(trial.id, None, None, trial_name(trial))

    async def action_label(self, name: LabelName) -> None:
        await self._label(self.label_target(), name)

    async def action_label_form(self) -> None:
        target, own = self.label_target(), None
        if isinstance(target, Subject):
            own = await asyncio.to_thread(self.review.own_label, self.live_run.run, target)
        fields = [
            Field("label", (own and own.label) or "", LABELS),
            Field("severity", (own and own.severity) or "", ("none", *SEVERITIES)),
            Field("note", (own and own.note) or "", hint="What should the next person know?"),
        ]

        async def submit(given: Answers) -> None:
            severity = None if given["severity"] == "none" else cast(Severity, given["severity"])
            await self._label(target, cast(LabelName, given["label"]), severity, given["note"] or None)

        self.app.push_screen(Form(f"Label {_words(target)}", fields, submit, f"As {self.review.reviewer}."))

    async def action_undo(self) -> None:
        undone = await asyncio.to_thread(self.review.undo)
        await self.feed.catch_up()
        self.screen.tell(f"Took back {counted(undone, 'label')}" if undone else "Nothing to undo")

    async def action_rule(self) -> None:
        reviewed = await self.feed.reviewed(self.screen.chosen_trial().id)
        summary = reviewed.trial.summary

        async def submit(given: Answers) -> None:
            ruling = cast(Ruled, given["verdict"]), given["why"], self.review.reviewer
            await asyncio.to_thread(give_ruling, self.review.store, reviewed.trial, *ruling)
            await self.feed.catch_up()
            self.screen.tell(f"{trial_name(summary)} is ruled {given['verdict']}")

        fields = [Field("verdict", summary.ruling or summary.verdict, ("pass", "fail")), Field("why")]
        about = [f"≠ {reason}" for reason in reviewed.disputes[:6]]
        about.append(f"The machine's verdict, {summary.verdict}, stays beside your ruling.")
        self.app.push_screen(Form(f"Rule on {trial_name(summary)}", fields, submit, "\n".join(about), "rule"))

    def action_disputes(self) -> None:
        self.app.post_message(OpenDisputes(self.feed))

    async def _label(
        self,
        target: Subject | Group,
        name: LabelName,
        severity: Severity | None = None,
        note: str | None = None,
    ) -> None:
        await asyncio.to_thread(self.review.label, self.live_run.run, target, name, severity, note)
        await self.feed.catch_up()
        self.screen.tell(f"⚑ {name} ({self._next_step()}u undoes it): {_words(target)}")


def _words(target: Subject | Group) -> str:
    if isinstance(target, Subject):
        return target.words
    return f"{plain(cause_spans(target.cause))} in {counted(len(target.trials), 'trial')}"
