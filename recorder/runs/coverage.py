"""Weighs a stored run as a whole: what only all its trials together can show, and what to warn of."""

from dataclasses import replace

from recorder.judging.coverage import RunCoverage
from recorder.records.events import Called, ChangedOutside, Returned, Said
from recorder.records.runs import RunRecord, TrialRecord, summarised
from recorder.store.database import Store
from recorder.store.gradings import replace_judgements
from recorder.store.tasks import rules_by_task
from recorder.store.totals import rule_use
from recorder.store.trials import each_trial, list_trials

RELAY_UNUSED = (
    "The relay saw no request, so nothing of the agent's model was recorded and no limit was enforced. "
    "If the agent uses a model, either its framework's cache gave every reply, so turn caches off, or it "
    "went round the relay: it must take its model's address from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or "
    "the like. Give the real address with --base-url."
)
CALLS_UNSEEN = (
    "The state changed, but no trial has a step. If the agent runs its own tools, use `kind: observed` "
    "or put @traced on them."
)


def weigh_run(store: Store, run: RunRecord, *, relayed: bool = False) -> list[str]:
    """Make each pass that the whole run does not bear out an `error`, and the other way. Returns warnings."""
    rules = rules_by_task(store, run) if any(use.key == "rules" for use in rule_use(store, run)) else {}
    may_be_cached = relayed and run.repeats > 1
    if not (rules or may_be_cached):
        return []
    distinct = list({repr(rule): rule for listed in rules.values() for rule in listed}.values())
    coverage, summaries = RunCoverage(run), list_trials(store, run, all_attempts=True)
    for trial in each_trial(store, run, summaries):
        coverage.add(trial)
        if not may_be_cached and coverage.has_seen(distinct):
            break
    in_doubt = [
        each
        for each in summaries
        if each.newest
        and each.end != "error"
        and (
            each.verdict == "error"
            or (each.verdict == "pass" and coverage.blind_spots(each, rules.get(each.task, ())))
        )
    ]

    def weighed(trial: TrialRecord) -> TrialRecord | None:
        judgement = coverage.weighed(trial.summary, trial.judgement, rules.get(trial.task.id, ()))
        summary = summarised(trial.summary, trial.events, judgement)
        return None if judgement == trial.judgement else replace(trial, summary=summary, judgement=judgement)

    replace_judgements(store, run, filter(None, map(weighed, each_trial(store, run, in_doubt))))
    return coverage.warnings(distinct)


def count_unseen(store: Store, run: RunRecord) -> int:
    """How many trials ran to their end, and are errors only because too little of them was seen."""
    return sum(each.verdict == "error" and each.end != "error" for each in list_trials(store, run))


def resume_can_help(store: Store, run: RunRecord) -> bool:
    """Whether some trial that is an `error` may be scored on another attempt, with nothing changed."""
    errors = [each for each in list_trials(store, run) if each.verdict == "error"]
    return any(
        all(spot.resumable for spot in each.judgement.unseen) for each in each_trial(store, run, errors)
    )


def writes_elsewhere(has_agent_env: bool) -> str:
    advice = (
        "Check that `agent_env` reaches the process that writes: an MCP client gives a stdio server only a "
        "few default variables, unless it is told to pass on more."
        if has_agent_env
        else "Point it at the trial's own copy with `agent_env`."
    )
    return (
        "The agent made calls, but the observed state never changed in any trial. It may be writing "
        f"somewhere else, such as the real database. {advice}"
    )


def agent_warnings(store: Store, run: RunRecord, *, relayed: bool, has_agent_env: bool) -> list[str]:
    """The signs that a run did not see what its agent program did. The first trial usually rules them out."""
    ran = heard = asked = stepped = changed = False
    for trial in each_trial(store, run, list_trials(store, run)):
        ran = ran or trial.summary.end in ("done", "crashed")
        use = trial.judgement.model_use
        heard = (
            heard or not relayed or bool(use.requests if use else trial.summary.end not in (None, "error"))
        )
        stepped = stepped or bool(trial.steps)
        changed = changed or any(isinstance(e, Returned | ChangedOutside) and e.patch for e in trial.events)
        offered = {tool.name for tool in trial.task.tools}
        reads = {event.tool for event in trial.events if isinstance(event, Called) and event.effect == "read"}
        wanted = {call.name for event in trial.events if isinstance(event, Said) for call in event.calls}
        asked = asked or bool({*wanted, *(step.called.tool for step in trial.steps)} - offered - reads)
        if heard and stepped and changed:
            return []
    found = {
        RELAY_UNUSED: not heard,
        writes_elsewhere(has_agent_env): asked and not changed,
        CALLS_UNSEEN: changed and not stepped and heard,
    }
    return [warning for warning, holds in found.items() if holds and ran]
