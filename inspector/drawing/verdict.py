"""A trial's verdict: what the agent said, what the state says, why, and what reviewers made of it."""

from collections.abc import Iterator, Sequence

from inspector.drawing.lines import (
    Block,
    Line,
    Lines,
    at_most,
    heading,
    joined,
    prose,
    spread,
    width_of,
    wrap,
)
from inspector.drawing.marks import ESCALATION_STATUSES, label_spans, moment
from inspector.drawing.values import inline, path_spans, sides
from inspector.models.reviewed_trial import ReviewedTrial
from recorder.diagnosis.evidence import Diagnosis, Evidence
from recorder.judging.causes import Cause, cause_of
from recorder.records.verdicts import Discrepancy
from recorder.review.trial_reader import TrialReader
from recorder.state.paths import parse_path
from recorder.state.summary import Summary
from recorder.state.values import ABSENT
from recorder.text import counted
from recorder.wording.diagnoses import place_of, tagged, why_sections
from recorder.wording.discrepancies import Side, first_of, sides_of
from recorder.wording.trials import remarks_on

_UNJUDGED = {
    "running": "Not judged yet: the trial is still running.",
    "interrupted": "Interrupted, and not scored. `trialscope resume` runs it again.",
    "error": "Something other than the agent failed, so the trial is not scored.",
    "ungraded": "Nothing has judged this trial. Press R to rule on it.",
}
_HANDED_OFF = "Handed off to a person. Press R to rule on it."
_PLACE_WIDTH = 12


def verdict_lines(reviewed: ReviewedTrial, width: int, first: Cause | None = None) -> Lines:
    trial = reviewed.trial
    summary, found = trial.summary, trial.judgement.discrepancies
    if review := list(review_lines(reviewed, width)):
        yield from [*review, []]
    if claim := reviewed.reader.last_claim():
        yield heading("The agent said", width)
        said = wrap([(f"“{' '.join(claim[:2000].split())}”", "agent italic")], width)
        yield from at_most(said, 2 if width < 60 else 4, width)
        if width >= 60:
            yield []
    if summary.verdict in _UNJUDGED:
        handed_off = summary.end == "handed_off"
        yield from prose(_HANDED_OFF if handed_off else _UNJUDGED[summary.verdict], width, "warn")
    if summary.error:
        yield from at_most(prose(summary.error, width, "bad"), 12, width)
    if summary.verdict in ("pass", "fail"):
        count = f": {counted(len(found), 'discrepancy', 'discrepancies')}" if found else ""
        yield heading(("The state says" if trial.history else "The log says") + count, width)
    if trial.judgement.outcome:
        which = "Outcome" if summary.verdict == "pass" else "Nearest outcome"
        yield from prose(f"{which}: {trial.judgement.outcome}", width)
    listed = reviewed.reader.summarised_discrepancies
    for discrepancy in sorted(listed, key=lambda each: cause_of(first_of(each)) != first):
        yield Block(discrepancy)
        if isinstance(discrepancy, Summary):
            yield from summary_card(discrepancy, width)
            yield from (Block(None), [])
            continue
        yield from card(discrepancy, width, knows_start=trial.task.initial is not None)
        for label in reviewed.labels:
            if label.discrepancy == discrepancy.id:
                yield from wrap(label_spans(label), width, [("  ", "")])
        yield from (Block(None), [])
    if summary.verdict == "pass":
        yield from _why_it_passed(reviewed.reader, width)
    elif not found and summary.verdict == "fail":
        yield from prose("The trial failed.", width, "")
    for remark in remarks_on(trial):
        yield from prose(remark, width)


def cause_lines(reviewed: ReviewedTrial, width: int) -> Iterator[Line]:
    if cause := reviewed.why.cause:
        yield from prose(why_title(reviewed.why), width, "bold")
        yield from at_most(evidence_lines(cause, width), 3, width)


def card(found: Discrepancy, width: int, *, knows_start: bool = True) -> Iterator[Line]:
    title = [("✗ " + found.kind, "bad bold"), (" ", "")]
    subject = [(found.pattern or "", "")] if found.path is None else path_spans(found.subject)
    blame = _blame(found)
    if width_of(title + subject + blame) < width:
        yield spread(title + subject, blame, width)
    else:
        yield spread(title, blame, width)
        yield from at_most(wrap(subject, width, [("  ", "")]), 3, width)
    yield from sides(sides_of(found, knows_start=knows_start), width)


def summary_card(summary: Summary[Discrepancy], width: int) -> Iterator[Line]:
    first = summary.members[0]
    yield spread([("✗ " + first.kind, "bad bold")], _blame(first), width)
    yield from wrap([(summary.text, "bold"), ("  O lists them", "muted italic")], width, [("  ", "")])


def card_lines(found: Sequence[Discrepancy], width: int) -> Lines:
    for each in found:
        yield Block(each)
        yield from card(each, width)


def _blame(found: Discrepancy) -> Line:
    if len(found.steps) == 1:
        return [(f"step {found.step} ", "muted"), (found.tool or "", "accent")]
    return [(found.blame, "warn")] if found.blame else []


def _why_it_passed(reader: TrialReader, width: int) -> Lines:
    checks, history = reader.trial.task.checks, reader.trial.history
    outcome = reader.outcome
    obeyed = [[("obeyed the rule ", ""), (rule.id, "good")] for rule in (checks.rules if checks else ())]
    if not checks or not outcome or not history:
        yield from prose("The trial passed.", width, "")
        for line in obeyed:
            yield from wrap(line, width, [("✓ ", "good bold")])
        return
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
    held_too = [
        *([("said ", ""), *inline(entry, "good")] for entry in outcome.says),
        *([("never touched ", ""), (pattern, "good")] for pattern in checks.forbid),
        *obeyed,
        *([("always held ", ""), (each.pattern, "good")] for each in checks.always),
        *([("passed the check ", ""), (name, "good")] for name in checks.functions),
        *([("a model judged: ", ""), (rule, "good")] for rule in checks.rubric),
        [
            (
                "no change that the checks do not allow"
                if changed
                else "nothing had to change, and nothing did",
                "",
            )
        ],
    ]
    for line in held_too:
        yield from wrap(line, width, [("✓ ", "good bold")])


def why_title(diagnosis: Diagnosis) -> str:
    return next((section.title for section in why_sections(diagnosis)), "Why")


def why_lines(diagnosis: Diagnosis, width: int) -> Lines:
    for place, (title, lines, is_opinion) in enumerate(why_sections(diagnosis)):
        if place:
            yield from (Block(None), heading(title, width, "agent bold" if is_opinion else "muted bold"))
        for line in lines:
            tone = "agent italic" if is_opinion else "bold" if line is diagnosis.cause else ""
            yield Block(line)
            yield from evidence_lines(line, width, tone)


def evidence_lines(line: Evidence, width: int, tone: str = "") -> Iterator[Line]:
    tone = f"{tone or 'muted'} italic" if line.thin and "italic" not in tone else tone
    return wrap([(tagged(line), tone)], width, [(place_of(line).ljust(_PLACE_WIDTH), "accent")])


def review_lines(reviewed: ReviewedTrial, width: int) -> Iterator[Line]:
    """All that reviewers said, except of the discrepancies, which carry their own labels."""
    if reviewed.suspicion:
        yield from wrap(
            [(f"The task may be at fault: {reviewed.suspicion}", "warn")], width, [("† ", "warn bold")]
        )
    for each in reviewed.escalations:
        state = each.state
        mark, tone = ESCALATION_STATUSES[state.status]
        about = [
            (f"escalation {each.id}, {state.status}", tone),
            (state.owner or "", "agent"),
            (state.title or "", ""),
        ]
        yield from wrap(joined(about), width, [(f"{mark} ", tone)])
    for reason in reviewed.disputes:
        yield from wrap([(reason, "warn")], width, [("≠ ", "warn bold")])
    for ruling in reviewed.rulings[-1:]:
        who = [(ruling.reviewer, "muted"), (moment(ruling.at), "muted"), (ruling.note, "italic")]
        stands = f"{ruling.label} stands" if ruling.label else "", "agent"
        yield from wrap(joined([(f"§ ruled {ruling.verdict}", "accent bold"), stands, *who]), width)
    standing = {found.id for found in reviewed.trial.judgement.discrepancies}
    for label in reviewed.labels:
        if label.discrepancy not in standing:
            step = "the trial" if label.step is None else f"step {label.step}"
            subject = "a discrepancy of an earlier grading" if label.discrepancy else step
            yield from wrap([*label_spans(label), (f" (on {subject})", "muted")], width)
