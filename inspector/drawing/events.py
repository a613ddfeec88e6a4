"""A trial's events: each as one row of the timeline, and in full."""

from collections.abc import Iterator
from itertools import chain

from inspector.drawing.lines import Line, Span, clip, heading, joined, prose, spread, wrap
from inspector.drawing.marks import DIRECTIONS, LABELLED, duration, spending
from inspector.drawing.values import bare_arguments, inline, outline, unpacked
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.models.timeline import Entry
from recorder.records.events import Returned, Said
from recorder.records.runs import Step, TaskRecord

_SPEAKERS = {
    "task": ("task", "muted", "muted"),
    "system": ("system", "muted", "muted"),
    "user": ("user", "accent bold", ""),
    "assistant": ("agent", "agent bold", "agent"),
    "model": ("model", "agent", "muted"),
    "reasoning": ("thinks", "muted", "muted italic"),
    "streaming": ("agent", "agent bold", "agent italic"),
    "note": ("note", "warn bold", "warn"),
}
_ROOMY = 64


def entry_row(reviewed: ReviewedTrial, entry: Entry, width: int) -> Line:
    roomy = width >= _ROOMY
    if entry.call is None:
        name, name_tone, tone = _SPEAKERS[entry.kind]
        text = entry.text[-width + 10 :] + "▍" if entry.kind == "streaming" else entry.text
        spent = [(_cost(entry.said), "muted")] if roomy and _cost(entry.said) else []
        return spread([(f"{name:>6} ", name_tone), (" ".join(text[: 4 * width].split()), tone)], spent, width)
    called, returned = entry.call.called, entry.call.returned
    title = [(f"{entry.step:>6} ", "muted"), (called.tool, "" if called.effect == "read" else "bold")]
    left = chain(title, bare_arguments(called.args), _answer(returned) if roomy else ())
    marks = _marks(reviewed, entry.step, returned, roomy)
    cost = " · ".join(filter(None, [_cost(entry.said), duration(returned.seconds if returned else None)]))
    marks += [(f" {cost:>5}", "muted")] if roomy and cost else []
    return spread(left, marks, width)


def entry_lines(reviewed: ReviewedTrial, entry: Entry, width: int) -> Iterator[Line]:
    if entry.kind == "task":
        yield from _task_lines(reviewed.trial.task, width)
    elif entry.call:
        yield from _call_lines(entry.call, entry.said, width)
    else:
        name, name_tone, _ = _SPEAKERS[entry.kind]
        yield spread([(name, name_tone)], [(_cost(entry.said), "muted")], width)
        yield from prose(entry.text, width, "")


def _marks(reviewed: ReviewedTrial, step: int, returned: Returned | None, roomy: bool) -> Line:
    marks: Line = [LABELLED] if step in reviewed.labelled_steps else []
    if returned is None:
        marks.append(("in flight", "warn"))
    elif returned.error is not None:
        marks.append(("! error" if roomy else "!", "warn bold"))
    if returned and returned.patch:
        marks.append(("Δ", "warn"))
        if direction := reviewed.reader.direction(step):
            mark, tone = DIRECTIONS[direction]
            marks.append((f"{mark} {direction}" if roomy else mark, tone))
    if step in reviewed.blamed:
        marks.append((" ✗ ", "bad badge"))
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


def _call_lines(step: Step, said: Said | None, width: int) -> Iterator[Line]:
    called, returned = step.called, step.returned
    title = [(f"Step {called.step}  ", "muted"), (called.tool, "bold"), (f"  {called.effect}", "muted")]
    yield clip(title, width)
    if cost := _cost(said):
        yield clip([(f"The agent's reply: {cost}", "muted")], width)
    if called.args != {}:
        yield from outline(called.args, width, 2)
    if returned is None:
        yield from prose("No result has been recorded.", width, "warn")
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
        yield from outline(unpacked(returned.result), width, 2)
    if returned.replayed is not None:
        yield heading("On replay the tool answered", width, "warn bold")
        yield from outline(unpacked(returned.replayed), width, 2)


def _task_lines(task: TaskRecord, width: int) -> Iterator[Line]:
    texts = {
        "Prompt": task.prompt,
        "The user's instructions": task.instructions,
        "System prompt": task.system,
    }
    for title, text in texts.items():
        if text:
            yield heading(title, width)
            yield from prose(text.strip(), width, "")
            yield []
    if task.tools:
        yield heading("Tools", width)
    for tool in task.tools:
        yield from wrap([(tool.name, "bold"), ("  " + tool.description, "muted")], width)
