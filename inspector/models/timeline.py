"""A trial's timeline, and the reviewer's place in it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, assert_never

from inspector.models.matching import holds
from inspector.models.review_session import Subject
from inspector.models.reviewed_trial import ReviewedTrial
from recorder.diagnosis.evidence import Evidence
from recorder.judging.symptoms import Signature, symptom_of
from recorder.records.events import Called, ChangedOutside, Noted, Returned, Said
from recorder.records.runs import Step, TrialRecord
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import to_text
from recorder.state.summary import Summary
from recorder.wording.discrepancies import CallGroup, Listed, by_call, first_of

Scope: TypeAlias = Literal["discrepancy", "step", "trial"]


class Entry(NamedTuple):
    kind: str
    """One of task, system, user, assistant, model, reasoning, call, outside, note and streaming."""
    step: int
    """The last step made by then, whose state is the one to show."""
    text: str = ""
    call: Step | None = None
    said: Said | None = None
    """The model's reply, for its time and tokens. Only the first entry that the reply gave has it."""
    message: int | None = None
    """Its index among the messages of `show`, by which evidence points to it."""
    agent: str = ""
    """The sub-agent that it belongs to."""
    outside: ChangedOutside | None = None

    @property
    def whole_text(self) -> str:
        if self.call is None:
            return self.text
        called, returned = self.call.called, self.call.returned
        answers = [returned.text, returned.replayed or ""] if returned else []
        return "\n".join([called.tool, to_text(called.args), *answers])


def entries_of(trial: TrialRecord) -> Iterator[Entry]:
    task = trial.task
    tools = (f"{tool.name} {tool.description}" for tool in task.tools)
    yield Entry("task", 0, "\n".join(filter(None, [task.instructions, task.system, task.prompt, *tools])))
    step, message, unshown, calls = 0, -1, None, iter(trial.steps)
    for event in trial.events:
        match event:
            case Said():
                unshown = event
                message += bool(event.text or event.reasoning)
                speaker = "model" if event.relayed and event.role == "assistant" else event.role
                for kind, text in (("reasoning", event.reasoning), (speaker, event.text)):
                    if text:
                        yield Entry(kind, step, text, said=unshown, message=message, agent=event.agent)
                        unshown = None
            case Called():
                step += 1
                yield Entry("call", step, call=next(calls), said=unshown, agent=event.agent)
                unshown = None
            case ChangedOutside():
                yield Entry("outside", step, "the state changed, and no call did it", outside=event)
            case Noted():
                yield Entry("note", step, event.text)
            case Returned():
                pass  # it is shown with its call
            case _:
                assert_never(event)


def calls_in_view(reviewed: ReviewedTrial, symptom: Signature | None = None) -> list[CallGroup]:
    """A trial's discrepancies under their calls. Those that have `symptom` lead, and so do their calls."""

    def lacks_it(listed: Listed) -> bool:
        return symptom_of(first_of(listed)) != symptom

    groups = by_call(
        reviewed.trial, reviewed.why.cause, sorted(reviewed.reader.summarised_discrepancies, key=lacks_it)
    )
    return sorted(groups, key=lambda group: lacks_it(group.found[0]))


class Cursor:
    """Opens on the call that the verdict lists first. With no call to blame, it opens on the cause."""

    def __init__(self, reviewed: ReviewedTrial, symptom: Signature | None = None) -> None:
        """Discrepancies that have this `symptom` come first."""
        self.index = 0
        self.discrepancy: Discrepancy | None = None
        self.scope: Scope = "trial"
        self.following = reviewed.trial.summary.verdict == "running"
        self.matches: list[int] = []
        self.searched = ""
        self._symptom = symptom
        self.renew(reviewed)
        self.index = len(self.entries) - 1
        if symptom and self.discrepancy:
            self.choose(self.discrepancy)
        if self.discrepancy and self.discrepancy.step:
            self.go_to_step(self.discrepancy.step)
        elif reviewed.why.cause:
            self.go_to_evidence(reviewed.why.cause)

    def renew(self, reviewed: ReviewedTrial) -> None:
        """Takes the same trial as it was read again. The place is kept unless the trial is being followed."""
        self.reviewed, self.entries = reviewed, list(entries_of(reviewed.trial))
        self._rows = {entry.step: row for row, entry in enumerate(self.entries) if entry.call} | {0: 0}
        self.calls = calls_in_view(reviewed, self._symptom)
        self._listed = [each for group in self.calls for each in group.found]
        found, chosen = reviewed.trial.judgement.discrepancies, self.discrepancy
        self.discrepancy = next((each for each in found if chosen and each.id == chosen.id), None)
        if self.discrepancy is None:
            self.discrepancy = next(map(first_of, self._listed), None)
            self.scope = "trial" if self.scope == "discrepancy" else self.scope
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

    @property
    def listed(self) -> Discrepancy | Summary[Discrepancy] | None:
        """The chosen discrepancy as the verdict lists it: by itself, or in a summary."""
        for each in self._listed if self.discrepancy else ():
            if any(
                found is self.discrepancy for found in (each.members if isinstance(each, Summary) else [each])
            ):
                return each
        return None

    def go_to(self, index: int) -> None:
        self.index = max(0, min(index, len(self.entries) - 1))
        self.following = (
            self.index == len(self.entries) - 1 and self.reviewed.trial.summary.verdict == "running"
        )
        blamed = self.reviewed.blamed.get(self.step, []) if self.entry.call else []
        if blamed and self.discrepancy not in blamed:
            self.discrepancy = blamed[0]

    def go_to_step(self, step: int | None) -> None:
        """Moves to a step's call, or for None to the end of the trial."""
        last = len(self.entries) - 1
        self.go_to(last if step is None else self._rows.get(max(step, 0), last))

    def go_to_entry(self, entry: Entry) -> None:
        self.go_to(next((row for row, each in enumerate(self.entries) if each is entry), self.index))

    def go_to_evidence(self, evidence: Evidence) -> None:
        if evidence.step is not None:
            self.go_to_step(evidence.step)
        elif evidence.message is not None:
            self.go_to_message(evidence.message)

    def go_to_message(self, message: int) -> None:
        """A message's text follows its reasoning, so it is the last entry with that number."""
        rows = (row for row, entry in enumerate(self.entries) if entry.message == message)
        self.go_to(max(rows, default=self.index))

    def move_steps(self, by: int) -> None:
        past_the_call = by < 0 and not self.entry.call
        self.go_to_step(self.step + by + past_the_call)

    def choose(self, found: Discrepancy) -> None:
        self.discrepancy, self.scope = found, "discrepancy"

    def next_discrepancy(self, by: int) -> None:
        if self.discrepancy:
            found = self._listed
            chosen = first_of(found[(found.index(self.listed or found[0]) + by) % len(found)])
            self.choose(chosen)
            self.go_to_step(chosen.step)

    def search(self, text: str) -> None:
        rows = enumerate(self.entries) if text else ()
        self.matches = [row for row, entry in rows if holds(entry.whole_text, text)]
        self.searched = text if self.matches else ""

    def next_match(self, by: int) -> None:
        rows = self.matches[::by]
        self.go_to(next((row for row in rows if (row - self.index) * by > 0), rows[0]))

    def next_scope(self) -> None:
        scopes: list[Scope] = ["trial", "discrepancy", "step"] if self.discrepancy else ["trial", "step"]
        self.scope = scopes[(scopes.index(self.scope) + 1) % len(scopes)]

    def subject(self) -> Subject:
        """What a label would be given to."""
        if self.scope == "discrepancy" and (found := self.discrepancy):
            return Subject(
                self.reviewed.id, found.id, None, f"{found.kind} {found.path or found.pattern or ''}".strip()
            )
        if self.scope == "step":
            return Subject(self.reviewed.id, None, self.step, f"step {self.step}")
        return Subject(self.reviewed.id, None, None, "the trial")
