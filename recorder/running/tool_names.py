"""Refuses a breakpoint or a fault on a tool that is not there, which would otherwise do nothing unseen."""

from collections.abc import Sequence

from recorder.errors import BadInput, TrialFault
from recorder.running.live import LiveTrial
from recorder.running.production import Production
from recorder.suite.sections import no_such_tool


async def check_breakpoints(production: Production, breakpoints: Sequence[str]) -> None:
    """Tasks may differ in their tools, so it opens them until it has seen every name."""
    offered: set[str] = set()
    for task in production.tasks:
        if offered.issuperset(breakpoints):
            return
        try:
            async with production.stage.environment.open(task) as session:
                offered.update(tool.name for tool in session.tools)
        except TrialFault:
            return  # the trials will report it
    for name in breakpoints:
        if name not in offered:
            raise BadInput(f"--break-on: {no_such_tool(name, offered)}")


def check_faults(trial: LiveTrial) -> None:
    for fault in trial.task.faults:
        if fault.tool not in (offered := [tool.name for tool in trial.tools]):
            place = f"task {trial.task.id}, faults"
            raise BadInput(no_such_tool(fault.tool, offered), trial.setting.suite.file, place)
