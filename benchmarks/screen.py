"""The inspector on a terminal of 160x48, from the launch or a key to what is drawn."""

import statistics
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import TRIALSCOPE, Bench, Row, medians
from benchmarks.real_trials import RUN, real_store
from benchmarks.recording import record
from benchmarks.terminal import FIRST_DATA, FIRST_FRAME, Terminal
from benchmarks.workloads import small_state, write_suite
from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.store.trials import list_trials

_BARE = (sys.executable, Path(__file__).with_name("bare_app.py"))
_DOWN, _RIGHT = "\x1b[B", "\x1b[C"
_KEYS = 20
_LONG, _SCROLLING, _SHORT = 2000, 100, 20


def rows(bench: Bench) -> Iterator[Row]:
    yield from _long_trial(bench)
    store = real_store(bench)
    view = (*TRIALSCOPE, "view", RUN, "--store", store)
    launches = [
        partial(_until, view, FIRST_FRAME),
        partial(_until, view, FIRST_DATA),
        partial(_until, _BARE, "row 0"),
    ]
    frame, data, bare = medians(launches, 11)
    yield Row("Launch to first frame", frame, "bare Textual app", bare, "ms", 1.5, False)
    yield Row("Launch to first data", data, "bare Textual app", bare, "ms", 2.5, False)
    step, move = medians([partial(_step_key, store), _cursor_move], 3)
    yield Row("A step key to paint, in a real trial", step, "its table's cursor move", move, "ms", 4, False)


def _until(command: tuple[object, ...], text: str) -> float:
    with Terminal(*command) as terminal:
        return terminal.until(text)


def _cursor_move() -> float:
    with Terminal(*_BARE) as terminal:
        terminal.until("row 0")
        terminal.settle(0.5)
        return statistics.mean(terminal.press(_DOWN) for _ in range(_KEYS))


def _step_key(file: Path) -> float:
    """The mean over the first steps of the failed trial with the most, each seen for the first time."""
    with Store(file) as store:
        failed = [trial for trial in list_trials(store, find_run(store, RUN)) if trial.verdict == "fail"]
    longest = max(failed, key=lambda trial: trial.steps)
    with Terminal(*TRIALSCOPE, "view", longest.id, "--store", file) as terminal:
        terminal.until("Step ")
        terminal.settle(1)
        terminal.press("g")
        return statistics.mean(terminal.press(_RIGHT) for _ in range(longest.steps))


def _long_trial(bench: Bench) -> Iterator[Row]:
    stores = []
    for steps in (_LONG, _SCROLLING, _SHORT):
        calls = [{"tool": "set_cabin", "args": {"id": f"R{n % 10}", "cabin": str(n)}} for n in range(steps)]
        stores.append(record(write_suite(bench.folder / str(steps), small_state(), calls), 1)[0])
    samples = [[took for store in stores for took in _open_and_jump(store)] for _ in range(7)]
    opened, jumped, _, scrolled, short_opened, _ = map(statistics.median, zip(*samples, strict=True))
    beside = f"one of {_SHORT} steps"
    yield Row(
        f"Launch into a trial of {_LONG:,} writing steps", opened, beside, short_opened, "ms", 1.5, False
    )
    yield Row(
        "A jump to its first or last step", jumped, f"one of {_SCROLLING} steps", scrolled, "ms", 1.5, False
    )


def _open_and_jump(file: Path) -> tuple[float, float]:
    with Store(file) as store:
        (trial,) = list_trials(store, find_run(store))
    with Terminal(*TRIALSCOPE, "view", trial.id, "--store", file) as terminal:
        opened = terminal.until("set_cabin")
        terminal.settle(1)
        return opened, statistics.mean(terminal.press(key) for key in "gG" * 2)
