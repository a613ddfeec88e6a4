import click

from inspector.cli.options import common_options, reviewer_option, run_argument
from inspector.cli.output import print_json, print_table, say, warn
from recorder.errors import BadInput
from recorder.review.decisions import reviewer_name
from recorder.state.values import brief
from recorder.store import steering
from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.store.tasks import known_tools
from recorder.store.trials import find_trial
from recorder.store.watching import Watcher
from recorder.suite.errors import no_such_tool

_REQUESTS: dict[str, steering.Request] = {"pause": "pause", "continue": None, "cancel": "cancel"}


@click.command()
@run_argument
@click.option("--pause", "order", flag_value="pause", help="Hold every trial before its next step.")
@click.option("--continue", "order", flag_value="continue", help="Go on after a pause.")
@click.option("--cancel", "order", flag_value="cancel", help="Stop the run. `resume` can finish it.")
@click.option("--break-on", multiple=True, metavar="TOOL", help="Hold calls to this tool for approval.")
@click.option("--clear-breakpoints", is_flag=True, help="Hold no more calls.")
@click.option("--approve", multiple=True, metavar="TRIAL", help="Send this trial's held call.")
@click.option("--refuse", multiple=True, metavar="TRIAL", help="Answer its held call with an error.")
@click.option("--reason", default="", metavar="TEXT", help="Why it is refused. The agent is told.")
@reviewer_option
@common_options
def command(
    run_name: str | None,
    order: str | None,
    break_on: tuple[str, ...],
    clear_breakpoints: bool,
    approve: tuple[str, ...],
    refuse: tuple[str, ...],
    reason: str,
    reviewer: str | None,
    location: str | None,
    as_json: bool,
) -> None:
    """Steer RUN while it records, and list the calls that wait for a person."""
    with Store(location) as store:
        run = find_run(store, run_name)
        watcher = Watcher(store, run.id)
        if order:
            steering.request(store, run, _REQUESTS[order])
        if break_on or clear_breakpoints:
            kept = () if clear_breakpoints else run.breakpoints
            steering.set_breakpoints(store, run, list(dict.fromkeys([*kept, *break_on])))
        if break_on and (offered := known_tools(store, run)):
            for name in sorted(set(break_on).difference(offered)):
                warn(f"In the tasks that have begun, {no_such_tool(name, offered)}")
        held = {call.trial: call.step for call in watcher.poll().held}
        for reference in (*approve, *refuse):
            if (trial := find_trial(store, reference)) not in held:
                raise BadInput(f"trial {trial} has no held call")
            approved = reference in approve
            steering.decide(
                store, trial, held[trial], approved, reviewer_name(reviewer), "" if approved else reason
            )
        update = watcher.poll()
    if as_json:
        calls = [{"trial": c.trial, "step": c.step, "tool": c.tool, "args": c.args} for c in update.held]
        print_json(
            {
                "run": run.name,
                "status": update.run.status,
                "breakpoints": update.run.breakpoints,
                "held": calls,
            }
        )
        return
    say(f"{run.name} is {update.run.status}. Breakpoints: {', '.join(update.run.breakpoints) or 'none'}.")
    if update.held:
        print_table(
            ("held trial", "step", "tool", "args"),
            [(c.trial, c.step, c.tool, brief(c.args)) for c in update.held],
        )
