from functools import partial
from pathlib import Path
from typing import Any

import click

from inspector.cli.agent_options import given, limit_options
from inspector.cli.gates import Gates, gate_options
from inspector.cli.options import common_options, run_argument
from inspector.cli.recording import cluster_options, executor_for, record_and_report, watch_option
from recorder.runs.recording import resume_run
from recorder.store.database import Store
from recorder.store.runs import find_run


@click.command()
@run_argument
@click.option("--suite", type=click.Path(path_type=Path), help="Where the suite is now, if it has moved.")
@limit_options
@watch_option
@cluster_options
@gate_options
@common_options
def command(
    run_name: str | None,
    suite: Path | None,
    watch: bool,
    scheduler: str | None,
    workers: int | None,
    location: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Run the trials of RUN that are missing, interrupted or in error, with the run's own settings.

    Each starts from a fresh state. Earlier attempts stay readable and are not counted.
    """
    gates = Gates.taken_from(options)
    changed = given({**options, "suite_file": suite and str(suite.absolute())})
    with Store(location) as store:
        executor = executor_for(scheduler, workers)
        record = partial(resume_run, store, find_run(store, run_name), executor=executor, **changed)
        return record_and_report(record, location, as_json, gates, watch)
