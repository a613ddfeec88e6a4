import click

from inspector.cli.gates import Gates, gate_options
from inspector.cli.options import common_options, run_argument
from inspector.cli.text.report import print_report
from recorder.review.report import report_of
from recorder.store.database import Store
from recorder.store.runs import find_run


@click.command()
@run_argument
@gate_options
@common_options
def command(run_name: str | None, location: str | None, as_json: bool, **gates: float | None) -> int:
    """Print the metrics of RUN, or of the newest run."""
    with Store(location) as store:
        report = report_of(store, find_run(store, run_name))
    print_report(report, as_json)
    return 0 if Gates(**gates).met_by(report) else 1
