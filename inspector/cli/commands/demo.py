import asyncio
import os
import shlex
import shutil
import sys
import threading
from functools import partial
from pathlib import Path

import click

import recorder
from inspector.cli.commands.view import has_terminal
from inspector.cli.options import common_options
from inspector.cli.output import print_json, say
from inspector.cli.progress import ProgressBar
from inspector.cli.recording import Viewer, record_until_stopped
from inspector.cli.text.report import print_report
from providers.protocol import Provider, Reply, Request
from recorder.agents.model import ModelAgent
from recorder.agents.participants import scripted_provider
from recorder.records.runs import TrialSummary
from recorder.records.settings import RunSettings
from recorder.review import webhook
from recorder.review.escalating import escalate
from recorder.review.report import report_of
from recorder.runs.progress import Progress
from recorder.runs.recording import Recorded, record_run
from recorder.store.database import Store
from recorder.suite.loading import load_suite

SUITES = ("cms", "shop", "helpdesk")
"""The last is the one to watch."""
_OWN_TOOLS = "refunds"
"""A real agent program with mail and payments. Only its model is a script."""
_ESCALATED = "late-parcel", 1
_THINKING_SECONDS, _WORD_SECONDS = 0.55, 0.06


@click.command()
@click.option("--no-tui", is_flag=True, help="Record at full speed, and print the reports.")
@common_options
def command(no_tui: bool, location: str | None, as_json: bool) -> None:
    """Record the bundled suites with scripted agents, and watch the last one. It needs no key or server."""
    watch = has_terminal() and not no_tui
    os.environ.pop(webhook.VARIABLE, None)  # a team must not be told of a scripted failure
    recorded = {}
    can_start_agent = sys.platform != "win32" and shutil.which("python3")
    for name in (_OWN_TOOLS, *SUITES) if can_start_agent else SUITES:
        bar = _Escalating(location)
        try:
            if watch and name == SUITES[-1]:
                recorded[name] = _watch(name, location, bar).run
            else:
                record = partial(record_run, location, settings_of(name), None)
                recorded[name] = record_until_stopped(record, bar).run
        finally:
            bar.clear()
    with Store(location) as store:
        reports = [report_of(store, recorded[name]) for name in (*SUITES, _OWN_TOOLS) if name in recorded]
    if as_json:
        print_json([report.to_json() for report in reports])
        return
    for report in reports:
        print_report(report, as_json=False)
        say()
    say("Next:")
    steps = {"trialscope view": "Open the inspector."}
    if refunds := recorded.get(_OWN_TOOLS):
        folder = Path(settings_of(_OWN_TOOLS).suite_file).parent
        suite = shlex.quote(
            str(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)
        )
        steps[f"trialscope why {refunds.name}/lost-reply/1"] = "See why a refund was paid twice."
        steps[f"FIXED=1 trialscope run {suite} --replay {refunds.name}"] = "Replay it with the tool fixed."
    steps[f"trialscope queue {recorded['shop'].name} --by why"] = "See the failures by cause."
    steps["trialscope escalations"] = "See the problem that the demo escalated."
    steps["trialscope init"] = "Start a suite of your own."
    for line, meaning in steps.items():
        say(f"  # {meaning}")
        say(f"  {line}")


def settings_of(suite: str, concurrency: int = 16) -> RunSettings:
    package = Path(recorder.__file__).parent
    in_wheel = package / "bundled"
    folder = (in_wheel if in_wheel.is_dir() else package.parent / "sample_runs" / "suites") / suite
    file = str(folder / "suite.yaml")
    if suite == _OWN_TOOLS:
        return RunSettings(file, "scripted/reference", repeats=2, folder=str(folder))
    return RunSettings(file, "scripted/script.yaml", repeats=4, concurrency=concurrency, folder=str(folder))


def _watch(name: str, location: str | None, bar: Progress) -> Recorded:
    settings, viewer = settings_of(name, concurrency=4), Viewer(location, bar)
    return viewer.record(partial(record_run, location, settings, None, agent=paced(settings, viewer.closed)))


def paced(settings: RunSettings, unwatched: threading.Event) -> ModelAgent:
    suite = load_suite(Path(settings.suite_file))
    return ModelAgent(_Paced(scripted_provider(settings, suite, suite.tasks), unwatched))


class _Escalating(ProgressBar):
    """Escalates one failure as soon as it is recorded, so that the live view has an escalation to show."""

    def __init__(self, location: str | None) -> None:
        super().__init__()
        self._location = location

    def finished(self, trial: TrialSummary) -> None:
        super().finished(trial)
        if self.run and (trial.task, trial.repeat) == _ESCALATED:
            with Store(self._location) as store:
                title = "Tickets that must stay on hold get closed"
                escalate(store, self.run, [trial.id], "demo", title=title, severity="high")


class _Paced:
    """A script at about the speed of a model, for as long as someone watches."""

    def __init__(self, script: Provider, unwatched: threading.Event) -> None:
        self._script, self._unwatched = script, unwatched

    async def complete(self, request: Request) -> Reply:
        reply = await self._script.complete(request)
        await self._pause(_THINKING_SECONDS * (0.7 + 0.15 * request.repeat))
        words = reply.message.text.split()
        for count in range(1, len(words) + 1):
            if request.on_text:
                request.on_text(" ".join(words[:count]))
            await self._pause(_WORD_SECONDS)
        return reply

    async def aclose(self) -> None:
        await self._script.aclose()

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(0 if self._unwatched.is_set() else seconds)
