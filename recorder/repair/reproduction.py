"""Tries a promoted task: a script repeats what the model did in the trial, and the same bug must show."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from providers.protocol import ProviderSetupError
from recorder.environments.registry import create_environment
from recorder.errors import BadInput, TrialFault
from recorder.inputs.api_keys import unmasked_command
from recorder.records.events import Called, Said
from recorder.records.runs import RunRecord, Step, TrialRecord
from recorder.records.settings import RunSettings
from recorder.records.verdicts import Discrepancy, in_words
from recorder.runs.recording import record_run
from recorder.state.codec import Json, dumps
from recorder.state.links import same_pattern
from recorder.store.database import Store
from recorder.store.trials import each_trial, list_trials
from recorder.suite.model import Suite
from recorder.text import one_line

AS_RECORDED = "-as-recorded"
"""What is added to the id of a trial's rule where the suite has another rule of that id."""


class Reproduction(NamedTuple):
    shows_bug: bool | None
    """None where the task was not tried."""
    text: str


def moves_of(
    trial: TrialRecord,
    keeps_call: Callable[[Step], bool] = lambda step: True,
    keeps_reply: Callable[[str], bool] = lambda text: False,
) -> list[dict[str, Json]]:
    """A script of what the agent did. A turn ends in one `say`: its last reply, after any that are kept."""
    moves: list[dict[str, Json]] = []
    said: list[str] = []
    for event in (*trial.events, Said("user")):
        if isinstance(event, Called) and not event.within and keeps_call(trial.steps[event.step - 1]):
            moves.append({"tool": event.tool, "args": event.args} if event.args else {"tool": event.tool})
        elif isinstance(event, Said) and event.is_reply:
            said.append(event.text)
        elif isinstance(event, Said) and event.role == "user" and not event.relayed and said:
            moves.append({"say": "\n\n".join([*filter(keeps_reply, said[:-1]), said[-1]])})
            said = []
    return moves


async def reproduce(
    trial: TrialRecord, run: RunRecord, suite: Suite, task: str, agent: str | None
) -> Reproduction:
    """Runs the task once, as its file now has it. No model is asked, and nothing is kept."""
    environment = create_environment(suite)
    if trial.summary.verdict != "fail":
        advice = "write in `expect` or `rules` what should have happened"
        return Reproduction(False, f"The trial broke no check, so the task shows no bug yet; {advice}.")
    if environment.shared:
        return Reproduction(None, "It is not known whether the task shows the bug, since it was not run.")
    folder = None
    if environment.agent_has_tools and not (agent or suite.agent):
        if run.source or run.watching or run.settings.get("suite_agent") or not run.settings.get("agent"):
            return Reproduction(None, "It is not known whether the task shows the bug; --agent CMD tries it.")
        agent, folder = unmasked_command(run.settings["agent"]), run.settings.get("folder")
    with TemporaryDirectory(prefix="trialscope-") as scratch:
        script, location = Path(scratch, "script.json"), Path(scratch, "store.db")
        script.write_bytes(dumps({task: moves_of(trial)}))
        settings = RunSettings(str(suite.file), f"scripted/{script}", agent, tasks=[task], folder=folder)
        try:
            recorded = await record_run(location, settings)
        except (BadInput, TrialFault, ProviderSetupError) as error:
            return Reproduction(None, f"The task could not be tried: {error}")
        with Store(location) as store:
            [again] = each_trial(store, recorded.run, list_trials(store, recorded.run))
    return _compared(trial, again)


def _compared(trial: TrialRecord, again: TrialRecord) -> Reproduction:
    found = again.judgement.discrepancies
    lacking = [
        each for each in trial.judgement.discrepancies if not any(_alike(each, other) for other in found)
    ]
    if again.summary.verdict == "fail" and not lacking:
        return Reproduction(True, "The task shows the bug: with the same calls it fails as the trial did.")
    if again.summary.verdict == "fail":
        outcome = f"it fails, but without this: {in_words(lacking[0])}"
    else:
        outcome = f"its verdict is {again.summary.verdict}"
    cause = again.summary.error or _first_other_result(trial, again)
    advice = "It may lack a record, or a variable that says who the user is (--env)."
    return Reproduction(
        False, f"The task does not show the bug: with the same calls {outcome}. {cause} {advice}"
    )


def _alike(one: Discrepancy, other: Discrepancy) -> bool:
    """A new record may get another key, and a rule that the suite has already gets a longer id."""
    ours, theirs = one.pattern or "", (other.pattern or "").removesuffix(AS_RECORDED)
    is_path = one.path is not None and other.path is not None
    return one.kind == other.kind and (ours == theirs or (is_path and same_pattern(ours, theirs)))


def _first_other_result(trial: TrialRecord, again: TrialRecord) -> str:
    for then, now in zip(trial.steps, again.steps, strict=False):
        if then.returned and now.returned and then.returned.text != now.returned.text:
            call = f"Step {now.called.step}, {now.called.tool},"
            new, old = (one_line(step.text, 120) for step in (now.returned, then.returned))
            return f"{call} gave {new}, and not {old}."
    return "Its calls gave the same results."
