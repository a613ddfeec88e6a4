from typing import assert_never

import click

from inspector.cli.options import common_options, trial_argument
from inspector.cli.output import print_json, print_table, say
from inspector.cli.text.diff import print_changes, print_discrepancies, print_why
from inspector.cli.text.replays import divergence_lines
from recorder.diagnosis.diagnose import diagnose
from recorder.records.events import Called, ChangedOutside, Noted, Returned, Said
from recorder.records.labels import current_labels
from recorder.review.trial_reader import TrialReader
from recorder.review.why import why_of
from recorder.state.values import brief
from recorder.store.database import Store
from recorder.store.reviews import label_history, ruling_history
from recorder.store.runs import get_run
from recorder.store.trials import find_trial, load_trial
from recorder.text import counted, one_line
from recorder.wording.coverage import tested_checks
from recorder.wording.trials import remarks, speaker_of, together_in_words

_SHORT, _WHOLE = 300, 10**8


@click.command()
@trial_argument
@click.option("--full", is_flag=True, help="Do not shorten messages, results or large changes.")
@click.option("--grading", type=click.IntRange(1), help="Show an earlier grading. The first is 1.")
@common_options
def command(reference: str, full: bool, grading: int | None, location: str | None, as_json: bool) -> None:
    """Print TRIAL: an id, or RUN/TASK/REPEAT."""
    with Store(location) as store:
        trial = load_trial(store, find_trial(store, reference), grading)
        summary, run = trial.summary, get_run(store, trial.summary.run_id)
        labels = current_labels(label_history(store, run, summary.id))
        rulings = ruling_history(store, run, summary.id)
        why = why_of(store, trial) if grading in (None, run.grading) else diagnose(trial)
    reader = TrialReader(trial)
    if as_json:
        ruled = [{"verdict": r.verdict, "reviewer": r.reviewer, "note": r.note, "at": r.at} for r in rulings]
        about: dict[str, object] = {
            "run": run.name,
            "model": run.model,
            "parent": run.parent,
            "replay_of": run.replay_of,
            "why": why.to_json(),
        }
        about["checks"] = [each._asdict() for each in tested_checks(trial)]
        print_json({**reader.to_json(), **about, "labels": [x.to_json() for x in labels], "rulings": ruled})
        return
    marks = [
        summary.verdict.upper(),
        "silent" if summary.silent else None,
        summary.end and f"ended {summary.end}",
        "disputed" if summary.disputed else None,
        summary.source_verdict and f"the log says {summary.source_verdict}",
    ]
    say(f"{run.name}/{summary.task}/{summary.repeat} · {summary.id} · {run.shown_model}")
    say(" · ".join(filter(None, marks)) + "\n")
    _print_events(reader, full)
    say()
    for line in (*remarks(trial), *divergence_lines(summary)):
        say(line)
    if trial.judgement.discrepancies or (summary.verdict == "pass" and reader.judge):
        print_discrepancies(trial, trial.judgement.discrepancies, why.cause, full=full)
    if checks := tested_checks(trial):
        say("\nEach check was tested on:")
        print_table(None, checks, "  ")
    if why.cause:
        say()
        print_why(why)
    for label in labels:
        subject = label.discrepancy or (f"step {label.step}" if label.step is not None else "the trial")
        say(
            one_line(
                f"{label.reviewer} labelled {subject} {label.name}"
                + (f": {label.note}" if label.note else "")
            )
        )
    for ruling in rulings:
        say(one_line(f"{ruling.reviewer} ruled {ruling.verdict}: {ruling.note}"))


def _print_events(reader: TrialReader, full: bool) -> None:
    most = _WHOLE if full else _SHORT
    for event in reader.trial.events:
        match event:
            case Said():
                if event.text:
                    say(f"{speaker_of(event):>6}  {_of(event.agent)}{one_line(event.text, most)}")
            case Called():
                flight = "" if reader.trial.steps[event.step - 1].returned else "  (no result was recorded)"
                call = f"{_of(event.agent)}{one_line(event.tool)} {brief(event.args, most)}"
                say(f"{event.step:>6}  {call}{flight}")
            case Returned():
                say(f"        {'->' if event.error is None else 'error:'} {one_line(event.text, most)}")
                if event.replayed is not None:
                    say("        note: the replay gave a different result")
                if event.patch and reader.stepwise:
                    print_changes(reader.against_previous(event.step), " " * 8, most // 4, full=full)
                if event.patch and event.together:
                    say(f"        note: {together_in_words(event.together)}")
            case ChangedOutside():
                say(f"        {one_line(reader.outside_in_words(event))}:")
                changed = reader.outside(event)
                shown = changed if full else [each for each in changed if not reader.ignores(each.path)]
                print_changes(shown, " " * 8, most // 4, full=full)
                if ignored := len(changed) - len(shown):
                    say(f"        {counted(ignored, 'ignored change')}  (--full lists them)")
            case Noted():
                say(f"        note: {one_line(event.text, most)}")
            case _:
                assert_never(event)


def _of(sub_agent: str) -> str:
    return f"[{one_line(sub_agent, 40)}] " if sub_agent else ""
