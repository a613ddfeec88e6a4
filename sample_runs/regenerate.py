"""Records the bundled suites with their scripted agents, and exports each run beside this file."""

import asyncio
import os
import tempfile
from pathlib import Path

from recorder.formats.exporting import export_run
from recorder.records.settings import RunSettings
from recorder.runs.recording import record_run
from recorder.store.database import Store

os.chdir(Path(__file__).parent)  # a run keeps its suite's path, and these should not name this machine
with tempfile.TemporaryDirectory() as folder:
    location = Path(folder) / "samples.db"
    for script in sorted(Path("suites").glob("*/script.yaml")):
        run = asyncio.run(
            record_run(
                location, RunSettings(str(script.with_name("suite.yaml")), "scripted/script.yaml", repeats=4)
            )
        ).run
        with Store(location) as store:
            export_run(store, run, "jsonl", Path(f"{run.name}.jsonl"))
