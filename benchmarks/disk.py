"""The size of a store, beside the files that it was made from."""

from collections.abc import Iterator

from benchmarks.measuring import Bench, Row
from benchmarks.real_trials import log_file, real_store
from benchmarks.workloads import airline_files


def rows(bench: Bench) -> Iterator[Row]:
    store = real_store(bench)
    ours = sum(file.stat().st_size for file in bench.folder.glob(f"{store.name}*"))
    theirs = sum(file.stat().st_size for file in (log_file(bench), *airline_files(bench)))
    work = "Disk for 200 real trials, every state and the search index"
    yield Row(work, ours / 1e6, "their log and data files", theirs / 1e6, "MB", 0.25, False)
