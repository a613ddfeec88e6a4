"""Trials a second with a scripted model, beside Inspect with its mock model and the same tool."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import Bench, Row, Skipped, in_fresh_process, medians
from benchmarks.recording import trials_per_second
from benchmarks.workloads import airline_state, small_state, write_suite, writing_calls
from recorder.state.codec import Json


def rows(bench: Bench) -> Iterator[Row]:
    if subprocess.run([bench.inspect_python, "-c", "import inspect_ai"], capture_output=True).returncode:
        raise Skipped("needs inspect-ai, here or in the Python that --inspect-python names")
    yield _row(bench, "ten records", small_state(), ours=3000, theirs=100, goal=50, rounds=5)
    yield _row(bench, "airline state", airline_state(bench), ours=300, theirs=5, goal=100, rounds=1)


def _row(bench: Bench, name: str, state: Json, ours: int, theirs: int, goal: int, rounds: int) -> Row:
    suite = write_suite(bench.folder / name, state, writing_calls(state))
    rates = medians(
        [
            partial(in_fresh_process, trials_per_second, suite, ours),
            partial(_inspect_rate, bench, suite, theirs),
        ],
        rounds,
    )
    return Row(f"Ten writing calls a trial, {name}", rates[0], "Inspect", rates[1], "trials/s", goal, True)


def _inspect_rate(bench: Bench, suite: Path, trials: int) -> float:
    command = [
        bench.inspect_python,
        str(Path(__file__).with_name("inspect_side.py")),
        str(suite),
        str(trials),
    ]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(json.loads(printed.splitlines()[-1]))
