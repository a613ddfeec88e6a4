import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

import click

from inspector.cli.agent_options import price_option
from inspector.cli.options import Number, common_options
from inspector.cli.output import say, warn
from inspector.cli.recording import Viewer, can_watch, record_until_stopped
from inspector.cli.text.escalations import warn_of
from inspector.cli.text.report import print_report
from recorder.errors import StoreError
from recorder.records.runs import RunRecord, TrialSummary
from recorder.records.settings import RunSettings
from recorder.review.escalating import note_regressions
from recorder.review.report import report_of
from recorder.runs.progress import Progress
from recorder.runs.watch.recording import Watch
from recorder.store.database import Store
from recorder.suite.loading import suite_file
from recorder.text import one_line

DEFAULT_IDLE_SECONDS = 300


class _Lines(Progress):
    """A line for each thing that a person should hear of."""

    def __init__(self, location: str | None, as_json: bool) -> None:
        self._location, self._print = location, warn if as_json else say
        self._last_warning = ""
        self.background = ThreadPoolExecutor(1, "trialscope-regressions")
        self._is_noting = False

    def listening(self, variables: dict[str, str]) -> None:
        warn("Set these, and start your agent:")
        self._print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()))
        sys.stdout.flush()

    def started(self, run: RunRecord, trials: int) -> None:
        warn(f"Watching as {run.name}. `trialscope view` shows it live, and Ctrl-C ends it.")

    def alert(self, task: str, repeat: int, text: str) -> None:
        warn(one_line(f"{task}: {text}", 600))

    def warn(self, text: str) -> None:
        if text != self._last_warning:
            self._last_warning = text
            warn(one_line(f"Warning: {text}.", 600))

    def finished(self, trial: TrialSummary) -> None:
        if trial.verdict == "fail" and not self._is_noting:
            self._is_noting = True
            self.background.submit(self.note_regressions)  # it may wait for a webhook

    def note_regressions(self) -> None:
        self._is_noting = False
        with suppress(StoreError), Store(self._location) as store:
            warn_of(note_regressions(store))


@click.command()
@click.argument("suite", type=click.Path(path_type=Path))
@click.option("--agent", metavar="CMD", help="Start this once, and end with it. Default: print what to set.")
@click.option("--name", help="Default: the suite's name and -watch, with a number if that is taken.")
@click.option("--base-url", metavar="URL", help="Where the agent's model is.")
@click.option(
    "--idle",
    type=Number(0, min_open=True),
    default=DEFAULT_IDLE_SECONDS,
    metavar="SECONDS",
    help=f"A conversation ends after this long without a request. Default: {DEFAULT_IDLE_SECONDS}.",
)
@price_option
@click.option("--break-on", multiple=True, metavar="TOOL", help="Hold calls to this tool for approval.")
@click.option("--view", is_flag=True, help="Show it live in the inspector. The agent's output is left out.")
@common_options
def command(
    suite: Path,
    agent: str | None,
    name: str | None,
    base_url: str | None,
    idle: float,
    prices: dict[str, float] | None,
    break_on: tuple[str, ...],
    view: bool,
    location: str | None,
    as_json: bool,
) -> int:
    """Record a long-lived agent on the system that SUITE observes. Each conversation is a trial.

    Nothing is reset. A trial is judged by the suite's forbid, always and rules, on what it changed itself.
    """
    if agent is not None and not agent.strip():
        raise click.UsageError("--agent is empty.")
    if view and not (agent and can_watch()):
        raise click.UsageError("--view needs --agent and a terminal. Use `trialscope view` beside the watch.")
    file = suite_file(suite).absolute()
    settings = RunSettings(
        str(file),
        agent=agent,
        base_url=base_url,
        prices=prices,
        relay=True,
        watch=True,
        folder=str(Path.cwd()),
    )
    lines = _Lines(location, as_json)
    streams = (DEVNULL, DEVNULL, DEVNULL) if view else (0, 2 if as_json else 1, 2)
    watch = Watch(settings, idle, streams)
    with lines.background:
        record = partial(watch.record, location, name, break_on)
        watched = Viewer(location, lines).record(record) if view else record_until_stopped(record, lines)
    with Store(location) as store:
        report = report_of(store, watched.run)
    print_report(report, as_json)
    for warning in watched.warnings:
        warn(f"Warning: {warning}")
    if watched.crash:
        warn(f"The watch ended, since {watched.crash}.")
    return 130 if watched.interrupted else 1 if watched.crash or report.machine.errors else 0
