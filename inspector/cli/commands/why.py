import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import click

from inspector.cli.options import choice, common_options, reviewer_option
from inspector.cli.output import print_json, say, warn
from inspector.cli.text.diff import print_why
from inspector.cli.text.escalations import warn_of
from recorder.diagnosis.evidence import KIND_IN_WORDS, Diagnosis
from recorder.errors import TrialFault
from recorder.records.labels import PARTIES
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.review.decisions import reviewer_name, set_cause, undo_cause
from recorder.review.escalating import note_regressions
from recorder.review.why import keep_opinion, keep_tried, why_of, whys_in
from recorder.store.database import Store
from recorder.store.runs import find_run, get_run
from recorder.store.trials import each_trial, find_trial, list_trials, load_trial
from recorder.text import one_line


@click.command()
@click.argument("reference", metavar="[TRIAL]", required=False)
@click.option("--run", "run_name", metavar="RUN", help="Explain each failure of this run.")
@click.option("--suite", type=click.Path(path_type=Path), help="Also try calls in its fresh environments.")
@click.option(
    "--agent", metavar="CMD", help="With --suite: the agent whose tools they are. Default: the run's."
)
@click.option("--model", help="Also ask this model for its opinion.")
@click.option("--base-url", help="The address of a compatible server, for --model.")
@click.option(
    "--set", "kind", type=choice(*KIND_IN_WORDS), metavar="KIND", help="Record your own cause for TRIAL."
)
@click.option("--step", type=click.IntRange(0), help="For --set: the call at which it went wrong.")
@click.option("--message", type=click.IntRange(0), help="For --set: the message, counted from 0.")
@click.option("--party", type=choice(*PARTIES), help="For --set: who was at fault.")
@click.option("--note", help="For --set.")
@click.option("--unset", is_flag=True, help="Take back the last cause that a reviewer set.")
@reviewer_option
@common_options
def command(
    reference: str | None,
    run_name: str | None,
    suite: Path | None,
    agent: str | None,
    model: str | None,
    base_url: str | None,
    kind: str | None,
    unset: bool,
    reviewer: str | None,
    location: str | None,
    as_json: bool,
    **about: Any,
) -> int:
    """Say why TRIAL failed, with the evidence. What --suite and --model find is stored."""
    if (reference is None) == (run_name is None):
        raise click.UsageError("Give either a TRIAL or --run RUN.")
    if agent and not suite:
        raise click.UsageError("--agent is for --suite.")
    if base_url and not model:
        raise click.UsageError("--base-url is for --model.")
    if (kind or unset) and (reference is None or (kind and unset)):
        raise click.UsageError("Give a TRIAL with either --set KIND or --unset.")
    if not kind and any(value is not None for value in about.values()):
        raise click.UsageError("--step, --message, --party and --note are for --set.")
    with Store(location) as store:
        trial = load_trial(store, find_trial(store, reference)) if reference is not None else None
        run = get_run(store, trial.summary.run_id) if trial else find_run(store, run_name)
        faults = 0
        if suite or model:
            chosen = [trial.summary] if trial else list_trials(store, run)
            failed = [each for each in chosen if each.verdict == "fail"]
            faults = asyncio.run(_look_further(store, run, failed, suite, agent, model, base_url))
        if trial and kind:
            set_cause(store, trial, kind, reviewer_name(reviewer), **about)
        elif trial and unset:
            undo_cause(store, run, trial.summary.id, reviewer_name(reviewer))
        if kind or unset or suite:
            warn_of(note_regressions(store))
        if trial:
            _print_one(run, trial, why_of(store, trial), as_json)
        else:
            _print_each(store, run, as_json)
    return 1 if faults else 0


async def _look_further(
    store: Store,
    run: RunRecord,
    failed: Sequence[TrialSummary],
    suite: Path | None,
    agent: str | None,
    model: str | None,
    base_url: str | None,
) -> int:
    """Returns how many trials met a fault of the environment or the model."""
    # These are slow to import, and a plain `why` needs none of them.
    from providers.protocol import ModelSettings
    from providers.registry import create_provider
    from recorder.diagnosis.opinion import opinion_on
    from recorder.repair.no_return import point_of_no_return
    from recorder.runs.setup import open_runner
    from recorder.suite.loading import load_suite

    faults = 0
    async with AsyncExitStack() as stack:
        if provider := create_provider(model, ModelSettings(base_url)) if model else None:
            stack.push_async_callback(provider.aclose)
        runner = (
            await stack.enter_async_context(open_runner(load_suite(suite), agent, run)) if suite else None
        )
        for trial in each_trial(store, run, failed):
            try:
                if runner:
                    keep_tried(store, run, trial.summary.id, await point_of_no_return(runner, trial))
                if provider and model:
                    opinion = await opinion_on(provider, trial, why_of(store, trial))
                    keep_opinion(store, run, trial.summary.id, opinion, model)
            except TrialFault as fault:
                faults += 1
                warn(f"error: {_name(run, trial.summary)}: {fault}")
    return faults


def _print_one(run: RunRecord, trial: TrialRecord, diagnosis: Diagnosis, as_json: bool) -> None:
    summary = trial.summary
    if as_json:
        print_json({"trial": summary.id, **diagnosis.to_json()})
    elif diagnosis.cause:
        say(f"{_name(run, summary)} · {summary.id}")
        print_why(diagnosis)
    else:
        verdict = f"Its verdict is {summary.verdict}, so there is no failure to explain."
        say(f"{_name(run, summary)}: {verdict} {one_line(summary.error or '')}".strip())


def _print_each(store: Store, run: RunRecord, as_json: bool) -> None:
    whys = [(trial.summary, diagnosis) for trial, diagnosis in whys_in(store, run)]
    if as_json:
        print_json([{"trial": s.id, "task": s.task, "repeat": s.repeat, **why.to_json()} for s, why in whys])
        return
    for summary, diagnosis in whys:
        say(f"{_name(run, summary)} · {summary.id}")
        print_why(diagnosis, cause_only=True)
        say()
    if not whys:
        say("No trial failed.")


def _name(run: RunRecord, summary: TrialSummary) -> str:
    return one_line(f"{run.name}/{summary.task}/{summary.repeat}")
