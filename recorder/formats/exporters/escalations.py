"""The trials labelled `escalate`, as a Markdown page for someone who has never seen this tool."""

import re
from collections import defaultdict
from collections.abc import Iterator

from recorder.formats.exporters.wording import cleaned, differences_inside, remarks, shown
from recorder.records.events import Said, replies
from recorder.records.labels import Label, Ruling, current_labels, last_ruling
from recorder.records.runs import RunRecord, TrialRecord
from recorder.records.verdicts import MEANINGS, Discrepancy
from recorder.store.database import Store
from recorder.store.reviews import label_history, ruling_history
from recorder.store.trials import each_trial, list_trials

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=^\d)[.)]")
_LEAST_FIRST = ("low", None, "medium", "high")


def write(store: Store, run: RunRecord) -> Iterator[str]:
    labels: defaultdict[str, list[Label]] = defaultdict(list)
    for label in current_labels(label_history(store, run)):
        labels[label.trial].append(label)
    urgency = {
        trial: max(_LEAST_FIRST.index(label.severity) for label in raised)
        for trial, given in labels.items()
        if (raised := [label for label in given if label.label == "escalate"])
    }
    summaries = [each for each in list_trials(store, run, all_attempts=True) if each.id in urgency]
    summaries.sort(key=lambda summary: -urgency[summary.id])
    yield f"# Escalations: {_prose(run.name)}\n\n"
    yield f"The agent is {_code(run.model)}" + (f", on {_code(run.suite)}" if run.suite else "") + ". "
    if not summaries:
        yield "Nothing in this run is labelled for escalation.\n"
        return
    yield f"Reviewers escalated {len(summaries):,} of its attempts. The most severe come first.\n"
    for number, trial in enumerate(each_trial(store, run, summaries), 1):
        ruling = last_ruling(ruling_history(store, run, trial.summary.id))
        yield "".join(f"\n{block}\n" for block in _case(number, trial, labels[trial.summary.id], ruling))


def _case(number: int, trial: TrialRecord, labels: list[Label], ruling: Ruling | None) -> Iterator[str]:
    summary = trial.summary
    raised = [label for label in labels if label.label == "escalate"]
    yield f"## {number}. Task {_code(summary.task)}, repeat {summary.repeat}"
    silent = " It ended normally, and its last call gave no error." * summary.silent
    ruled = f" {_prose(ruling.reviewer)} ruled it a {ruling.verdict}: {_prose(ruling.note)}" if ruling else ""
    yield f"Verdict: **{summary.verdict}**.{silent}{ruled}"
    yield "\n".join(_label_line(label, trial) for label in labels)
    asked = next(
        (e.text for e in trial.events if isinstance(e, Said) and e.role == "user"), trial.task.prompt
    )
    for title, said in (
        ("The request", asked),
        ("The agent's last reply", (replies(trial.events) or [""])[-1]),
    ):
        if said:
            yield f"{title}:\n\n> {_prose(said)}"
    yield from map(_prose, remarks(trial))
    chosen = [
        found
        for found in trial.judgement.discrepancies
        if any(label.discrepancy == found.id or _covers(label, found) for label in raised)
    ]
    for found in chosen:
        yield from _discrepancy(found)
    steps = {found.step for found in chosen} | {label.step for label in raised}
    steps |= {len(trial.steps)} if summary.end == "handed_off" else set()
    for step in sorted(step for step in steps if step and step <= len(trial.steps)):
        yield from _call(trial, step)
    if others := len(trial.judgement.discrepancies) - len(chosen):
        yield f"Other differences in this attempt, not escalated: {others}."
    yield f"Reference: trial `{summary.id}`."


def _covers(label: Label, found: Discrepancy) -> bool:
    return label.discrepancy is None and label.step in (None, found.step)


def _label_line(label: Label, trial: TrialRecord) -> str:
    subject = "" if label.step is None else f" on step {label.step}"
    if label.discrepancy:
        found = next((each for each in trial.judgement.discrepancies if each.id == label.discrepancy), None)
        subject = (
            f" on {_code(found.path or found.kind)}" if found else " on a difference that a regrade removed"
        )
    severity = f", severity **{label.severity}**" if label.severity else ""
    note = f": {_prose(label.note)}" if label.note else "."
    return f"- {_prose(label.reviewer)} ({label.at[:10]}) says `{label.label}`{subject}{severity}{note}"


def _discrepancy(found: Discrepancy) -> Iterator[str]:
    meaning = MEANINGS[found.kind]
    yield f"### {_code(found.path)}: {meaning}" if found.path else f"### {meaning.capitalize()}"
    lines = [f"- {name.capitalize()}: {_code(shown(value))}" for name, value in found.sides]
    lines += [
        f"  - {_code(path)} is {_code(shown(now, 300))}, expected {_code(shown(wanted, 300))}"
        for path, now, wanted in differences_inside(found)
    ]
    yield "\n".join(lines + [f"- Written by step {found.step}, {_code(found.tool or '')}"] * bool(found.step))


def _call(trial: TrialRecord, number: int) -> Iterator[str]:
    step = trial.steps[number - 1]
    yield f"### The call at step {number}"
    answer = _code(cleaned(step.returned.text, 600)) if step.returned else "none was recorded"
    outcome = "Error" if step.returned and step.returned.error is not None else "Result"
    arguments = _code(shown(step.called.args))
    yield f"- Tool: {_code(step.called.tool)}\n- Arguments: {arguments}\n- {outcome}: {answer}"


def _prose(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(cleaned(text).split()))


def _code(text: str) -> str:
    text = cleaned(text, 4000).replace("\n", " ") or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
