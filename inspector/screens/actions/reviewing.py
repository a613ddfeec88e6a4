"""Labelling, escalating, ruling and correcting a cause, on whatever a screen has selected."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from inspector.drawing.lines import prose
from inspector.drawing.marks import trial_name
from inspector.drawing.run import ruled_figures
from inspector.models.review_session import Subject
from inspector.models.timeline import Cursor
from inspector.screens.base import RunScreenBase, SharedActions
from inspector.screens.dialogs import Answers, Field, Form, Sheet
from recorder.diagnosis.evidence import KIND_IN_WORDS, PARTIES
from recorder.errors import BadInput
from recorder.records.labels import LABELS, SEVERITIES, Label, LabelName, Party, current_labels, parse_label
from recorder.records.runs import Ruled
from recorder.review.queue import Group
from recorder.review.report import report_of
from recorder.text import counted, one_line

_MOST_WORDS = 8
_MOST_REASONS = 6
_MEANINGS: dict[str, str] = {
    "agent_error": "The agent did it wrong.",
    "user_fault": "The simulated user strayed from its instructions.",
    "environment_fault": "A tool or its data failed.",
    "check_wrong": "The check is at fault.",
    "acceptable": "It is not as expected, but it is fine.",
}
_NO_SEVERITY = "none"
_BLIND = "A blind review shows no figures, since they come from others' labels too."


class ReviewActions(SharedActions):
    NAME = "review"

    def __init__(
        self,
        screen: RunScreenBase,
        target: Callable[[], Subject | Group | None] = lambda: None,
        cursor: Callable[[], Cursor] | None = None,
    ) -> None:
        """With no `target`, decisions go to the chosen trial. `cursor` is for a screen inside a trial."""
        super().__init__(screen)
        self._target, self._cursor = target, cursor

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "correct" or bool(self._cursor and self._cursor().reviewed.why.cause)

    def target(self) -> Subject | Group:
        if target := self._target():
            return target
        trial = self.screen.chosen_trial()
        return Subject(trial.id, None, None, trial_name(trial))

    async def action_label(self, name: LabelName) -> None:
        target = self.target()

        async def give(_: object = None) -> None:
            await asyncio.to_thread(self.review.label, self.live_run.run, target, name)
            await self._done(f"⚑ {name}", _words(target))

        if isinstance(target, Group) and len(target.trials) > 1:
            about = f"{self._reach(target, name)}\n{_MEANINGS[name]}"
            self.app.push_screen(Form(f"Label {_words(target)}", [], give, about, "label", quick=True))
        else:
            await give()

    async def action_label_form(self) -> None:
        target, run = self.target(), self.live_run.run
        about = self._reach(target, "a label")
        own = await asyncio.to_thread(self.review.own_label, run, target)
        used = Counter(
            each.detail for each in current_labels(await asyncio.to_thread(self.review.visible_labels, run))
        )
        if words := [word for word, _ in used.most_common() if word][:_MOST_WORDS]:
            about += f" Words in use: {', '.join(words)}."
        fields = [
            Field("label", (own and own.label) or "", _MEANINGS),
            _severity_field(own),
            Field("note", (own and own.note) or "", hint="What should the next person know?"),
            Field("word", (own and own.detail) or "", hint="your team's own, such as never_looked_up"),
        ]

        async def submit(given: Answers) -> None:
            name, detail = parse_label("/".join(filter(None, [given["label"], given["word"]])))
            # In a group, a field that was left alone keeps what each trial's label has.
            edited = _optional({f.name: given[f.name] for f in fields[1:3] if given[f.name] != f.value})
            await asyncio.to_thread(self.review.label, run, target, name, detail=detail, **edited)
            await self._done(f"⚑ {name}/{detail}" if detail else f"⚑ {name}", _words(target))

        self.app.push_screen(Form(f"Label {_words(target)}", fields, submit, about, quick=True))

    async def action_escalate(self) -> None:
        target, run, reviewer = self.target(), self.live_run.run, self.review.reviewer
        preview = await asyncio.to_thread(self.review.preview_escalation, run, target)
        own = await asyncio.to_thread(self.review.own_label, run, target)
        naming = [Field("title", preview.title), Field("owner", hint="who must act, if you know")]
        fields = [
            *([] if preview.joins else naming),
            _severity_field(own),
            Field("note", (own and own.note) or "", hint="added to its history"),
        ]

        async def submit(given: Answers) -> None:
            changed = await asyncio.to_thread(self.review.escalate, run, target, **_optional(given))
            did, escalation = "Opened" if changed.opened else "Joined", changed.escalation
            await self._done(f"{did} escalation {escalation.id}", escalation.title, changed.problems)

        about, verb = f"{preview.in_words} As {reviewer}.", "join" if preview.joins else "escalate"
        self.app.push_screen(Form(f"Escalate {_words(target)}", fields, submit, about, verb, quick=True))

    async def action_rule(self) -> None:
        reviewer, run = self.review.reviewer, self.live_run.run
        reviewed = await self.feed.reviewed(self.screen.chosen_trial().id)
        summary, name = reviewed.trial.summary, trial_name(reviewed.trial.summary)

        async def submit(given: Answers) -> None:
            if given["verdict"] == "withdraw":
                problems = await asyncio.to_thread(self.review.withdraw_ruling, run, summary.id, given["why"])
                await self._done("Withdrew the ruling", name, problems)
                return
            stands = next((each for each in LABELS if each == given.get("stands")), None)
            ruling = cast(Ruled, given["verdict"]), given["why"], stands
            problems = await asyncio.to_thread(self.review.rule, run, reviewed.trial, *ruling)
            await self._done(f"§ ruled {given['verdict']}", name, problems)

        verdicts = ("pass", "fail", "withdraw") if summary.ruling else ("pass", "fail")
        fields = [Field("verdict", summary.ruling or summary.verdict, verdicts), Field("why")]
        if given := list(dict.fromkeys(label.label or "" for label in reviewed.labels)):
            upheld = reviewed.rulings[-1].label if reviewed.rulings else None
            fields.append(
                Field("stands", upheld if upheld and upheld in given else "no label", ("no label", *given))
            )
        about = [f"≠ {reason}" for reason in reviewed.disputes[:_MOST_REASONS]]
        about.append(f"As {reviewer}. The machine's verdict, {summary.verdict}, stays beside your ruling.")
        self.app.push_screen(Form(f"Rule on {name}", fields, submit, "\n".join(about), "rule", quick=True))

    def action_correct(self) -> None:
        """Makes the line at the cursor the place where the trial went wrong."""
        assert self._cursor
        cursor, reviewer = self._cursor(), self.review.reviewer
        entry, reviewed = cursor.entry, cursor.reviewed
        step = entry.step if entry.call or entry.kind == "task" else None
        if step is None and entry.message is None:
            raise BadInput("Move to the message or the call where it went wrong, and press x there.")
        place = f"message {entry.message}" if step is None else f"step {step}" if step else "the task"
        ours = next((e for e in reviewed.why.evidence if (e.step, e.message) == (step, entry.message)), None)
        speaker = {"user": "user", "task": "task", "system": "task"}.get(entry.kind, "agent")
        fields = [
            Field("kind", ours.kind if ours else "", KIND_IN_WORDS),
            Field("party", speaker, PARTIES),
            Field("note", hint="what went wrong, in your words"),
        ]

        async def submit(given: Answers) -> None:
            cause = self.live_run.run, reviewed.id, given["kind"], cast(Party, given["party"])
            where: dict[str, Any] = {"step": step, "message": entry.message, "note": given["note"] or None}
            problems = await asyncio.to_thread(self.review.set_cause, *cause, **where)
            await self._done(f"The cause is {given['kind']} at {place}", "the queue follows it", problems)

        about = f"“{one_line(entry.whole_text, 130)}”\nAs {reviewer}. Your cause stands in place of ours."
        self.app.push_screen(Form(f"It went wrong at {place}", fields, submit, about, quick=True))

    async def action_progress(self) -> None:
        report = (
            None
            if self.review.blind
            else await asyncio.to_thread(report_of, self.review.store, self.live_run.run)
        )
        self.app.push_screen(
            Sheet("Review", partial(ruled_figures, report) if report else partial(prose, _BLIND))
        )

    def _reach(self, target: Subject | Group, label: str) -> str:
        if isinstance(target, Subject):
            return f"As {self.review.reviewer}."
        return f"This gives {label} to {counted(len(target.trials), 'trial')}, as {self.review.reviewer}."

    async def _done(self, did: str, to: str, problems: Sequence[str] = ()) -> None:
        await self.feed.read_again()
        self.screen.report(f"{did} (u undoes it): {to}", problems)


def _severity_field(own: Label | None) -> Field:
    return Field("severity", (own and own.severity) or _NO_SEVERITY, (_NO_SEVERITY, *SEVERITIES))


def _optional(given: Answers) -> dict[str, Any]:
    """A form's answers, with None for those that were left empty."""
    return {
        name: None if not value or (name, value) == ("severity", _NO_SEVERITY) else value
        for name, value in given.items()
    }


def _words(target: Subject | Group) -> str:
    return (
        target.words
        if isinstance(target, Subject)
        else f"{counted(len(target.trials), 'trial')}: {target.title}"
    )
