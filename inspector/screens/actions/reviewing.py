"""Labelling, escalating, ruling and undoing, on whatever a screen has selected."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from typing import cast

from inspector.drawing.lines import plain
from inspector.drawing.marks import cause_spans, trial_name
from inspector.messages import OpenDisputes, OpenEscalations
from inspector.models.review_session import Subject
from inspector.screens.base import RunScreenBase, SharedActions
from inspector.screens.dialogs import Answers, Field, Form
from recorder.records.labels import LABELS, SEVERITIES, LabelName, current_labels, parse_label
from recorder.records.runs import Ruled
from recorder.review.escalating import Changed
from recorder.review.queue import Group
from recorder.text import counted

_MOST_WORDS = 8
_MOST_REASONS = 6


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
        target = self.label_target()
        await self._done(
            target, name, await asyncio.to_thread(self.review.label, self.live_run.run, target, name)
        )

    async def action_escalate(self) -> None:
        target, reviewer = self.label_target(), self.review.reviewer

        async def escalate(_: object = None) -> None:
            await self._done(
                target, "", [await asyncio.to_thread(self.review.escalate, self.live_run.run, target)]
            )

        if isinstance(target, Group) and target.by_why and len(target.trials) > 1:
            about = (
                f"An escalation is about one wrong path. As {reviewer}, you open or join one for the worst "
                "discrepancy of each of these trials, so there may be several."
            )
            self.app.push_screen(Form(f"Escalate {_words(target)}", [], escalate, about, "escalate"))
        else:
            await escalate()

    async def action_label_form(self) -> None:
        target, run = self.label_target(), self.live_run.run
        own = await asyncio.to_thread(self.review.own_label, run, target)
        used = Counter(
            each.detail for each in current_labels(await asyncio.to_thread(self.review.visible_labels, run))
        )
        fields = [
            Field("label", (own and own.label) or "", LABELS),
            Field("severity", (own and own.severity) or "none", ("none", *SEVERITIES)),
            Field("note", (own and own.note) or "", hint="What should the next person know?"),
            Field("word", (own and own.detail) or "", hint="your team's own, such as never_looked_up"),
        ]

        async def submit(given: Answers) -> None:
            name, detail = parse_label("/".join(filter(None, [given["label"], given["word"]])))
            # In a group, a field that was left alone keeps what each trial's label has.
            edited = {
                field.name: None
                if given[field.name] == "none" and field.choices
                else given[field.name] or None
                for field in fields[1:3]
                if given[field.name] != field.value
            }
            changed = await asyncio.to_thread(self.review.label, run, target, name, detail=detail, **edited)
            await self._done(target, f"{name}/{detail}" if detail else name, changed)

        about = f"As {self.review.reviewer}."
        if words := [word for word, _ in used.most_common() if word][:_MOST_WORDS]:
            about += f" Words in use: {', '.join(words)}."
        self.app.push_screen(Form(f"Label {_words(target)}", fields, submit, about, quick=True))

    async def action_undo(self) -> None:
        undone = await asyncio.to_thread(self.review.undo)
        await self._show(undone.words, undone.problems)

    async def action_rule(self) -> None:
        reviewer, run = self.review.reviewer, self.live_run.run
        reviewed = await self.feed.reviewed(self.screen.chosen_trial().id)
        summary, name = reviewed.trial.summary, trial_name(reviewed.trial.summary)

        async def submit(given: Answers) -> None:
            if given["verdict"] == "withdraw":
                problems = await asyncio.to_thread(self.review.withdraw_ruling, run, summary.id, given["why"])
                await self._show(f"The ruling on {name} is withdrawn", problems)
                return
            stands = next((each for each in LABELS if each == given.get("stands")), None)
            ruling = cast(Ruled, given["verdict"]), given["why"], stands
            problems = await asyncio.to_thread(self.review.rule, run, reviewed.trial, *ruling)
            await self._show(f"§ ruled {given['verdict']} (u undoes it): {name}", problems)

        verdicts = ("pass", "fail", "withdraw") if summary.ruling else ("pass", "fail")
        fields = [Field("verdict", summary.ruling or summary.verdict, verdicts), Field("why")]
        if given := list(dict.fromkeys(label.label or "" for label in reviewed.labels)):
            upheld = reviewed.rulings[-1].label if reviewed.rulings else None
            fields.append(Field("stands", upheld or "", ("no label", *given)))
        about = [f"≠ {reason}" for reason in reviewed.disputes[:_MOST_REASONS]]
        about.append(f"As {reviewer}. The machine's verdict, {summary.verdict}, stays beside your ruling.")
        self.app.push_screen(Form(f"Rule on {name}", fields, submit, "\n".join(about), "rule", quick=True))

    def action_disputes(self) -> None:
        self.app.post_message(OpenDisputes(self.feed))

    async def action_escalations(self) -> None:
        """Opens on that of what is selected."""
        target, trial, number = self._target(), self.screen.current(), None
        if isinstance(target, Group):
            number = target.escalation
        if trial and not number:
            number = next((each.id for each in (await self.feed.reviewed(trial.id)).escalations), None)
        self.app.post_message(OpenEscalations(number))

    async def _done(self, target: Subject | Group, label: str, changed: Sequence[Changed]) -> None:
        await self.feed.read_again()  # before the next step is known
        said = [f"⚑ {label}"] if label else []
        if len(numbers := {each.escalation.id for each in changed}) > 1:
            said.append(f"{len(numbers)} escalations")
        elif changed:
            said.append(
                f"{'opened' if changed[0].opened else 'joined'} escalation {changed[0].escalation.id}"
            )
        hints = f"{'I: assign, ' if changed else ''}{self._next_step()}u undoes it"
        problems = [problem for each in changed for problem in each.problems]
        self.screen.report(f"{', '.join(said)} ({hints}): {_words(target)}", problems)

    async def _show(self, words: str, problems: Sequence[str]) -> None:
        await self.feed.read_again()
        self.screen.report(words, problems)


def _words(target: Subject | Group) -> str:
    if isinstance(target, Subject):
        return target.words
    cause = f"“{target.words}”" if target.by_why else plain(cause_spans(target.cause))
    return f"{cause} in {counted(len(target.trials), 'trial')}"
