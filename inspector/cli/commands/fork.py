from functools import partial
from pathlib import Path
from typing import Any

import click

from inspector.cli.agent_options import agent_options, given
from inspector.cli.gates import Gates, gate_options
from inspector.cli.options import common_options, suite_option, together, trial_argument
from inspector.cli.recording import record_and_report, watch_option
from recorder.inputs.text_files import read_text
from recorder.limits import SUITE_BYTES
from recorder.records.settings import RunSettings
from recorder.repair.forking import fork_settings
from recorder.runs.recording import fork_trial
from recorder.store.database import Store
from recorder.store.trials import find_trial, run_of

fork_options = together(
    click.option("--say", "fork_say", metavar="TEXT", help="Add this message from the user at the fork."),
    click.option("--prompt", "fork_prompt", metavar="TEXT", help="Replace the first message."),
    click.option("--system", "fork_system", metavar="TEXT", help="Replace the system prompt."),
    click.option("--system-file", type=click.Path(path_type=Path), help="The same, from a file."),
    suite_option,
    agent_options,
)


def settings_for(store: Store, trial_id: str, options: dict[str, Any]) -> RunSettings:
    chosen = given(options)
    if file := chosen.pop("system_file", None):
        if "fork_system" in chosen:
            raise click.UsageError("Give --system or --system-file, not both.")
        chosen["fork_system"] = read_text(file, SUITE_BYTES)
    for name in ("fork_say", "fork_prompt", "model", "agent"):
        if name in chosen and not chosen[name].strip():
            raise click.UsageError(f"--{name.removeprefix('fork_')} is empty.")
    return fork_settings(run_of(store, trial_id), **chosen)


@click.command()
@trial_argument
@click.option("--step", required=True, type=click.IntRange(0), help="The last step to keep. 0 keeps none.")
@click.option("--name", help="Default: from the run, the trial and the step.")
@fork_options
@watch_option
@gate_options
@common_options
def command(
    reference: str,
    step: int,
    name: str | None,
    watch: bool,
    location: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Start a new run from the state and conversation after a step of TRIAL, and print its report.

    With neither --model nor --agent, the trial's own agent goes on.
    """
    gates = Gates.taken_from(options)
    with Store(location) as store:
        trial_id = find_trial(store, reference)
        record = partial(fork_trial, store, trial_id, step, settings_for(store, trial_id, options), name)
        return record_and_report(record, location, as_json, gates, watch)
