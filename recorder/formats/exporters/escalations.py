"""The escalations of a run's suite as Markdown: one ticket each, for someone who has never seen this tool."""

import os
import shlex
from collections.abc import Iterator
from itertools import islice

from recorder.formats.exporters.markdown import code, code_block, document, prose, table
from recorder.judging.symptoms import symptom_of
from recorder.records.events import Noted, Said, replies
from recorder.records.labels import current_labels
from recorder.records.runs import RunRecord, TrialRecord
from recorder.records.settings import FUNCTION_PREFIX
from recorder.records.verdicts import MEANINGS, Discrepancy
from recorder.review.escalations import Escalation, Rate, escalations_of_suite
from recorder.review.trial_reader import TrialReader
from recorder.review.why import why_of
from recorder.state.values import brief
from recorder.store.database import Store
from recorder.store.escalations import same_symptom
from recorder.store.reviews import label_history, ruling_history
from recorder.store.trials import each_trial, list_trials
from recorder.text import cleaned
from recorder.wording.diagnoses import place_of, tagged, why_sections
from recorder.wording.discrepancies import by_call, differences_inside, first_of, sides_of
from recorder.wording.trials import remarks

_STATUS_ORDER = ("regressed", "open", "fixed", "dismissed")
_SEVERITY_ORDER = ("high", "medium", None, "low")
_RUN_FLAGS = (
    *("model", "agent", "base_url", "max_steps", "timeout"),
    *("user_model", "user_base_url", "judge_model", "judge_base_url"),
)
_MOST_LINES = 20
_MOST_TRIALS = 200
_LONGEST_VALUE = 2000


def write(store: Store, run: RunRecord) -> Iterator[str]:
    found = escalations_of_suite(store, run)
    found.sort(key=lambda each: (_STATUS_ORDER.index(each.status), _SEVERITY_ORDER.index(each.severity)))
    agent = f"The agent is {code(run.shown_model)}" + (f", on {code(run.suite)}." if run.suite else ".")
    order = "Each section is one problem. Those that need action come first, the most severe at the top."
    yield document(
        [
            f"# Escalations: {prose(run.name)}",
            f"{agent} {order if found else 'Nothing in this run is escalated.'}",
        ]
    )
    for escalation in found:
        yield "\n" + document(_ticket(store, run, escalation))


def _ticket(store: Store, run: RunRecord, escalation: Escalation) -> Iterator[str]:
    yield f"## {escalation.id}. {prose(escalation.title)}"
    owner = f"Owner: {prose(escalation.owner)}." if escalation.owner else "It has no owner yet."
    severity = f", severity **{escalation.severity}**" if escalation.severity else ""
    yield f"Status: **{escalation.status}**{severity}. {owner}"
    showing = [rate for rate in escalation.rates if rate.trials]
    if showing:
        yield f"Trials that show it: {len(escalation.trials):,}."
        rows = (
            [code(rate.run.name), rate.run.created[:10], f"{len(rate.trials):,} of {rate.scored:,}"]
            for rate in escalation.rates
            if rate.scored
        )
        yield table(("Run", "Began", "Trials"), rows)
        rate = next((each for each in showing if each.run.id == run.id), showing[-1])
        yield from _example(store, escalation, rate)
        yield from _records_to_check(store, rate)
    else:
        yield "No trial in this store shows it now."
    yield "### History"
    yield "\n".join(
        f"- {event.at[:10]}, {prose(event.by)}: {prose(event.in_words)}"
        + (f". {prose(event.note)}" if event.note else ".")
        for event in escalation.history
    )


def _example(store: Store, escalation: Escalation, rate: Rate) -> Iterator[str]:
    """The clearest trial has the least else wrong with it, and then the fewest steps."""
    members = set(rate.trials)
    candidates = [each for each in list_trials(store, rate.run, all_attempts=True) if each.id in members]
    summary = min(candidates, key=lambda each: (each.steered, each.discrepancies, each.steps))
    [trial] = each_trial(store, rate.run, [summary])
    yield f"### The clearest trial: task {code(summary.task)}, repeat {summary.repeat}"
    silent = " It ended normally, and its last call gave no error." if summary.silent else ""
    yield f"Trial `{summary.id}` of run {code(rate.run.name)}. Verdict: **{summary.verdict}**.{silent}"
    asked = next(
        (e.text for e in trial.events if isinstance(e, Said) and e.role == "user"), trial.task.prompt
    )
    for title, said in (
        ("The request", asked),
        ("The agent's last reply", (replies(trial.events) or [""])[-1]),
    ):
        if said:
            yield f"{title}:\n\n{code_block(said)}"
    yield from map(prose, remarks(trial))
    chosen = [
        each
        for each in trial.judgement.discrepancies
        if escalation.by_why or same_symptom(symptom_of(each), escalation.cause)
    ]
    chosen = [
        first_of(each) for group in by_call(trial, why_of(store, trial).cause, chosen) for each in group.found
    ]
    for found in chosen[:_MOST_LINES]:
        yield from _discrepancy(found)
    steps = {found.step for found in chosen[:_MOST_LINES]} | _unknown_steps(trial)
    steps_taken = sorted(step for step in steps if step and step <= len(trial.steps))
    for step in steps_taken:
        yield from _call(trial, step)
    if others := len(trial.judgement.discrepancies) - len(chosen[:_MOST_LINES]):
        yield f"Other differences in this trial: {others:,}."
    yield from _why(store, trial)
    yield from _reviews(store, rate.run, trial)
    yield "### To reproduce"
    at_step = f" --step {steps_taken[0]}" if steps_taken else ""
    commands = [*_run_again(rate.run, summary.task), f"trialscope view {summary.id}{at_step}"]
    yield code_block("\n".join(commands), "sh")


def _discrepancy(found: Discrepancy) -> Iterator[str]:
    meaning, subject = MEANINGS[found.kind], found.subject
    yield f"#### {code(subject)}: {meaning}" if subject else f"#### {meaning.capitalize()}"
    lines = [f"- {side.name.capitalize()}: {code(side.text(_LONGEST_VALUE))}" for side in sides_of(found)]
    lines += [
        f"  - {code(path)} is {code(brief(now, 300))}, expected {code(brief(wanted, 300))}"
        for path, now, wanted in differences_inside(found)
    ]
    yield "\n".join([*lines, f"- Made by {code(found.blame)}"] if found.blame else lines)


def _call(trial: TrialRecord, number: int) -> Iterator[str]:
    step = trial.steps[number - 1]
    yield f"#### The call at step {number}"
    answer = code(cleaned(step.returned.text, 600)) if step.returned else "none was recorded"
    outcome = "Error" if step.returned and step.returned.error is not None else "Result"
    arguments = code(brief(step.called.args, _LONGEST_VALUE))
    yield f"- Tool: {code(step.called.tool)}\n- Arguments: {arguments}\n- {outcome}: {answer}"


def _why(store: Store, trial: TrialRecord) -> Iterator[str]:
    for title, lines, _ in why_sections(why_of(store, trial)):
        yield f"#### {prose(title)}"
        yield "\n".join(f"- At {place_of(line)}: {prose(tagged(line))}" for line in lines[:_MOST_LINES])


def _reviews(store: Store, run: RunRecord, trial: TrialRecord) -> Iterator[str]:
    lines = [
        f"- {prose(label.reviewer)} says {code(label.name)}"
        + (f": {prose(label.note)}" if label.note else ".")
        for label in current_labels(label_history(store, run, trial.summary.id))
        if label.label != "escalate"  # the history has those
    ]
    rulings = ruling_history(store, run, trial.summary.id)[-1:]
    lines += [f"- {prose(each.reviewer)} ruled it a {each.verdict}: {prose(each.note)}" for each in rulings]
    if lines:
        yield "#### What reviewers said"
        yield "\n".join(lines)


def _run_again(run: RunRecord, task: str) -> Iterator[str]:
    """The command that runs a task again. An imported run has none, since anyone may edit its settings."""
    settings = run.settings
    if run.source or run.parent or run.watching or (settings.get("model") or "").startswith(FUNCTION_PREFIX):
        return
    if suite := settings.get("suite_file"):
        folder = settings.get("folder") or ""
        words = [os.path.relpath(suite, folder) if folder and suite.startswith(folder + os.sep) else suite]
        for name in _RUN_FLAGS:
            words += [f"--{name.replace('_', '-')}", str(settings[name])] if settings.get(name) else []
        words += ["--relay"] if settings.get("relay") else []
        yield shlex.join(["trialscope", "run", *words, "--task", task, "--repeats", str(run.repeats)])


def _records_to_check(store: Store, rate: Rate) -> Iterator[str]:
    members = set(rate.trials)
    summaries = [each for each in list_trials(store, rate.run) if each.id in members]
    lines = []
    for trial in islice(each_trial(store, rate.run, summaries), _MOST_TRIALS):
        place = f"{code(trial.summary.task)}, repeat {trial.summary.repeat}"
        lines += [f"- {place}: {line}" for line in _doubtful_records(trial)]
    if lines:
        yield f"### Records to check or put back, in run {code(rate.run.name)}"
        yield "\n".join(lines)
        if len(summaries) > _MOST_TRIALS:
            yield f"These come from the first {_MOST_TRIALS} of its {len(summaries):,} trials."


def _doubtful_records(trial: TrialRecord) -> Iterator[str]:
    forbidden = [found for found in trial.judgement.discrepancies if found.kind == "forbidden"]
    for found in forbidden[:_MOST_LINES]:
        was, now = code(brief(found.was, 300)), code(brief(found.actual, 300))
        yield f"put {code(found.path or '')} back to {was}; the trial made it {now}."
    if len(forbidden) > _MOST_LINES:
        yield f"`trialscope diff {trial.summary.id}` lists {len(forbidden) - _MOST_LINES:,} more."
    reader = TrialReader(trial)
    for step in sorted(_unknown_steps(trial)):
        called = trial.steps[step - 1].called
        changed = [change.path for change in reader.against_previous(step)] if reader.stepwise else []
        seen = ", ".join(map(code, changed[:_MOST_LINES]))
        yield (
            f"check whether step {step}, {code(called.tool)} with {code(brief(called.args, 600))}, "
            "took effect. "
            + (f"Seen to change: {seen}." if seen else "No change was seen, but it may have landed later.")
        )


def _unknown_steps(trial: TrialRecord) -> set[int]:
    """The calls whose outcome is unknown. Other calls with such a note were safe to send again, and were."""
    noted = {e.step for e in trial.events if isinstance(e, Noted) and e.kind == "unknown_outcome" and e.step}
    stopped_at = len(trial.steps) if trial.summary.end == "handed_off" else None
    return {
        step for step in noted if step == stopped_at or trial.steps[step - 1].called.effect == "side_effect"
    }
