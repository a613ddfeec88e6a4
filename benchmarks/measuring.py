"""What every benchmark is given and gives back."""

import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

TRIALSCOPE = (sys.executable, "-m", "inspector")
T = TypeVar("T")

# A child's peak memory starts at its parent's, so a small process must start the one that is measured.
_STARTER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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


def in_fresh_process(work: Callable[..., T], *args: object, **options: object) -> T:
    """As a user would run it: on a heap that the other side has not filled and scattered."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *args, **options).result()


def process_cost(*command: object) -> tuple[float, float]:
    """The milliseconds and the peak memory, in MB, of a command."""
    starter = [sys.executable, "-S", "-c", _STARTER, *map(str, command)]
    took, peak = subprocess.run(starter, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    return float(took) * 1000, float(peak) / (1e6 if sys.platform == "darwin" else 1e3)
