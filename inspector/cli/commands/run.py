from functools import partial
from pathlib import Path
from typing import Any

import click

from inspector.cli.agent_options import agent_options, given, require_one_agent
from inspector.cli.gates import Gates, gate_options
from inspector.cli.options import common_options
from inspector.cli.recording import cluster_options, executor_for, record_and_report, watch_option
from recorder.records.settings import RunSettings
from recorder.runs.recording import record_run
from recorder.store.recordings import PackedPlayback
from recorder.suite.loading import suite_file


@click.command()
@click.argument("suite", type=click.Path(path_type=Path))
@click.option("--name", help="Default: the suite's name, with a number if that is taken.")
@click.option("--task", "tasks", multiple=True, metavar="ID", help="Only this task. Repeatable.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only tasks with this tag. Repeatable.")
@agent_options
@click.option("--replay", metavar="RUN_OR_FILE", help="Answer the agent with the replies that this recorded.")
@click.option(
    "--live", is_flag=True, default=None, help="With --replay: the model takes over at a divergence."
)
@click.option("--break-on", multiple=True, metavar="TOOL", help="Hold calls to this tool for approval.")
@watch_option
@cluster_options
@gate_options
@common_options
def command(
    suite: Path,
    name: str | None,
    tasks: tuple[str, ...],
    tags: tuple[str, ...],
    replay: str | None,
    break_on: tuple[str, ...],
    watch: bool,
    scheduler: str | None,
    workers: int | None,
    location: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Record an agent on SUITE, each task from a fresh state, and print the report."""
    gates = Gates.taken_from(options)
    if replay is None:
        require_one_agent(options)
    file = suite_file(suite)
    settings = RunSettings(
        str(file.absolute()),
        tasks=list(tasks),
        tags=list(tags),
        folder=str(Path.cwd()),
        replay=replay,
        **given(options),
    )
    playbacks: list[PackedPlayback] = []
    if replay is not None:
        from recorder.formats.replays import replay_of  # It loads the reader of exports.

        settings, playbacks = replay_of(location, replay, settings, options["repeats"])
    executor = executor_for(scheduler, workers)
    record = partial(
        record_run, location, settings, name, breakpoints=break_on, executor=executor, playbacks=playbacks
    )
    return record_and_report(record, location, as_json, gates, watch)
