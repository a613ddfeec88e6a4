import click

from inspector.cli.options import choice, common_options, reviewer_option, trial_argument
from inspector.cli.output import print_json, say
from inspector.cli.text.escalations import warn_of
from recorder.records.labels import LABELS, LabelName
from recorder.records.runs import Ruled, summary_json
from recorder.review.decisions import give_ruling, reviewer_name, undo_ruling
from recorder.review.escalating import note_regressions
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial, run_of


@click.command()
@trial_argument
@click.option("--verdict", type=choice("pass", "fail"))
@click.option("--note", help="Why. A ruling needs one.")
@click.option("--label", type=choice(*LABELS), help="The label that stands, where reviewers differ.")
@click.option("--undo", is_flag=True, help="Take back the last ruling instead. The history keeps both.")
@reviewer_option
@common_options
def command(
    reference: str,
    verdict: Ruled | None,
    note: str | None,
    label: LabelName | None,
    undo: bool,
    reviewer: str | None,
    location: str | None,
    as_json: bool,
) -> None:
    """Settle TRIAL. The machine's verdict stays beside the ruling."""
    if (verdict is None) != undo or (undo and label):
        raise click.UsageError("Give either --verdict and --note, or --undo.")
    with Store(location) as store:
        trial = find_trial(store, reference)
        if verdict:
            give_ruling(store, load_trial(store, trial), verdict, note or "", reviewer_name(reviewer), label)
        else:
            undo_ruling(store, run_of(store, trial), trial, reviewer_name(reviewer), note or "")
        warn_of(note_regressions(store))
        summary = load_trial(store, trial).summary
    if as_json:
        print_json(summary_json(summary))
    else:
        ruled = f"is ruled {summary.ruling}" if summary.ruling else "has no ruling now"
        stands = f", and {label} stands" if label else ""
        say(f"{summary.id} {ruled}{stands}. The machine's verdict is {summary.verdict}.")
