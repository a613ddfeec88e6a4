"""The small marks that all screens share. Each has a shape of its own, so none rests on colour."""

from inspector.drawing.lines import Line, Span, cut_in_middle, joined
from recorder.judging.symptoms import Signature
from recorder.records.labels import Label
from recorder.records.runs import RunRecord, TrialSummary
from recorder.records.verdicts import HANDED_OFF, OMISSIONS
from recorder.text import counted

_LONGEST_TASK = 26
"""With its repeat, such a name fits a pane's title at 80 columns."""

VERDICTS: dict[str, Span] = {
    "pass": ("✓", "good"),
    "fail": ("✗", "bad"),
    "error": ("!", "warn"),
    "running": ("●", "accent"),
    "interrupted": ("◌", "muted"),
    "ungraded": ("?", "warn"),
}
FORBIDDEN, HELD, WAITING = ("⊘", "bad bold"), ("◆", "warn bold"), ("·", "faint")
LABELLED, DISPUTED, RULED, STEERED = ("⚑", "agent"), ("≠", "warn"), ("§", "accent"), ("~", "muted")
SUSPECT = (" †", "warn bold")
STANDINGS: dict[str, Span] = {
    "new": ("", "warn bold"),
    "known": ("#", "muted"),
    "regressed": ("↻", "bad bold"),
}
ESCALATION_STATUSES: dict[str, Span] = {
    "regressed": ("↻", "bad bold"),
    "open": ("○", "warn bold"),
    "fixed": ("✓", "good"),
    "dismissed": ("–", "muted"),
}
DIRECTIONS: dict[str, Span] = {
    "toward": ("▲", "good"),
    "away": ("▼", "bad"),
    "mixed": ("±", "warn"),
    "neutral": ("=", "muted"),
}
LEGEND: list[tuple[Span, str]] = [
    (VERDICTS["pass"], "passed"),
    (VERDICTS["fail"], "failed; in the timeline, the call to blame"),
    (FORBIDDEN, "failed with a forbidden change"),
    (VERDICTS["error"], "error outside the agent, not scored; in the timeline, a tool's error"),
    (VERDICTS["ungraded"], "ungraded: handed off, or imported with no verdict"),
    (VERDICTS["running"], "running"),
    (HELD, "held at a breakpoint"),
    (VERDICTS["interrupted"], "interrupted"),
    (LABELLED, "labelled"),
    (DISPUTED, "disputed"),
    (RULED, "ruled on"),
    (("↓", "warn bold"), "at the edge of a pane: more follows below"),
    (STEERED, "steered by a person, and left out of the metrics"),
    (("†", SUSPECT[1]), "the task may be at fault; its trials say why"),
    (STANDINGS["known"], "a known problem, with the number of its escalation"),
    (STANDINGS["regressed"], "a problem that was fixed, and has come back"),
    (("Δ", "warn"), "the call changed the state"),
    (DIRECTIONS["toward"], "toward the expected state"),
    (DIRECTIONS["away"], "away from it"),
    (DIRECTIONS["mixed"], "both"),
    (DIRECTIONS["neutral"], "neither: the checks allow or ignore it"),
]


def verdict_mark(trial: TrialSummary) -> Span:
    return FORBIDDEN if trial.forbidden and trial.verdict == "fail" else VERDICTS[trial.verdict]


def review_mark(trial: TrialSummary) -> Span:
    marks = (trial.disputed, DISPUTED), (trial.ruling, RULED), (trial.labelled, LABELLED)
    return next((mark for holds, mark in marks if holds), STEERED if trial.steered else (" ", ""))


def run_name(run: RunRecord, tone: str = "") -> Line:
    """A replay's mark comes before its name, where no cut can remove it."""
    return [*([("replay", "warn badge"), (" ", "")] if run.replay_of else []), (run.name, tone)]


def trial_name(trial: TrialSummary) -> str:
    name = f"{cut_in_middle(trial.task, _LONGEST_TASK)} #{trial.repeat}"
    return f"task {name}" if trial.task.isdigit() else name


def trial_row(trial: TrialSummary) -> Line:
    return [verdict_mark(trial), review_mark(trial), (" " + trial_name(trial), "")]


def standing(trial: TrialSummary) -> Line:
    mark, tone = VERDICTS[trial.verdict]
    facts = [
        (f"ruled {trial.ruling}" if trial.ruling else "", "accent bold"),
        ("disputed" if trial.disputed else "", "warn bold"),
        ("silent" if trial.silent else "", "bad"),
        ("steered" if trial.steered else "", "warn"),
        (f"ended: {trial.end}" if trial.end not in (None, "done", "error") else "", "warn"),
        (counted(trial.steps, "step"), "muted"),
        (duration(trial.seconds), "muted"),
        (spending(trial.input_tokens, trial.output_tokens, trial.cost), "muted"),
    ]
    return [(f" {mark} {trial.verdict.upper()} ", f"{tone} badge"), (" ", ""), *joined(facts)]


def symptom_spans(symptom: Signature, width: int = 200) -> Line:
    """Where room is short the pattern loses its start, since its end tells symptoms apart."""
    pattern, room = symptom.pattern or "", width - len(symptom.kind) - len(symptom.tool or "") - 2
    if len(pattern) > room and pattern.count("/") > 1:
        cuts = [place for place, letter in enumerate(pattern) if letter == "/"][1:]
        cuts = [cut for cut in cuts if pattern[cut:].strip("/*")]  # `…/*` would say nothing
        if cuts:
            pattern = "…" + pattern[next((cut for cut in cuts if len(pattern) - cut < room), cuts[-1]) :]
    tone = "warn" if symptom.kind in (HANDED_OFF, *OMISSIONS) else "bad"
    return joined([(symptom.tool or "", "accent"), (symptom.kind, tone), (pattern, "")], " ")


def label_spans(label: Label) -> Line:
    parts = [(f"⚑ {label.name}", "agent bold"), (label.severity or "", "warn"), (label.reviewer, "muted")]
    return joined([*parts, (moment(label.at), "muted"), (label.note or "", "italic")])


def moment(at: str) -> str:
    return at[:16].replace("T", " ")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 60:
        return f"{seconds * 1000:.0f}ms" if seconds < 1 else f"{seconds:.1f}s"
    hours, minutes = divmod(round(seconds) // 60, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{round(seconds) % 60:02}s"


def spending(tokens_in: int | None, tokens_out: int | None, cost: float | None) -> str:
    tokens = "" if tokens_in is None else f"{tokens_in:,}→{tokens_out or 0:,} tok"
    return " · ".join(filter(None, [tokens, "" if cost is None else f"cost {cost:.4f}"]))
