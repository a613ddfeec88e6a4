import click

from inspector.cli.gates import Gates, gate_options
from inspector.cli.options import choice, common_options, markdown_option, refuse_both, run_argument
from inspector.cli.output import say
from inspector.cli.text.report import print_report
from recorder.review.report import report_of
from recorder.store.database import Store
from recorder.store.runs import find_run


@click.command()
@run_argument
@click.option("--by", type=choice("tag"), help="Also give the figures for each tag.")
@markdown_option
@gate_options
@common_options
def command(
    run_name: str | None,
    by: str | None,
    markdown: bool,
    location: str | None,
    as_json: bool,
    **gates: float | None,
) -> int:
    """Print the metrics of RUN, or of the newest run."""
    refuse_both(as_json, markdown)
    with Store(location) as store:
        report = report_of(store, find_run(store, run_name), by_tag=by == "tag")
        if markdown:
            from recorder.formats.exporters.summary import report_summary

            say(report_summary(store, report).rstrip())
        else:
            print_report(report, as_json)
    return 0 if Gates(**gates).met_by(report) else 1
