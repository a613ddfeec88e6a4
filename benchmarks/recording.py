"""Times a real run into a real store."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recorder.records.runs import RunRecord, TrialSummary, new_id
from recorder.records.settings import RunSettings
from recorder.runs.progress import Progress
from recorder.runs.recording import record_run
from recorder.store.recordings import PackedPlayback


class _Clock(Progress):
    def __init__(self) -> None:
        self.began, self.passed = 0.0, 0

    def started(self, run: RunRecord, trials: int) -> None:
        self.began = time.perf_counter()

    def finished(self, trial: TrialSummary) -> None:
        self.passed += trial.verdict == "pass"


def record(
    suite: Path,
    trials: int,
    model: str | None = "scripted/reference",
    playbacks: Sequence[PackedPlayback] = (),
    **settings: Any,
) -> tuple[Path, float]:
    """The store, and the seconds from the run's start to its last commit. Every trial must pass."""
    clock, store = _Clock(), suite.with_name(f"{new_id()}.db")
    asyncio.run(
        record_run(
            store,
            RunSettings(str(suite), model, repeats=trials, **settings),
            progress=clock,
            playbacks=playbacks,
        )
    )
    took = time.perf_counter() - clock.began
    if clock.passed != trials:
        raise RuntimeError(f"only {clock.passed} of {trials} trials passed")
    return store, took


def trials_per_second(suite: Path, trials: int, model: str = "scripted/reference", **settings: Any) -> float:
    return trials / record(suite, trials, model, **settings)[1]
