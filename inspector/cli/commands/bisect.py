import asyncio
from functools import partial
from typing import Any

import click

from inspector.cli.commands.fork import fork_options, settings_for
from inspector.cli.options import common_options, trial_argument
from inspector.cli.output import print_json, print_table, say, warn
from inspector.cli.progress import ProgressBar
from inspector.cli.recording import record_until_stopped
from recorder.repair.bisecting import DEFAULT_REPEATS, bisect_trial
from recorder.store.database import Store
from recorder.store.trials import find_trial


@click.command()
@trial_argument
@click.option("--every-step", is_flag=True, help="Fork from each step, instead of halving the range.")
@fork_options
@common_options
def command(reference: str, every_step: bool, location: str | None, as_json: bool, **options: Any) -> int:
    """Fork the failed TRIAL from several steps, to find the one after which no fork passes.

    Here --repeats counts the forks from each step, and is 5 by default. A spending limit is for them all.
    """
    options["repeats"] = options["repeats"] or DEFAULT_REPEATS
    bar = ProgressBar()
    with Store(location) as store:
        trial_id = find_trial(store, reference)
        settings = settings_for(store, trial_id, options)
        try:
            search = partial(bisect_trial, store, trial_id, settings, every_step=every_step)
            found = record_until_stopped(search, bar)
        except (KeyboardInterrupt, asyncio.CancelledError):
            bar.clear()
            warn("Interrupted. The forks so far are kept, and `trialscope runs` lists them.")
            return 130
        finally:
            bar.clear()
    if as_json:
        print_json(found.to_json())
    else:
        rows = [(p.step, f"{p.passed} of {p.scored}", p.unscored or "", p.run) for p in found.probes]
        print_table(("from step", "passed", "not scored", "run"), rows)
        say(f"\n{found.finding}")
    return 0 if found.complete and not any(probe.unscored for probe in found.probes) else 1
