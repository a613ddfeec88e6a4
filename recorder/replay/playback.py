"""What a replay needs of the recorded trial, and of the trial that is running."""

import os
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from recorder.environments.protocol import Session
from recorder.judging.times import TimeSpan, span_of
from recorder.records.checks import Checks
from recorder.records.recordings import Recording
from recorder.records.runs import TrialRecord
from recorder.replay.changed_records import ChangedRecord, records_changed_in
from recorder.state.codec import Json
from recorder.state.history import History
from recorder.state.keys import Keys
from recorder.suite.model import Suite, Task


@dataclass(frozen=True, slots=True)
class Playback:
    """A recording, with the facts of its trial that tell which values its system generated."""

    recording: Recording
    span: TimeSpan
    records: list[ChangedRecord] = field(default_factory=list)

    @classmethod
    def of(cls, trial: TrialRecord, recording: Recording) -> "Playback":
        keys = Keys(trial.task.checks.keys if trial.task.checks else None)
        span = span_of(trial.summary.started, trial.summary.seconds) or TimeSpan(*[datetime.now(UTC)] * 2)
        return cls(recording, span, records_changed_in(trial.history, keys) if trial.history else [])

    def to_json(self) -> dict[str, Json]:
        span, records = [moment.isoformat() for moment in self.span], list(map(list, self.records))
        return {"recording": self.recording.to_json(), "span": span, "records": records}

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Playback":
        span = TimeSpan(*map(datetime.fromisoformat, data["span"]))
        return cls(Recording.from_json(data["recording"]), span, [ChangedRecord(*r) for r in data["records"]])


@dataclass(frozen=True, slots=True)
class PresentTrial:
    """The running trial, as far as recording and replaying look at it."""

    checks: Checks = field(default_factory=Checks)
    initial: Json = None
    state: Callable[[], Json] = lambda: None
    """The state as it was last read."""
    steps: Callable[[], int] = int
    places: dict[str, str] = field(default_factory=dict)
    task_text: str = ""
    """What the suite has the user and the system prompt say."""
    issued: Callable[[], Set[str]] = frozenset
    """The ids that its stand-ins for outside services have given out."""

    @classmethod
    def of(
        cls,
        trial_id: str,
        suite: Suite,
        task: Task,
        session: Session,
        checks: Checks,
        history: History,
        initial: Json,
        state: Callable[[], Json],
    ) -> "PresentTrial":
        own = {
            name: value
            for name, value in session.variables.items()
            if name.endswith(("_DIR", "_PATH", "_NAME"))
        }
        own |= _folders(suite.file, os.getcwd())
        said = (task.prompt, suite.system_for(task), *((task.user and task.user.turns) or ()))
        return cls(
            checks,
            initial,
            state,
            lambda: history.steps,
            {**own, "trial": trial_id},
            "\n".join(said),
            session.generated_values,
        )


@lru_cache(maxsize=1)
def _folders(suite_file: Path, working_folder: str) -> dict[str, str]:
    """The folders that a trial's texts may name. A short one such as /app occurs in other texts too."""
    folders = {"suite": suite_file.parent, "folder": Path(working_folder)}
    return {name: str(folder) for name, folder in folders.items() if len(folder.parts) > 2}
