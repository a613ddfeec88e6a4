"""Notices when a run cannot have seen what its agent program did, which would make its verdicts worthless."""

from recorder.records.events import Called, ChangedOutside, Returned, Said, notes_on
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.trials import each_trial, list_trials

RELAY_UNUSED = (
    "The relay saw no request, so nothing of the agent's model was recorded and no limit was enforced. "
    "The agent must take its model's address from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or "
    "AZURE_OPENAI_ENDPOINT; give the real address with --base-url."
)
WRITES_ELSEWHERE = (
    "The agent made calls, but the observed state never changed in any trial. It may be writing somewhere "
    "else, such as the real database. Point it at the trial's own copy with `agent_env`."
)
CALLS_UNSEEN = (
    "The state changed, but no trial has a step. If the agent runs its own tools, use `kind: observed` "
    "or put @traced on them."
)


def blind_spots(store: Store, run: RunRecord, *, relayed: bool) -> list[str]:
    """It reads trials only until one shows that all is well, which is usually the first."""
    ran = heard = asked = stepped = changed = False
    for trial in each_trial(store, run, list_trials(store, run)):
        ran = ran or trial.summary.end in ("done", "crashed")
        unheard = notes_on("no_request", trial.events)
        heard = heard or not (unheard or trial.summary.end in (None, "error"))
        stepped = stepped or bool(trial.steps)
        changed = changed or any(isinstance(e, Returned | ChangedOutside) and e.patch for e in trial.events)
        offered = {tool.name for tool in trial.task.tools}
        reads = {event.tool for event in trial.events if isinstance(event, Called) and event.effect == "read"}
        wanted = {call.name for event in trial.events if isinstance(event, Said) for call in event.calls}
        asked = asked or bool({*wanted, *(step.called.tool for step in trial.steps)} - offered - reads)
        if heard and stepped and changed:
            return []
    found = {
        RELAY_UNUSED: relayed and not heard,
        WRITES_ELSEWHERE: asked and not changed,
        CALLS_UNSEEN: changed and not stepped and heard,
    }
    return [warning for warning, holds in found.items() if holds and ran]
