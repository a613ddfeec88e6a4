"""Explaining every failure of a run, beside exporting that run."""

from collections.abc import Iterator

from benchmarks.measuring import TRIALSCOPE, Bench, Row, medians, process_cost
from benchmarks.real_trials import RUN, real_store


def rows(bench: Bench) -> Iterator[Row]:
    store = ("--store", real_store(bench))
    why = (*TRIALSCOPE, "why", "--run", RUN, "--json", *store)
    export = (*TRIALSCOPE, "export", RUN, "-o", bench.folder / "run.jsonl", *store)
    ours, theirs = medians([lambda: process_cost(*why)[0], lambda: process_cost(*export)[0]], 7)
    yield Row("`why --run` on 116 real failures", ours, "`export` as `jsonl`", theirs, "ms", 2, False)
