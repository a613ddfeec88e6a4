"""What a reader must know of a trial besides its discrepancies."""

from collections.abc import Sequence

from recorder.records.events import Said
from recorder.records.runs import TrialRecord
from recorder.wording.replays import replay_remarks


def remarks(trial: TrialRecord) -> list[str]:
    """The error that ended the trial, if any, and then how far it could be judged."""
    return [line for line in (trial.summary.error, *remarks_on(trial)) if line]


def remarks_on(trial: TrialRecord) -> list[str]:
    """What a reader must know of how far the trial could be judged."""
    summary, warnings = trial.summary, [*replay_remarks(trial.summary), *trial.judgement.remarks]
    if summary.states == "final":
        return ["Its log kept only the last state, so no step can be blamed.", *warnings]
    if summary.states == "none" and summary.verdict in ("pass", "fail", "ungraded"):
        return ["No state was kept for this trial. For a log, `import --suite` can rebuild it.", *warnings]
    return warnings


def speaker_of(said: Said) -> str:
    """A `model` spoke to the agent's own program, and the user never read it."""
    return said.role if said.role != "assistant" else "model" if said.relayed else "agent"


def together_in_words(steps: Sequence[int]) -> str:
    listed = ", ".join(map(str, steps))
    return (
        f"steps {listed} ran together, so any of them may have made these changes; @traced tells calls apart"
    )
