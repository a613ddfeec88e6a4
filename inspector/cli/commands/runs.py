import click

from inspector.cli.options import common_options
from inspector.cli.output import print_json, print_table, say
from recorder.errors import NoStore
from recorder.records.runs import RunRecord
from recorder.review.metrics import Figures
from recorder.review.report import figures_of
from recorder.store.database import Store
from recorder.store.runs import list_runs
from recorder.text import percent


@click.command()
@common_options
def command(location: str | None, as_json: bool) -> None:
    """List the runs, newest first."""
    try:
        with Store(location) as store:
            reports = [(run, figures_of(store, run)) for run in list_runs(store)]
    except NoStore:
        reports = []
    if as_json:
        print_json([_listed(run, figures) for run, figures in reports])
    elif not reports:
        say("No runs yet. `trialscope demo`, `run` or `import` adds one.")
    else:
        rows = [
            (
                run.name,
                run.shown_model,
                run.status,
                figures.trials,
                figures.failed,
                figures.errors,
                percent(figures.pass_at.get("1")),
                run.created[:16].replace("T", " "),
            )
            for run, figures in reports
        ]
        print_table(("run", "model", "status", "trials", "failed", "errors", "pass@1", "started (UTC)"), rows)


def _listed(run: RunRecord, figures: Figures) -> dict[str, object]:
    return {
        "name": run.name,
        "run": run.name,
        "replay_of": run.replay_of,
        **{name: getattr(run, name) for name in ("model", "suite", "status", "created", "source", "parent")},
        **{
            name: getattr(figures, name)
            for name in ("tasks", "repeats", "trials", "passed", "failed", "errors")
        },
        "pass_at_1": figures.pass_at.get("1"),
    }
