"""How long `--help` takes."""

import sys
from collections.abc import Iterator

from benchmarks.measuring import TRIALSCOPE, Bench, Row, medians, process_cost


def rows(bench: Bench) -> Iterator[Row]:
    sides = [
        lambda: process_cost(*TRIALSCOPE, "--help")[0],
        lambda: process_cost(sys.executable, "-c", "pass")[0],
    ]
    ours, theirs = medians(sides, 21)
    yield Row("`--help`", ours, "`python -c pass`", theirs, "ms", 6, False)
