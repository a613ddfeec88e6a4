"""The suites that the benchmarks record."""

import json
from pathlib import Path

from benchmarks.measuring import Bench
from recorder.state.codec import Json

CALLS = 10
TOOLS = '''
def set_cabin(state, id: str, cabin: str):
    """Change the cabin of a reservation."""
    state["reservations"][id]["cabin"] = cabin
    return "ok"


def get_reservation(state, id: str):
    """Read a reservation."""
    return state["reservations"][id]
'''


def small_state() -> Json:
    return {"reservations": {f"R{n}": {"id": f"R{n}", "cabin": "economy", "bags": n} for n in range(CALLS)}}


def airline_files(bench: Bench) -> list[Path]:
    return sorted((bench.checkout() / "tau_bench" / "envs" / "airline" / "data").glob("*.json"))


def airline_state(bench: Bench, times: int = 1) -> Json:
    """With `times`, every record is there that many times, under new keys."""
    state: Json = {file.stem: {} for file in airline_files(bench)}
    for copy in range(times):
        for file in airline_files(bench):
            records = json.loads(file.read_text())
            state[file.stem].update({key + str(copy or ""): record for key, record in records.items()})
    return state


def writing_calls(state: Json, count: int = CALLS) -> list[Json]:
    """Spread over the collection."""
    ids = list(state["reservations"])
    chosen = [ids[len(ids) * (2 * number + 1) // (2 * count)] for number in range(count)]
    return [{"tool": "set_cabin", "args": {"id": key, "cabin": "first"}} for key in chosen]


def write_suite(folder: Path, state: Json, reference: list[Json]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tools.py").write_text(TOOLS)
    (folder / "state.json").write_text(json.dumps(state))
    suite = {
        "environment": {"kind": "python", "tools": "tools.py", "state": "state.json"},
        "tools": {"get_reservation": {"effect": "read"}},
        "tasks": [{"id": "upgrade", "prompt": "Upgrade them.", "reference": [*reference, {"say": "Done."}]}],
    }
    (folder / "suite.yaml").write_text(json.dumps(suite))
    return folder / "suite.yaml"
