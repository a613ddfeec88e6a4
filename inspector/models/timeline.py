"""A trial's timeline, and the reviewer's place in it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, assert_never

from inspector.models.review_session import Subject
from inspector.models.reviewed_trial import ReviewedTrial
from recorder.judging.causes import Cause, cause_of
from recorder.records.events import Called, Noted, Returned, Said
from recorder.records.runs import Step, TrialRecord
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import to_text

Scope: TypeAlias = Literal["discrepancy", "step", "trial"]


class Entry(NamedTuple):
    kind: str
    """task, system, user, assistant, model, reasoning, call, note or streaming."""
    step: int
    """The last step made by then, whose state is the one to show."""
    text: str = ""
    call: Step | None = None
    said: Said | None = None
    """On the first entry that a model's reply gave, for its time and tokens."""

    @property
    def whole_text(self) -> str:
        if self.call is None:
            return self.text
        called, returned = self.call.called, self.call.returned
        return f"{called.tool} {to_text(called.args)}\n{returned.text if returned else ''}"


def entries_of(trial: TrialRecord) -> Iterator[Entry]:
    yield Entry("task", 0, trial.task.instructions or trial.task.system or trial.task.prompt)
    step, unshown, calls = 0, None, iter(trial.steps)
    for event in trial.events:
        match event:
            case Said():
                unshown = event
                speaker = "model" if event.relayed else event.role
                for kind, text in (("reasoning", event.reasoning), (speaker, event.text)):
                    if text:
                        yield Entry(kind, step, text, said=unshown)
                        unshown = None
            case Called():
                step += 1
                yield Entry("call", step, call=next(calls), said=unshown)
                unshown = None
            case Noted():
                yield Entry("note", step, event.text)
            case Returned():
                pass  # it is shown with its call
            case _:
                assert_never(event)


class Cursor:
    """Opens on the call behind the worst discrepancy, or behind the first with a given cause."""

    def __init__(self, reviewed: ReviewedTrial, cause: Cause | None = None) -> None:
        self.index = 0
        self.discrepancy: Discrepancy | None = None
        self.scope: Scope = "trial"
        self.following = reviewed.trial.summary.verdict == "running"
        self.matches: list[int] = []
        self.renew(reviewed)
        found = reviewed.trial.judgement.discrepancies
        self.index = len(self.entries) - 1
        if found:
            self.choose(next((each for each in found if cause_of(each) == cause), found[0]))
            self.go_to_step(self.discrepancy.step if self.discrepancy else None)

    def renew(self, reviewed: ReviewedTrial) -> None:
        """The same trial, read again. The place is kept unless the trial is being followed."""
        self.reviewed, self.entries = reviewed, list(entries_of(reviewed.trial))
        self._rows = {entry.step: row for row, entry in enumerate(self.entries) if entry.call} | {0: 0}
        found, chosen = reviewed.trial.judgement.discrepancies, self.discrepancy
        self.discrepancy = next((each for each in found if chosen and each.id == chosen.id), None)
        if self.discrepancy is None and found:
            self.choose(found[0])
        elif self.discrepancy is None and self.scope == "discrepancy":
            self.scope = "trial"
        self.stream("")
        self.following &= reviewed.trial.summary.verdict == "running"

    def stream(self, text: str) -> None:
        """Shows the reply that is still arriving, after the last entry."""
        if self.entries[-1].kind == "streaming":
            self.entries.pop()
        if text:
            self.entries.append(Entry("streaming", self.entries[-1].step, text))
        last = len(self.entries) - 1
        self.index = last if self.following else min(self.index, last)

    @property
    def entry(self) -> Entry:
        return self.entries[self.index]

    @property
    def step(self) -> int:
        return self.entry.step

    def go_to(self, index: int) -> None:
        self.index = max(0, min(index, len(self.entries) - 1))
        self.following &= self.index == len(self.entries) - 1
        blamed = self.reviewed.blamed.get(self.step, []) if self.entry.call else []
        if blamed and self.discrepancy not in blamed:
            self.discrepancy = blamed[0]

    def go_to_step(self, step: int | None) -> None:
        """None stands for the end of the trial."""
        last = len(self.entries) - 1
        self.go_to(last if step is None else self._rows.get(max(step, 0), last))

    def move_steps(self, by: int) -> None:
        past_the_call = by < 0 and not self.entry.call
        self.go_to_step(self.step + by + past_the_call)

    def choose(self, found: Discrepancy) -> None:
        self.discrepancy, self.scope = found, "discrepancy"

    def next_discrepancy(self, by: int) -> None:
        if self.discrepancy:
            found = self.reviewed.trial.judgement.discrepancies
            chosen = found[(found.index(self.discrepancy) + by) % len(found)]
            self.choose(chosen)
            self.go_to_step(chosen.step)

    def search(self, text: str) -> None:
        wanted = text.casefold()
        rows = enumerate(self.entries) if wanted else ()
        self.matches = [row for row, entry in rows if wanted in entry.whole_text.casefold()]

    def next_match(self, by: int) -> None:
        rows = self.matches[::by]
        self.go_to(next((row for row in rows if (row - self.index) * by > 0), rows[0]))

    def next_scope(self) -> None:
        scopes: list[Scope] = ["discrepancy", "step", "trial"] if self.discrepancy else ["step", "trial"]
        self.scope = scopes[(scopes.index(self.scope) + 1) % len(scopes)]

    def subject(self) -> Subject:
        """What a label would be given to."""
        if self.scope == "discrepancy" and (found := self.discrepancy):
            return Subject(
                self.reviewed.id, found.id, None, f"{found.kind} {found.path or found.pattern or ''}".strip()
            )
        if self.scope == "step":
            return Subject(self.reviewed.id, None, self.step, f"step {self.step}")
        return Subject(self.reviewed.id, None, None, "the whole trial")
