"""A trial's verdict: what the agent said, what the state says, why, and what reviewers made of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from inspector.drawing.calls import reference_lines
from inspector.drawing.lines import (
    Block,
    Line,
    Lines,
    at_most,
    clip,
    heading,
    joined,
    prose,
    wrap,
)
from inspector.drawing.marks import ESCALATION_STATUSES, label_spans, moment
from inspector.drawing.values import bare_arguments, path_spans, sides
from inspector.models.reviewed_trial import ReviewedTrial
from recorder.diagnosis.evidence import Diagnosis, Evidence
from recorder.records.checks import Outcome
from recorder.records.runs import TrialRecord, TrialSummary
from recorder.records.verdicts import Discrepancy
from recorder.review.trial_reader import TrialReader
from recorder.state.history import History
from recorder.state.paths import parse_path
from recorder.state.summary import Summary
from recorder.state.values import ABSENT
from recorder.text import counted, one_line
from recorder.wording.coverage import tested_checks
from recorder.wording.diagnoses import place_of, tag_of, why_sections
from recorder.wording.discrepancies import CallGroup, Listed, Side, first_of, sides_of
from recorder.wording.replays import difference_places, divergence_sides, divergence_title
from recorder.wording.trials import remarks_on

_UNJUDGED = {
    "running": "Not judged yet: the trial is still running.",
    "interrupted": "Interrupted, and not scored. `trialscope resume` runs it again.",
    "error": "Something other than the agent failed, so the trial is not scored.",
    "ungraded": "Nothing has judged this trial. Press R to rule on it.",
}
_PLACE_WIDTH = 11
_REVIEW_LINES = 2


def verdict_lines(reviewed: ReviewedTrial, calls: Sequence[CallGroup], width: int, *, compact: bool) -> Lines:
    """A `compact` verdict is for a small pane that stands alone. It has the cause too, and is brief enough
    above the first discrepancy to leave that in view."""
    trial, summary = reviewed.trial, reviewed.trial.summary
    entries = list(_review_entries(reviewed))
    review = [line for entry in entries for line in wrap(entry, width)]
    if compact:
        yield from at_most((clip(entry, width) for entry in entries), _REVIEW_LINES, width)
        yield from _cause_lines(reviewed.why, width, with_story=not review)
    elif review:
        yield from [*review, []]
    if claim := reviewed.reader.last_claim():
        said = wrap([(f"“{one_line(claim, 2000)}”", "agent italic")], width, [("The agent said ", "muted")])
        yield from at_most(said, 1 if compact else 4, width)
        yield from [] if compact else [[]]
    if summary.verdict in _UNJUDGED:
        yield from prose(_why_unjudged(trial), width, "warn")
    if summary.error:
        yield from at_most(prose(summary.error, width, "bad"), 12, width)
    if summary.verdict != "fail":  # a failure's own discrepancies come first
        yield from _divergence_lines(summary, width)
    if summary.verdict in ("pass", "fail"):
        yield heading(_state_says(trial, calls), width)
    for group in calls:
        yield from _call_group_lines(reviewed, group, width, compact)
    if trial.judgement.outcome:
        which = "Outcome" if summary.verdict == "pass" else "Nearest outcome"
        yield from prose(f"{which}: {trial.judgement.outcome}", width)
    if summary.verdict == "pass":
        yield from _why_it_passed(reviewed.reader, width)
    elif compact and summary.verdict == "fail" and trial.history is None:
        yield from reference_lines(reviewed.reader, width)
    elif not calls and summary.verdict == "fail":
        yield from prose("The trial failed.", width, "")
    if summary.verdict == "fail":
        yield from _divergence_lines(summary, width)
    if reviewed.suspicion:
        yield from wrap(
            [(f"The task may be at fault: {reviewed.suspicion}", "warn")], width, [("† ", "warn bold")]
        )
    for remark in remarks_on(trial):
        yield from prose(remark, width)
    if compact and len(review) > min(len(entries), _REVIEW_LINES):
        yield from [heading("Review", width), *review]


def card(found: Listed, width: int, *, knows_start: bool = True, compact: bool = False) -> Iterator[Line]:
    title = [(f"✗ {first_of(found).kind} ", "bad bold")]
    if isinstance(found, Summary):
        yield from wrap([(found.text, "bold"), ("  O lists them", "muted italic")], width, title)
        return
    subject = [(found.pattern or "", "")] if found.path is None else path_spans(found.subject)
    yield from at_most(wrap(subject, width, title), 2 if compact else 3, width)
    yield from sides(sides_of(found, knows_start=knows_start), width, compact=compact)


def card_lines(found: Sequence[Discrepancy], width: int) -> Lines:
    for each in found:
        yield Block(each)
        yield from card(each, width)


def _why_unjudged(trial: TrialRecord) -> str:
    if trial.summary.end == "handed_off":
        return "Handed off to a person. Press R to rule on it."
    if trial.summary.verdict == "error" and trial.judgement.unseen:
        return "Too little was seen to score this trial."
    return _UNJUDGED[trial.summary.verdict]


def _divergence_lines(summary: TrialSummary, width: int) -> Iterator[Line]:
    """Sets a replay's request under the recorded one, and marks each from the first difference on."""
    lead = width // 2
    if title := divergence_title(summary):
        yield heading(f"The replay {title}", width, "warn bold")
    for side, place in zip(divergence_sides(summary, lead), difference_places(summary, lead), strict=False):
        tone = "good" if side.role == "expected" else "bad"
        spans = [(side.value[:place], ""), (side.value[place:], f"{tone} bold")]
        yield from at_most(wrap(spans, width, [(f"  {side.name:<9}", "muted")]), 3, width)


def _state_says(trial: TrialRecord, calls: Sequence[CallGroup]) -> str:
    """Names each wrong call where there are several, since only the first may be in view."""
    title = "The state says" if trial.history else "The log says"
    if found := trial.judgement.discrepancies:
        title += f": {counted(len(found), 'discrepancy', 'discrepancies')}"
    tools = Counter(group.call.tool for group in calls if group.call)
    named = (tool if count == 1 else f"{count} of {tool}" for tool, count in tools.items())
    return f"{title}, by {', '.join(named)}" if tools.total() > 1 else title


def _call_group_lines(reviewed: ReviewedTrial, group: CallGroup, width: int, compact: bool) -> Lines:
    arguments = bare_arguments(group.call.args) if group.call else ()
    yield clip(chain([(group.title, "accent bold" if group.call else "warn bold")], arguments), width)
    for listed in group.found:
        yield Block(listed)
        yield from card(listed, width, knows_start=reviewed.trial.task.initial is not None, compact=compact)
        for label in reviewed.labels:
            if not isinstance(listed, Summary) and label.discrepancy == listed.id:
                yield from wrap(label_spans(label), width, [("  ", "")])
        yield Block(None)
    yield from [] if compact else [[]]


def _cause_lines(diagnosis: Diagnosis, width: int, *, with_story: bool) -> Iterator[Line]:
    """The cause, after the line at which it was decided if that is another."""
    for title, lines, _ in why_sections(diagnosis)[:1]:
        yield from at_most(prose(title, width, "bold"), 2, width)
        for line in lines:
            if line == diagnosis.cause:
                yield from at_most(evidence_lines(line, width), 2, width)
            elif with_story and line.role == "decided":
                yield from at_most(evidence_lines(line, width), 1, width)


def _why_it_passed(reader: TrialReader, width: int) -> Lines:
    """The values that are as they must be, and then what each check was tested on."""
    outcome, history = reader.outcome, reader.trial.history
    if outcome and history:
        yield from _values_that_hold(reader, outcome, history, width)
    if tested := tested_checks(reader.trial):
        yield heading("Each check, and what it was tested on", width)
    else:
        yield from prose("The trial passed.", width, "")
    for check, tested_on in tested:
        yield from wrap([(check, "good"), (f"  {tested_on}", "muted")], width, [("• ", "muted")])


def _values_that_hold(reader: TrialReader, outcome: Outcome, history: History, width: int) -> Lines:
    for pointer, expected in (outcome.expect or {}).items():
        was, now = (reader.keys.get(state, parse_path(pointer)) for state in (history.initial, history.final))
        yield Block(pointer)
        yield from wrap(path_spans(pointer), width, [("✓ ", "good bold")])
        whole = isinstance(expected, dict) and "$added" in expected
        held = [] if whole else [Side("was", was, "was"), Side("now", now, "expected")]
        yield from sides([*held, Side("expected", expected, "expected")], width)
    changed = reader.against_initial() if history.initial is not None else []
    for change in changed if outcome.expect is None else ():
        was = ABSENT if change.op == "add" else change.before
        now = ABSENT if change.op == "remove" else change.after
        yield Block(change.path)
        yield from wrap(path_spans(change.path), width, [("✓ ", "good bold")])
        yield from sides([Side("was", was, "was"), Side("now", now, "expected")], width)
    yield Block(None)


def why_lines(diagnosis: Diagnosis, width: int) -> Lines:
    for place, (title, lines, is_opinion) in enumerate(why_sections(diagnosis)):
        yield Block(None)
        yield from prose(title, width, "agent bold" if is_opinion else "muted bold" if place else "bold")
        for line in lines:
            tone = "agent italic" if is_opinion else ""
            yield Block(line)
            yield from evidence_lines(line, width, tone)


def evidence_lines(line: Evidence, width: int, tone: str = "") -> Iterator[Line]:
    """A thin line says so, and is dim as well."""
    tag, is_thin = tag_of(line), line.thin and not line.reviewer
    text = [(f"({tag}) " if tag else "", "warn"), (line.text, tone or ("muted italic" if is_thin else ""))]
    return wrap(text, width, [(place_of(line).ljust(_PLACE_WIDTH), "accent")])


def _review_entries(reviewed: ReviewedTrial) -> Iterator[Line]:
    """All that reviewers said, except of the discrepancies, which carry their own labels."""
    for reason in reviewed.disputes:
        yield [("≠ ", "warn bold"), (reason, "warn")]
    for ruling in reviewed.rulings[-1:]:
        who = [(ruling.reviewer, "muted"), (moment(ruling.at), "muted"), (ruling.note, "italic")]
        stands = f"{ruling.label} stands" if ruling.label else "", "agent"
        yield joined([(f"§ ruled {ruling.verdict}", "accent bold"), stands, *who])
    standing = {found.id for found in reviewed.trial.judgement.discrepancies}
    for label in reversed(reviewed.labels):
        if label.discrepancy not in standing:
            step = "" if label.step is None else f" (on step {label.step})"
            subject = " (on a discrepancy of an earlier grading)" if label.discrepancy else step
            yield [*label_spans(label), (subject, "muted")]
    for each in reviewed.escalations:
        state = each.state
        mark, tone = ESCALATION_STATUSES[state.status]
        about = (state.owner or "", "agent"), (state.title or "", "")
        yield joined([(f"{mark} escalation {each.id}, {state.status}", tone), *about])
