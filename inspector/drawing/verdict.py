"""Why a trial failed or passed: what the agent said, beside what the state says."""

from collections.abc import Iterator, Sequence

from inspector.drawing.fields import Side, path_spans, sides
from inspector.drawing.lines import Block, Line, Lines, at_most, heading, prose, spread, width_of, wrap
from inspector.drawing.marks import label_spans
from inspector.drawing.reviews import review_lines
from inspector.drawing.values import inline
from inspector.drawing.why import evidence_lines, why_title
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.models.timeline import first_of
from inspector.text import counted
from recorder.judging.causes import Cause, cause_of
from recorder.records.verdicts import MODEL_JUDGED, Discrepancy
from recorder.review.trial_reader import TrialReader, remarks_on
from recorder.state.paths import parse_path
from recorder.state.summary import Summary
from recorder.state.values import ABSENT

_UNJUDGED = {
    "running": "Not judged yet: the trial is still running.",
    "interrupted": "Interrupted, and not scored. `trialscope resume` runs it again.",
    "error": "Something other than the agent failed, so the trial is not scored.",
    "ungraded": "Nothing has judged this trial. Press R to rule on it.",
}
_HANDED_OFF = "Handed off to a person. Press R to rule on it."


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
    if found.kind == "rule" and found.path is None:
        for (name, text), tone in zip(found.sides, ("good", "bad"), strict=True):
            yield from wrap([(text, tone)], width, [(f"  {name:<7}", "muted")])
        return
    yield from sides([side for side in _sides_of(found) if knows_start or side.name != "was"], width)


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


def _sides_of(found: Discrepancy) -> list[Side]:
    now, expected = (
        Side("became" if found.kind == "forbidden" else "now", found.actual, "bad"),
        Side("expected", found.expected, "good"),
    )
    if found.kind == "unsaid":
        return [expected._replace(name="must say")]
    if found.path is None:
        name = (
            "ended"
            if found.kind == "unfinished"
            else "a model says"
            if found.pattern == MODEL_JUDGED
            else "found"
        )
        return [side for side in (now._replace(name=name), expected) if side.value is not ABSENT]
    if found.was is ABSENT and found.expected is ABSENT:
        return [now._replace(name="surplus")]
    return [Side("was", found.was, "muted"), now, expected]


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
        held = [] if whole else [Side("was", was, "muted"), Side("now", now, "good")]
        yield from sides([*held, Side("expected", expected, "good")], width)
    changed = reader.against_initial() if history.initial is not None else []
    for change in changed if outcome.expect is None else ():
        was = ABSENT if change.op == "add" else change.before
        now = ABSENT if change.op == "remove" else change.after
        yield Block(change.path)
        yield from wrap(path_spans(change.path), width, [("✓ ", "good bold")])
        yield from sides([Side("was", was, "muted"), Side("now", now, "good")], width)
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
