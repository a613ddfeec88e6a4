"""A trial's events: as rows of the timeline, in full, as a conversation, and as a call that is held."""

from collections.abc import Iterator, Sequence, Set
from itertools import chain, islice

from inspector.drawing.lines import (
    Block,
    Line,
    Lines,
    Span,
    at_most,
    clip,
    heading,
    joined,
    prose,
    spread,
    wrap,
)
from inspector.drawing.markdown import markdown_lines
from inspector.drawing.marks import DIRECTIONS, LABELLED, duration, spending
from inspector.drawing.states import change_lines
from inspector.drawing.values import bare_arguments, inline, outline, sides, unpacked
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.models.timeline import Entry
from recorder.records.events import Returned, Said
from recorder.records.runs import Step, TaskRecord
from recorder.review.trial_reader import TrialReader
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Path, format_path
from recorder.state.values import leaves, text_of
from recorder.store.watching import HeldCall
from recorder.wording.discrepancies import Side
from recorder.wording.trials import together_in_words

_SPEAKERS = {
    "task": ("task", "muted", "muted"),
    "system": ("system", "muted", "muted"),
    "user": ("user", "accent bold", ""),
    "assistant": ("agent", "agent bold", "agent"),
    "model": ("model", "agent", "muted"),
    "reasoning": ("thinks", "muted", "muted italic"),
    "streaming": ("agent", "agent bold", "agent italic"),
    "note": ("note", "warn bold", "warn"),
    "outside": ("Δ", "warn bold", "warn"),
}
_ROOMY = 64
_MOST_MESSAGE_LINES, _MOST_CALL_LINES = 200, 16
_MOST_RECORDS = 5
_MOST_CONTAINERS = 200
"""How many containers are searched for a record, so that a large state cannot stall the dialog."""


def entry_row(reviewed: ReviewedTrial, entry: Entry, width: int) -> Line:
    roomy = width >= _ROOMY
    if entry.call is None:
        name, name_tone, tone = _SPEAKERS[entry.kind]
        text = entry.text[-width + 10 :] + "▍" if entry.kind == "streaming" else entry.text
        spent = [(_cost(entry.said), "muted")] if roomy and _cost(entry.said) else []
        words = " ".join(text[: 4 * width].replace("**", "").split())
        return spread([(f"{name:>6} ", name_tone), *_sub_agent(entry), (words, tone)], spent, width)
    called, returned = entry.call.called, entry.call.returned
    tool = called.tool, "" if called.effect == "read" else "bold"
    title = [(f"{entry.step:>6} ", "muted"), *_sub_agent(entry), tool]
    left = chain(title, bare_arguments(called.args), _answer(returned) if roomy else ())
    marks = _marks(reviewed, entry.step, returned, roomy)
    cost = " · ".join(filter(None, [_cost(entry.said), duration(returned.seconds if returned else None)]))
    marks += [(f" {cost:>5}", "muted")] if roomy and cost else []
    return spread(left, marks, width)


def entry_lines(reviewed: ReviewedTrial, entry: Entry, width: int) -> Iterator[Line]:
    if entry.kind == "task":
        yield from task_lines(reviewed.trial.task, width)
    elif entry.call:
        yield from _call_lines(entry, entry.call, entry.step == reviewed.held, width)
    elif entry.outside:
        yield from prose(
            f"After step {entry.step}, the state changed {reviewed.reader.outside_in_words(entry.outside)}.",
            width,
            "warn",
        )
        drawn = change_lines(reviewed.reader.outside(entry.outside), width)
        yield from (line for line in drawn if not isinstance(line, Block))
    else:
        name, name_tone, _ = _SPEAKERS[entry.kind]
        number = "" if entry.message is None else f"  message {entry.message}"
        title = [*_sub_agent(entry), (name, name_tone), (number, "faint")]
        yield spread(title, [(_cost(entry.said), "muted")], width)
        yield from markdown_lines(entry.text, width, "muted" if entry.kind == "reasoning" else "")


def conversation_lines(
    reviewed: ReviewedTrial, entries: Sequence[Entry], uncut: Set[int], width: int
) -> Lines:
    """`uncut` holds the `id` of each entry that must be drawn whole."""
    cause = reviewed.why.cause
    for entry in entries:
        yield Block(entry)
        lines = entry_lines(reviewed, entry, width)
        most = _MOST_CALL_LINES if entry.call else _MOST_MESSAGE_LINES
        yield from lines if id(entry) in uncut else islice(lines, most)
        if next(lines, None) is not None:
            yield clip([("… enter reads all of it", "muted italic")], width)
        if cause and (cause.step, cause.message) == (entry.step if entry.call else None, entry.message):
            yield from wrap([(cause.summary, "bad")], width, [("✗ ", "bad bold")])
        yield from (Block(None), [])


def _sub_agent(entry: Entry) -> Line:
    return [(f"[{entry.agent}] ", "agent")] if entry.agent else []


def _marks(reviewed: ReviewedTrial, step: int, returned: Returned | None, roomy: bool) -> Line:
    marks: Line = [LABELLED] if step in reviewed.labelled_steps else []
    if returned is None:
        marks.append(("◆ held" if step == reviewed.held else "in flight", "warn"))
    elif returned.error is not None:
        marks.append(("! error" if roomy else "!", "warn bold"))
    if returned and returned.patch:
        marks.append(("Δ", "warn"))
        if direction := reviewed.reader.direction(step):
            mark, tone = DIRECTIONS[direction]
            marks.append((f"{mark} {direction}" if roomy else mark, tone))
    if step in reviewed.reader.blamed_steps:
        marks.append((" ✗? " if returned and returned.together else " ✗ ", "bad badge"))
    return joined(marks, " ")


def _answer(returned: Returned | None) -> Iterator[Span]:
    if returned:
        yield " → ", "faint"
        if returned.error is not None:
            yield returned.error, "warn"
        else:
            result = returned.result
            yield from [(result, "muted")] if isinstance(result, str) else inline(result, "muted")


def _cost(said: Said | None) -> str:
    if said is None:
        return ""
    usage = said.usage
    used = spending(usage.input_tokens, usage.output_tokens, usage.cost) if usage else ""
    return " · ".join(filter(None, [used, duration(said.seconds or None)]))


def _call_lines(entry: Entry, step: Step, held: bool, width: int) -> Iterator[Line]:
    called, returned = step.called, step.returned
    title = [*_sub_agent(entry), (called.tool, "bold"), (f"  {called.effect}", "muted")]
    yield from wrap(title, width, [(f"Step {called.step}  ", "muted")])
    if returned and returned.together:
        yield from prose(together_in_words(returned.together), width, "warn")
    if cost := _cost(entry.said):
        yield clip([(f"The agent's reply: {cost}", "muted")], width)
    if called.args != {}:
        yield from outline(called.args, width, 2)
    if returned is None:
        yield from prose(
            "Held at a breakpoint. A answers it." if held else "No result has been recorded.", width, "warn"
        )
        return
    took = f" after {duration(returned.seconds)}" if returned.seconds is not None else ""
    if returned.error is not None:
        yield heading("Error" + took, width, "warn bold")
        yield from prose(returned.error, width, "warn")
    else:
        yield heading(
            f"Result{took}" if returned.replayed is None else f"Result{took} (differs on replay, below)",
            width,
        )
        yield from outline(unpacked(returned.result), width, 2, tables=True)
    if returned.replayed is not None:
        yield heading("On replay the tool answered otherwise", width, "warn bold")
        logged, replayed = unpacked(returned.text), unpacked(returned.replayed)
        yield from sides([Side("logged", logged, "was"), Side("replayed", replayed, "expected")], width)


def task_lines(task: TaskRecord, width: int) -> Iterator[Line]:
    texts = {
        "Prompt": task.prompt,
        "The user's instructions": task.instructions,
        "System prompt": task.system,
    }
    for title, text in texts.items():
        if text:
            yield heading(title, width)
            yield from markdown_lines(text.strip(), width)
            yield []
    if task.tools:
        yield heading("Tools", width)
    for tool in task.tools:
        yield from wrap([(tool.name, "bold"), ("  " + tool.description, "muted")], width)


def held_lines(reader: TrialReader, call: HeldCall, width: int) -> Iterator[Line]:
    trial = reader.trial
    asked = [
        each.text for each in trial.events if isinstance(each, Said) and each.role == "user" and each.text
    ] or [trial.task.prompt]
    for title, text in zip(
        ("The user asked", "The user last said"), asked[:1] + asked[1:][-1:], strict=False
    ):
        yield heading(title, width)
        yield from at_most(prose(text, width, ""), 6, width)
    yield heading(f"Held: step {call.step}, {call.tool}", width, "warn bold")
    yield from outline(call.args, width, 2)
    state = trial.history.final if trial.history else None
    for path, record in islice(records_named(state, call.args, reader.keys), _MOST_RECORDS):
        yield heading(f"{format_path(path)}, as it is now", width)
        yield from outline(record, width, 2)
    yield []
    yield from prose("A refusal marks the trial as steered, and it is then not scored.", width)


def records_named(state: Json, args: Json, keys: Keys) -> Iterator[tuple[Path, Json]]:
    """Yields each record of the state whose key is one of a call's arguments."""
    names = list(dict.fromkeys(text_of(leaf) for _, leaf in islice(leaves(args), 50)))
    containers: list[tuple[Path, Json]] = [((), state)]
    for path, value in containers:
        members = keys.children(value, path) or {}
        yield from (
            ((*path, name), members[name]) for name in names if path and isinstance(members.get(name), dict)
        )
        inner = (((*path, name), each) for name, each in members.items() if isinstance(each, dict | list))
        containers += islice(inner, max(_MOST_CONTAINERS - len(containers), 0))
