"""Reading one run (10,140 trials) of a 121,680-trial store, beside the same on the 200 real trials."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.large_store import build_study
from benchmarks.measuring import TRIALSCOPE, Bench, Row, process_cost
from benchmarks.real_trials import RUN, real_store
from benchmarks.terminal import FIRST_DATA, Terminal

_ROUNDS = 9
_COMMANDS = (("report",), ("queue",), ("trials", "--search", "mia_li_3668"), ("trials", "--silent"))


def rows(bench: Bench) -> Iterator[Row]:
    real, study = real_store(bench), bench.folder / "study.db"
    yield from compared((study, build_study(real, study)), (real, RUN))


def compared(large: tuple[Path, str], small: tuple[Path, str]) -> Iterator[Row]:
    costs: dict[str, Callable[[Path, str], tuple[float, float]]] = {"view": _view_cost}
    costs |= {" ".join(command[:2]): partial(_command_cost, command) for command in _COMMANDS}
    for name, cost in costs.items():
        samples = [(*cost(*large), *cost(*small)) for _ in range(_ROUNDS)]
        time, memory, small_time, small_memory = map(statistics.median, zip(*samples, strict=True))
        yield Row(f"`{name}` in the study, time", time, "200 trials", small_time, "ms", 1.5, False)
        yield Row(f"`{name}` in the study, memory", memory, "200 trials", small_memory, "MB", 1.5, False)


def _command_cost(command: tuple[str, ...], store: Path, run: str) -> tuple[float, float]:
    return process_cost(*TRIALSCOPE, command[0], run, *command[1:], "--store", store)


def _view_cost(store: Path, run: str) -> tuple[float, float]:
    with Terminal(*TRIALSCOPE, "view", run, "--store", store) as terminal:
        shown = terminal.until(FIRST_DATA)
        terminal.settle(0.5)
        return shown, terminal.peak_memory()
