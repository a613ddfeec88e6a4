"""The cost of one recorded step on a large state."""

import copy
from collections.abc import Iterator
from functools import partial

import orjson
from deepdiff import DeepDiff

from benchmarks.measuring import Bench, Row, in_fresh_process, medians, seconds
from benchmarks.recording import trials_per_second
from benchmarks.workloads import airline_state, write_suite, writing_calls
from recorder.state.codec import Json

_STEPS = 6


def rows(bench: Bench) -> Iterator[Row]:
    yield from _at_size(bench, 1, trials=200)
    yield from _at_size(bench, 10, trials=40)


def _at_size(bench: Bench, times: int, trials: int) -> Iterator[Row]:
    state = airline_state(bench, times)
    write = writing_calls(state, 1)[0]
    read = {"tool": "get_reservation", "args": {"id": write["args"]["id"]}}
    suite = write_suite(bench.folder / f"x{times}", state, [read] * (_STEPS - 1) + [write])

    def step() -> float:
        return 1000 / _STEPS / in_fresh_process(trials_per_second, suite, trials, concurrency=1)

    def dump() -> float:
        return 1000 * medians([partial(seconds, lambda: orjson.dumps(state))], 30)[0]

    sides = [step, dump] + [partial(_copy_and_diff, state, write["args"])] * (times == 1)
    ours, dumped, *naive = medians(sides, 3)
    work = "One step, airline state" + f" x{times}" * (times > 1)
    if naive:
        yield Row(work, ours, "`deepcopy` + whole `DeepDiff`", naive[0], "ms", 1000, True, inverted=True)
    yield Row(work, ours, "one `orjson.dumps`", dumped, "ms", 2, False)


def _copy_and_diff(state: Json, args: Json) -> float:
    def work() -> None:
        after = copy.deepcopy(state)
        after["reservations"][args["id"]]["cabin"] = args["cabin"]
        if not DeepDiff(state, after):
            raise RuntimeError("the write changed nothing")

    return 1000 * seconds(work)
