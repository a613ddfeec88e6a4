"""A store of tau-bench's 200 logged GPT-4o trials, with the state after every call."""

import json
from pathlib import Path

from benchmarks.measuring import Bench
from recorder.formats.importing import import_files

RUN = "real"


def log_file(bench: Bench) -> Path:
    return bench.checkout() / "historical_trajectories" / "gpt-4o-airline.json"


def real_store(bench: Bench) -> Path:
    suite, store = bench.folder / "airline.yaml", bench.folder / "real.db"
    environment = {"kind": "tau-bench", "checkout": str(bench.checkout()), "domain": "airline"}
    suite.write_text(json.dumps({"environment": environment}))
    import_files(store, [log_file(bench)], RUN, suite)
    return store
