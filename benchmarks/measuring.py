"""What every benchmark is given and gives back."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

TRIALSCOPE = (sys.executable, "-m", "inspector")


class Skipped(Exception):
    """Says what the benchmark needs."""


@dataclass(frozen=True)
class Bench:
    folder: Path
    """Empty, and removed afterwards."""
    tau_bench: Path | None
    inspect_python: str

    def checkout(self) -> Path:
        if self.tau_bench is None:
            raise Skipped("needs --tau-bench, a checkout of sierra-research/tau-bench")
        return self.tau_bench


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    beside: str
    theirs: float
    unit: str
    goal: float
    at_least: bool
    """Whether the ratio should be at least the goal, or at most."""
    inverted: bool = False
    """The ratio is theirs to ours: how many times cheaper we are."""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.inverted else self.ours / self.theirs

    @property
    def met(self) -> bool:
        return self.ratio >= self.goal if self.at_least else self.ratio <= self.goal


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(sides: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """The sides take turns, so that a busy moment on the machine touches them alike."""
    samples = [[side() for side in sides] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def process_cost(*command: object) -> tuple[float, float]:
    """The milliseconds and the peak memory, in MB, of a command."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [str(part) for part in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{command} exited with {process.returncode}")
    return (time.perf_counter() - started) * 1000, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
