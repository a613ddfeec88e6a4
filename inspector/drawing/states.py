"""The state at a step: against the previous, the initial and the expected one, and one path's history."""

from collections.abc import Iterator, Sequence
from itertools import chain

from inspector.drawing.lines import Block, Line, Lines, at_most, clip, heading, prose, spread, wrap
from inspector.drawing.marks import DIRECTIONS
from inspector.drawing.values import inline, outline, path_spans, sides
from inspector.drawing.verdict import card
from inspector.models.tree import Node, StateTree
from recorder.review.trial_reader import TrialReader, summarised_discrepancies
from recorder.state.codec import Json
from recorder.state.diff import Change
from recorder.state.rows import baseline_of
from recorder.state.summary import Summary, summarised_changes
from recorder.state.values import ABSENT
from recorder.text import counted
from recorder.wording.discrepancies import Side
from recorder.wording.mail import readable_mail

_MOVED = {
    "toward": "toward the expected state",
    "away": "away from the expected state",
    "mixed": "both toward and away",
    "neutral": "allowed or ignored",
}
_MOST_RECORD_LINES = 40


def step_lines(reader: TrialReader, step: int, width: int) -> Lines:
    if not step:
        yield from prose("No call has been made yet. Press → for the next step.", width)
    elif reader.stepwise and reader.trial.steps[step - 1].returned is None:
        yield from prose(f"Step {step} has not returned, so its effect is not known.", width, "warn")
    elif not (changed := reader.against_previous(step)):
        yield from prose(f"Step {step} changed nothing.", width)
    else:
        title = [(f"Step {step} made {counted(len(changed), 'change')}", "bold")]
        if direction := reader.direction(step):
            mark, tone = DIRECTIONS[direction]
            title.append((f"  {mark} {_MOVED[direction] if width > 56 else direction}", tone))
        yield clip(title, width)
        yield from change_lines(changed, width)


def initial_lines(reader: TrialReader, step: int, width: int) -> Lines:
    changed = reader.against_initial(step)
    yield from prose(f"After step {step}: {counted(len(changed), 'change')} since the start", width, "bold")
    yield from change_lines(changed, width)


def expected_lines(reader: TrialReader, step: int, width: int) -> Lines:
    if not reader.outcome:
        yield from prose("This trial has no checks, so no state is expected.", width)
        return
    found = reader.standing(step)
    wrong = [each for each in found if each.kind != "missing"]
    to_do = [each for each in found if each.kind == "missing"]
    summary = f"{len(wrong)} wrong, {len(to_do)} left to do" if found else "✓ the state is as expected"
    yield from prose(f"After step {step}: {summary}", width, "bold" if found else "good bold")
    for listed in summarised_discrepancies(wrong):
        yield Block(listed)
        yield from card(listed, width, knows_start=reader.trial.task.initial is not None)
    for each in to_do:
        yield Block(each)
        yield from wrap(path_spans(each.path or ""), width, [("○ to do ", "warn bold")])
        yield from sides(
            [Side("now", each.actual, "now"), Side("expected", each.expected, "expected")], width
        )


def change_lines(changed: Sequence[Change], width: int, *, beside: bool = False, full: bool = False) -> Lines:
    """`beside` is for changes from another trial's state to this one's."""
    for change in changed if full else summarised_changes(changed):
        yield Block(change)
        if isinstance(change, Summary):
            yield from wrap(
                [(change.text, "bold"), ("  O lists them", "muted italic")], width, [("* ", "warn bold")]
            )
            continue
        mark = {"add": ("+ ", "good bold"), "remove": ("- ", "bad bold")}.get(change.op, ("~ ", "warn bold"))
        yield from at_most(wrap(path_spans(change.path), width, [mark]), 3, width)
        if change.op == "replace":
            in_time = [Side("was", change.before, "was"), Side("now", change.after, "plain")]
            across = [Side("here", change.after, "now"), Side("there", change.before, "expected")]
            yield from sides(across if beside else in_time, width)
        else:
            yield from _indented(change.after if change.op == "add" else change.before, width)


def history_lines(reader: TrialReader, pointer: str, width: int) -> Lines:
    before: Json = ABSENT
    for step, value in reader.history_of(pointer):
        tool = reader.trial.steps[step - 1].called.tool if step and reader.stepwise else ""
        yield Block(step)
        yield heading(
            f"Step {step}  {tool}" if tool else "At the end" if step else "At the start", width, "bold"
        )
        if step:
            yield from sides([Side("was", before, "was"), Side("now", value, "plain")], width)
        else:
            yield from _indented(value, width)
        yield from (Block(None), [])
        before = value


def node_line(tree: StateTree, node: Node, width: int) -> Line:
    holds = isinstance(node.value, dict | list) and bool(node.value)
    opened = holds and node.path in tree.unfolded
    lead = "  " * min(len(node.path) - 1, width // 4) + ("▾ " if opened else "▸ " if holds else "  ")
    changed = tree.changed(node)

    def spans() -> Iterator[tuple[str, str]]:
        yield lead, "muted"
        yield node.path[-1] + "  ", "warn bold" if changed else "accent"
        if (base := baseline_of(node.value)) is not None:
            yield counted(len(node.value), "row"), "muted"
            if opened and (shown := len(tree.members(node.value, node.path))) < len(node.value):
                yield (
                    f", {shown:,} shown; " + ("/ finds any" if base.stored_whole else "no more were kept"),
                    "muted",
                )
        elif not opened and (mail := readable_mail(node.value)):
            yield mail.summary, "muted"
        elif opened or (holds and len(node.value) > 16):
            yield counted(len(node.value), "item"), "muted"
        else:
            yield from inline(node.value, "muted" if holds else None)

    return spread(spans(), [("Δ", "warn bold")] if changed else [], width)


def _indented(value: Json, width: int) -> Iterator[Line]:
    if mail := readable_mail(value):
        headers = (wrap([(text, "bold")], width - 2, [(f"{name}: ", "muted")]) for name, text in mail.headers)
        lines: Iterator[Line] = chain(*headers, prose(mail.body.strip(), width - 2, ""))
    else:
        lines = (
            outline(value, width - 2) if isinstance(value, dict | list) else wrap(inline(value), width - 2)
        )
    return at_most(([("  ", ""), *line] for line in lines), _MOST_RECORD_LINES, width)
