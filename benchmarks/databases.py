"""What a step, a trial, the set-up and the inspector cost on a large database, beside a small one."""

import asyncio
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measuring import TRIALSCOPE, Bench, Row, in_fresh_process, medians, process_cost
from benchmarks.shop_database import TABLES, connect, postgres_server, shop, write_suite
from benchmarks.terminal import Terminal
from recorder.records.runs import TrialSummary
from recorder.records.settings import RunSettings
from recorder.runs.progress import Progress
from recorder.runs.recording import record_run

_SMALL, _LARGE, _HUGE = 10_000, 1_000_000, 10_000_000
_REPEATS, _MANY_WRITES = 6, 53


class _Costs(NamedTuple):
    """In milliseconds."""

    set_up: float
    trial: float
    write: float


def rows(bench: Bench) -> Iterator[Row]:
    yield from _rows_for("SQLite", None, bench.folder / "sqlite")
    with postgres_server() as server:
        yield from _rows_for("PostgreSQL", server, bench.folder / "postgres")


def _rows_for(kind: str, server: str | None, folder: Path) -> Iterator[Row]:
    for part in (_steps_and_set_up, _memory, _large_change, _appending):
        for work, ours, beside, theirs, unit, goal in part(server, folder / part.__name__):
            yield Row(f"{kind}: {work}", ours, beside, theirs, unit, goal, False)


def _steps_and_set_up(server: str | None, folder: Path) -> Iterator[tuple[Any, ...]]:
    urls = [shop(size, server) for size in (_LARGE, _SMALL)]
    tasks = {"three": _closing(3), "many": _closing(_MANY_WRITES)}
    suites = [write_suite(folder / str(n), url, "all", tasks) for n, url in enumerate(urls)]
    stores = [folder / f"{n}.db" for n in range(2)]
    samples = [
        (
            in_fresh_process(_costs, *suites[0], stores[0], f"run{n}"),
            in_fresh_process(_costs, *suites[1], stores[1], f"run{n}"),
            in_fresh_process(_plain_read, urls[0]),
        )
        for n in range(3)
    ]
    large, small = (
        _Costs(*map(statistics.median, zip(*(s[n] for s in samples), strict=True))) for n in (0, 1)
    )
    read = statistics.median(each[2] for each in samples)
    yield "A one-row write, 1,000,000 rows", large.write, "10,000 rows", small.write, "ms", 2
    yield "Each further trial of three writes", large.trial, "10,000 rows", small.trial, "ms", 3
    yield "Set-up with `keep: all`, 1,000,000 rows", large.set_up, "a plain read of every row", read, "ms", 3
    peak = _run(suites[0], folder / "memory.db", "--task", "three")[1]
    yield "Peak memory of that run", peak, "the limit", 500, "MB", 1
    opened = medians([partial(_open, store, "run0/three/1") for store in stores], 3)
    yield "Opening a trial of that run", opened[0], "10,000 rows", opened[1], "ms", 1.5


def _memory(server: str | None, folder: Path) -> Iterator[tuple[Any, ...]]:
    huge, small = (
        _run(
            write_suite(folder / str(n), shop(n, server), "touched", {"t": _closing(3)}), folder / f"{n}.db"
        )[1]
        for n in (_HUGE, _SMALL)
    )
    yield "Peak memory with `keep: touched`, 10,000,000 rows", huge, "10,000 rows", small, "MB", 1.5


def _large_change(server: str | None, folder: Path) -> Iterator[tuple[Any, ...]]:
    """Each changed row is a discrepancy too."""
    counts, store = (50_000, 50), folder / "store.db"
    tasks = {str(n): ({}, [{"tool": "close_orders", "args": {"first": 1, "count": n}}]) for n in counts}
    _run(write_suite(folder, shop(_LARGE, server), "all", dict(tasks)), store)
    many, few = medians([partial(_open, store, f"run/{n}/1") for n in counts], 3)
    yield "Opening a call that changed 50,000 rows", many, "one that changed 50", few, "ms", 3


def _appending(server: str | None, folder: Path) -> Iterator[tuple[Any, ...]]:
    costs = []
    for steps in (20_000, 2000):
        calls = [{"tool": "add_item", "args": {"id": _SMALL + n}} for n in range(steps)]
        tasks = {"t": ({"/items": {"$count": _SMALL * 3 // 10 + steps}}, calls)}
        suite = write_suite(folder / str(steps), shop(_SMALL, server), "all", dict(tasks))
        ran = _run(suite, store := folder / f"{steps}.db", "--max-steps", steps, "--fail-under", 1)[0]
        costs.append((ran, process_cost(*TRIALSCOPE, "show", "run/t/1", "--store", store)[0]))
    for command, many, few in zip(("run", "show"), *costs, strict=True):
        yield f"`{command}`, 20,000 steps that each add a row", many, "2,000 steps", few, "ms", 12


def _closing(writes: int) -> tuple[Any, list[Any]]:
    """A task of five reads and so many one-row writes."""
    ids = range(50, 50 * writes + 1, 50)
    calls = [{"tool": "get_order", "args": {"id": id}} for id in range(1, 6)]
    calls += [{"tool": "close_orders", "args": {"first": id}} for id in ids]
    return {f"/orders/{id}/status": "closed" for id in ids}, calls


def _run(suite: list[str], store: Path, *more: object) -> tuple[float, float]:
    return process_cost(
        *TRIALSCOPE, "run", suite[0], "--model", suite[1], "--name", "run", "--store", store, *more
    )


def _open(store: Path, trial: str) -> float:
    """Until the step's changes have been drawn."""
    with Terminal(*TRIALSCOPE, "view", trial, "--store", store) as terminal:
        return terminal.until("closed")


class _Clock(Progress):
    def __init__(self) -> None:
        self.ends: dict[str, list[float]] = {}

    def finished(self, trial: TrialSummary) -> None:
        if trial.verdict != "pass":
            raise RuntimeError(f"a trial did not pass: {trial.error or trial.verdict}")
        self.ends.setdefault(trial.task, []).append(time.perf_counter() * 1000)


def _costs(suite: str, model: str, store: Path, name: str) -> _Costs:
    """A trial runs from the end of the one before, so its reset, judging and storing all count."""
    __import__("recorder.environments.sql")
    clock, began = _Clock(), time.perf_counter() * 1000
    settings = RunSettings(suite, model, repeats=_REPEATS, concurrency=1, max_steps=1000)
    asyncio.run(record_run(store, settings, name, progress=clock))
    three, many = (statistics.median(b - a for a, b in pairwise(ends)) for ends in clock.ends.values())
    return _Costs(clock.ends["three"][0] - began - three, three, (many - three) / (_MANY_WRITES - 3))


def _plain_read(url: str) -> float:
    with closing(connect(url)) as db:
        began = time.perf_counter()
        tables = [db.execute(f"SELECT * FROM {table}").fetchall() for table in TABLES]
        took = time.perf_counter() - began
    assert sum(map(len, tables)) == _LARGE
    return took * 1000
