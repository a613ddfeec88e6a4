"""Memory as a run grows."""

from collections.abc import Iterator

from benchmarks.measuring import TRIALSCOPE, Bench, Row, process_cost
from benchmarks.workloads import small_state, write_suite, writing_calls


def rows(bench: Bench) -> Iterator[Row]:
    suite = write_suite(bench.folder, small_state(), writing_calls(small_state()))
    run = (*TRIALSCOPE, "run", suite, "--model", "scripted/reference", "--repeats")
    large, small = (
        process_cost(*run, count, "--store", bench.folder / f"{count}.db")[1] for count in (20_000, 1000)
    )
    yield Row("Peak memory of `run`, 20,000 trials", large, "1,000 trials", small, "MB", 1.5, False)
