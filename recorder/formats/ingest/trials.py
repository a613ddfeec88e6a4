"""Makes a trial from a log as it stands, with the states and the verdict that the log has."""

import re
from collections.abc import Sequence
from dataclasses import replace

from recorder.errors import TrialFault
from recorder.formats.importers.protocol import LoggedTrial
from recorder.inputs.fields import moment
from recorder.judging.judge import Judge
from recorder.records.checks import Checks, Outcome
from recorder.records.events import Called, Event, Noted, Said, replies
from recorder.records.runs import StatesKept, TaskRecord, TrialRecord, TrialSummary, summarised
from recorder.records.verdicts import UNFINISHED, Discrepancy, Judgement
from recorder.state.patches import make_patch

_NO_REAL_CALL = "No real call was made: the agent wrote its calls as JSON in its replies."
_CALL_AS_JSON = re.compile(
    r'"(?:name|tool|tool_name|function|action)"\s*:\s*"[\w.-]+"\s*,\s*"(?:arguments|parameters|args|\w*input)"'
)


def task_of(logged: LoggedTrial, known: TaskRecord | None) -> TaskRecord:
    """A task is what its trials say of it. The first to say a thing is believed."""
    known = known or TaskRecord(logged.task)
    checks, initial = known.checks or logged.checks, known.initial
    if initial is None and not _has_golden(checks):
        initial = logged.initial
    if logged.golden is not None and not _has_golden(checks):
        checks = logged.checks or checks or Checks()
        outcome = checks.outcomes[0] if checks.outcomes else Outcome()
        golden = replace(outcome, reference_patch=make_patch(initial, logged.golden))
        checks = replace(checks, outcomes=[golden])
    return TaskRecord(
        known.id,
        known.prompt or prompt_of(logged),
        known.system or logged.system,
        known.tools or logged.tools,
        initial,
        checks,
        known.instructions or logged.instructions,
    )


def prompt_of(logged: LoggedTrial) -> str:
    return next((said.text for said in logged.events if isinstance(said, Said) and said.role == "user"), "")


def summary_of(logged: LoggedTrial, trial_id: str, repeat: int) -> TrialSummary:
    broke = "error" in (logged.end, logged.source_verdict)
    return TrialSummary(
        trial_id,
        "",
        logged.task,
        repeat,
        end="error" if broke else logged.end,
        source_verdict=logged.source_verdict,
        error=(logged.failure or "the log says that this trial ended in an error") if broke else None,
        started=logged.started and moment(logged.started),
        seconds=logged.seconds,
        input_tokens=logged.input_tokens,
        output_tokens=logged.output_tokens,
        cost=logged.cost,
    )


def logged_cause(logged: LoggedTrial) -> str | None:
    """Why the trial failed, where its log says that it did."""
    return logged.failure if logged.source_verdict == "fail" else None


def only_writes_calls(events: Sequence[Event]) -> bool:
    """A server that does not parse its model's calls passes them on as text, and no tool ever runs."""
    return not any(isinstance(event, Called) for event in events) and any(
        map(_CALL_AS_JSON.search, replies(events))
    )


def trial_as_logged(logged: LoggedTrial, summary: TrialSummary, task: TaskRecord) -> TrialRecord:
    states: StatesKept = "steps" if logged.stepwise else "none" if logged.final is None else "final"
    own_prompt = [Said("system", logged.system)] if logged.system not in ("", task.system) else []
    trial = TrialRecord(
        summary._replace(states=states), task, [*own_prompt, *logged.events], Judgement("ungraded")
    )
    if states != "none":
        # Its task may come to have another initial state, from a later trial.
        start = (
            [["set", [], logged.initial]]
            if task.initial is None
            else make_patch(task.initial, logged.initial)
        )
        trial = replace(trial, start=start)
        reached = trial.history.final if trial.history else None
        closing = [] if logged.final is None else make_patch(reached, logged.final)
        trial = replace(trial, closing=closing)
    judgement = replace(_judgement(logged, trial), log_says=logged_cause(logged))
    if only_writes_calls(logged.events):
        judgement = replace(judgement, warnings=[*judgement.warnings, _NO_REAL_CALL])
    return replace(trial, summary=summarised(trial.summary, trial.events, judgement), judgement=judgement)


def _judgement(logged: LoggedTrial, trial: TrialRecord) -> Judgement:
    end = trial.summary.end
    if end == "error":
        return Judgement("error")
    if any(isinstance(event, Noted) and event.kind == "unread" for event in trial.events):
        return Judgement("ungraded")
    if logged.golden is not None and trial.history:
        own = task_of(logged, None)
        try:
            judge = Judge(own.checks or Checks(), own.initial)
            return judge.judge(trial.history, trial.events, end, logged.findings)
        except TrialFault as fault:
            return Judgement("error", warnings=[str(fault)])
    if logged.source_verdict != "fail":
        return Judgement(logged.source_verdict or "ungraded")
    unfinished = [Discrepancy("unfinished", None, "done", end)] if end in UNFINISHED else []
    return Judgement("fail", [*logged.findings, *unfinished])


def _has_golden(checks: Checks | None) -> bool:
    return checks is not None and any(outcome.reference_patch is not None for outcome in checks.outcomes)
