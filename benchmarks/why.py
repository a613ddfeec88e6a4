"""How fast `why` is beside an export, and how often it is right about a fault that was planted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.measuring import TRIALSCOPE, Bench, Row, medians, process_cost
from benchmarks.planted_faults import (
    BUNDLED,
    EXAMPLES,
    OWN_TOOLS,
    PlantedFault,
    delayed_worker,
    passes_in,
    planted_faults,
    scripted_passes,
    worker_suite,
)
from benchmarks.real_trials import RUN, real_store
from benchmarks.statements import Witness
from recorder.diagnosis.diagnose import diagnose
from recorder.diagnosis.evidence import Diagnosis
from recorder.review.trial_reader import TrialReader

SEED = 7
_KNOWN = {"reference": "a reference", "expect": "`expect` alone", "repeat": "`expect` and a passing repeat"}


class Marked(NamedTuple):
    planted: PlantedFault
    diagnosis: Diagnosis
    is_right: bool
    """Whether the cause has the planted kind and place."""
    false_statements: list[str]


def rows(bench: Bench) -> Iterator[Row]:
    location = real_store(bench)
    why = (*TRIALSCOPE, "why", "--run", RUN, "--json", "--store", location)
    export = (*TRIALSCOPE, "export", RUN, "-o", bench.folder / "run.jsonl", "--store", location)
    ours, theirs = medians([lambda: process_cost(*why)[0], lambda: process_cost(*export)[0]], 7)
    yield Row("`why --run` on 116 real failures", ours, "`export` as `jsonl`", theirs, "ms", 2, False)

    planted = planted_faults(bench.folder / "airline.yaml", passes_in(location, RUN), SEED, by_model=True)
    with_worker = worker_suite(bench.folder / "chat_shop")
    for suite in (*BUNDLED, *EXAMPLES, OWN_TOOLS, with_worker):
        passes = scripted_passes(suite, bench.folder / "passes.db")
        planted += planted_faults(suite, passes, SEED)
        planted += delayed_worker(suite, passes) if suite == with_worker else []
    yield from planted_rows(list(map(marked, planted)))


def planted_rows(marks: Sequence[Marked]) -> Iterator[Row]:
    for known, words in _KNOWN.items():
        own = [each.is_right for each in marks if each.planted.known == known]
        yield Row(f"Right kind and place, with {words}", sum(own), "planted", len(own), "faults", 0.95, True)
    checked = sum(not line.thin for each in marks for line in each.diagnosis.evidence)
    false = sum(len(each.false_statements) for each in marks)
    yield Row("False statements", false, "that are not thin", checked, "lines", 0, False)


def marked(planted: PlantedFault) -> Marked:
    diagnosis = diagnose(planted.trial, planted.passing if planted.known == "repeat" else None)
    cause, place = diagnosis.cause, (planted.step, planted.message)
    is_right = cause is not None and cause.kind in planted.kinds and (cause.step, cause.message) == place
    return Marked(planted, diagnosis, is_right, witness_of(planted).false_statements(diagnosis.to_json()))


def witness_of(planted: PlantedFault) -> Witness:
    """The right calls are those that went through in the passing trial, and those of the reference."""
    made = [step for step in planted.passing.steps if step.returned and step.returned.error is None]
    right = [(step.called.tool, step.called.args) for step in made]
    for outcome in planted.trial.task.checks.outcomes if planted.trial.task.checks else ():
        calls = [(move["tool"], move.get("args", {})) for move in outcome.reference or () if "tool" in move]
        right += [call for call in calls if call not in right]
    return Witness(TrialReader(planted.trial).to_json(), right, planted.known == "repeat")
