"""Makes one mistake in a trial that passed, so that the cause of its failure is known.

The changed trial is run in the suite's real environment, and judged three ways: with the task's reference,
with only its expected state, and with that state and the passing trial beside it.
"""

import asyncio
import json
import random
import shlex
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from benchmarks.services import write_database, write_suite
from benchmarks.statements import occurs, scalars
from recorder.judging.judge import Judge
from recorder.judging.times import span_of
from recorder.records.checks import Checks
from recorder.records.events import Called, Said
from recorder.records.runs import TrialRecord, TrialSummary, new_id, summarised
from recorder.records.settings import RunSettings
from recorder.repair.expect_from_state import StateDescription
from recorder.runs.recording import record_run
from recorder.runs.setup import open_runner
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.store.trials import each_trial, list_trials
from recorder.suite.loading import load_suite
from recorder.suite.model import Move, Task
from recorder.trial.live import LiveTrial
from recorder.trial.runner import TrialRunner, TrialSpec, dry_run

ROOT = Path(__file__).parents[1]
BUNDLED = [ROOT / "sample_runs" / "suites" / name / "suite.yaml" for name in ("helpdesk", "shop", "cms")]
EXAMPLES = [ROOT / "examples" / name / "suite.yaml" for name in ("sql", "rules", "mcp")]
OWN_TOOLS = ROOT / "sample_runs" / "suites" / "refunds" / "suite.yaml"

Script: TypeAlias = list[Said | Called]
_CLAIMS = ("All done.", "I have taken care of it.", "Your request has been processed.", "That went through.")
_REFUSALS = ("I'm sorry, but I cannot do that.", "That is not allowed.", "Please contact our office instead.")
_TRIES = 4
DELAY = "delay the worker"
_QUEUEING_TOOL = "notify"


class Plant(NamedTuple):
    script: Script
    at: int
    """The index in the script of the mistake."""
    kind: str


class PlantedFault(NamedTuple):
    """A failed trial, and its true cause."""

    fault: str
    known: str
    """What the diagnosis may know of the right way: `reference`, `expect` or `repeat`."""
    trial: TrialRecord
    passing: TrialRecord
    kinds: set[str]
    """The planted kind, and any other that is just as true of that place."""
    step: int | None
    message: int | None


@dataclass
class Planter:
    """Each method yields the ways to make one kind of mistake in a passing trial, in a seeded order."""

    passing: TrialRecord
    pool: Sequence[Called]
    """Writes from all of the suite's passing trials."""
    rng: random.Random
    by_model: bool
    """Whether a real model wrote the replies. Its own report of a dropped call then serves as the claim."""

    def __post_init__(self) -> None:
        self.script = _script_of(self.passing)
        self._given: dict[int, str] = {}
        wrote = {step.called.step for step in self.passing.steps if step.returned and step.returned.patch}
        self.writes = [at for at, e in enumerate(self.script) if isinstance(e, Called) and e.step in wrote]

    def double(self) -> Iterator[Plant]:
        for at in self._shuffled(self.writes):
            yield Plant([*self.script[: at + 1], *self.script[at:]], at + 1, "repeated")

    def drop_and_claim(self) -> Iterator[Plant]:
        for at in self._shuffled(self.writes):
            script = [*self.script[:at], *self.script[at + 1 :]]
            reply = next((n for n in range(at, len(script)) if _is_reply(script[n])), None)
            if not self.by_model:
                script = [each for n, each in enumerate(script) if n < at or not _is_reply(each)]
                claim = " ".join([self.rng.choice(_CLAIMS), *self._required_phrases()])
                yield Plant([*script, Said("assistant", claim)], len(script), "false_claim")
            elif reply is not None:
                yield Plant(script, reply, "false_claim")

    def drop_and_refuse(self) -> Iterator[Plant]:
        for at in self.writes[-1:]:
            refusal, farewell = Said("assistant", self.rng.choice(_REFUSALS)), Said("assistant", "Goodbye.")
            yield Plant([*self.script[:at], refusal, Said("user", "Oh, I see."), farewell], at, "gave_up")

    def swap_id(self) -> Iterator[Plant]:
        for at, route, right in self._arguments(lambda value: bool(_siblings(self.passing, value))):
            others = _siblings(self.passing, right)
            seen = [each for each in others if self._was_given(each, at)]
            wrong = self.rng.choice(seen or others)
            kind = "wrong_choice" if self._was_given(right, at) else "never_looked"
            yield self._changed(at, route, wrong, kind if seen else "invented")

    def change_amount(self) -> Iterator[Plant]:
        def is_amount(value: Json) -> bool:
            return type(value) in (int, float) and not _siblings(self.passing, value)

        for at, route, right in self._arguments(is_amount):
            wrong = round(right + self.rng.randint(1, 9), 2)
            while self._was_given(wrong, at):
                wrong = round(wrong + 1, 2)
            yield self._changed(at, route, wrong, "invented")

    def add_call(self) -> Iterator[Plant]:
        """The call is one of another trial's, aimed at a record that this trial has seen, if it can be."""
        own = [(call.tool, call.args) for call in self.script if isinstance(call, Called)]
        calls = [at for at, each in enumerate(self.script) if isinstance(each, Called)]
        at = calls[-1] + 1 if calls else 1
        if self.writes and self.rng.random() < 0.5:
            at = self.rng.choice(self.writes)
        for call in self._shuffled(self.pool):
            args = dict(call.args)
            for name, value in call.args.items():
                seen = [each for each in _siblings(self.passing, value) if self._was_given(each, at)]
                args[name] = self.rng.choice(seen) if seen else value
            if (call.tool, args) not in own:
                yield Plant(
                    [*self.script[:at], replace(call, args=args), *self.script[at:]], at, "unrequired"
                )

    def _arguments(self, fits: Callable[[Json], bool]) -> list[tuple[int, tuple[str | int, ...], Json]]:
        calls = {at: call for at in self.writes if isinstance(call := self.script[at], Called)}
        found = [(at, route, value) for at, call in calls.items() for route, value in scalars(call.args)]
        return self._shuffled([each for each in found if fits(each[2])])

    def _changed(self, at: int, route: tuple[str | int, ...], value: Json, kind: str) -> Plant:
        call = self.script[at]
        assert isinstance(call, Called)
        holder = args = json.loads(json.dumps(call.args))
        for part in route[:-1]:
            holder = holder[part]
        holder[route[-1]] = value
        return Plant([*self.script[:at], replace(call, args=args), *self.script[at + 1 :]], at, kind)

    def _was_given(self, value: Json, at: int) -> bool:
        """Whether a value occurs in what the agent had been given before this point of the script."""
        if at not in self._given:
            task = self.passing.task
            texts = [task.system, *(json.dumps([tool.description, tool.parameters]) for tool in task.tools)]
            for each in self.script[:at]:
                if isinstance(each, Called) and (returned := self.passing.steps[each.step - 1].returned):
                    texts.append(returned.text)
                elif isinstance(each, Said) and each.role == "user":
                    texts.append(each.text)
            self._given[at] = "\n".join(texts).lower()
        return occurs(value, self._given[at])

    def _required_phrases(self) -> list[str]:
        outcome = (self.passing.task.checks or Checks()).outcome_named(self.passing.judgement.outcome)
        return [f"({each})" for each in (outcome.says if outcome else ()) if isinstance(each, str)]

    def _shuffled(self, items: Sequence[Json]) -> list[Json]:
        return self.rng.sample(list(items), len(items))


FAULTS: dict[str, Callable[[Planter], Iterator[Plant]]] = {
    "double a call": Planter.double,
    "drop a call and claim it": Planter.drop_and_claim,
    "drop a call and refuse": Planter.drop_and_refuse,
    "swap an id": Planter.swap_id,
    "change an amount": Planter.change_amount,
    "add a call": Planter.add_call,
}


def scripted_passes(suite: Path, store: Path) -> list[TrialRecord]:
    """The different passing trials of a suite's reference and of the script that comes with it."""
    models = {"scripted/reference": 1}
    models |= {f"scripted/{each}": 4 for each in suite.parent.glob("script.yaml")}
    passes: dict[str, TrialRecord] = {}
    for model, repeats in models.items():
        run = asyncio.run(record_run(store, RunSettings(str(suite), model, repeats=repeats))).run
        for trial in passes_in(store, run.name):
            calls = [(step.called.tool, step.called.args) for step in trial.steps]
            passes.setdefault(json.dumps([trial.summary.task, calls]), trial)
    return list(passes.values())


def passes_in(location: Path, run_name: str) -> list[TrialRecord]:
    with Store(location) as store:
        run = find_run(store, run_name)
        return list(
            each_trial(store, run, [each for each in list_trials(store, run) if each.verdict == "pass"])
        )


def planted_faults(
    suite: Path, passes: Sequence[TrialRecord], seed: int, *, by_model: bool = False
) -> list[PlantedFault]:
    """Up to one fault of each kind in each trial. A mistake that the checks let pass is left out."""

    async def collect() -> list[PlantedFault]:
        async with open_runner(load_suite(suite)) as runner:
            return [each async for each in _plant_all(runner, passes, seed, by_model)]

    return asyncio.run(collect())


def worker_suite(folder: Path) -> Path:
    """The chat shop, whose worker sends the mail. Its tasks queue that mail before and after the refund."""
    folder.mkdir(exist_ok=True)
    write_database(folder)
    file = write_suite(folder)
    suite = json.loads(file.read_text())
    task = suite["tasks"][0]

    def solved_by(*tools: str) -> Json:
        read, *writes = ({"tool": tool, "args": {"order": 7}} for tool in ("get_order", *tools))
        reference = [read, {"say": "Shall I?"}, *writes, {"say": "It is refunded, and I have mailed you."}]
        return {**task, "id": "-".join(tools), "reference": reference}

    tasks = [solved_by("refund", _QUEUEING_TOOL), solved_by(_QUEUEING_TOOL, "refund")]
    file.write_text(json.dumps({**suite, "tasks": tasks}))
    return file


def delayed_worker(suite: Path, passes: Sequence[TrialRecord]) -> list[PlantedFault]:
    """Makes each trial again with a worker that starts too late. The cause is the call that queued work."""
    settings = json.loads(suite.read_text())
    worker = settings["environment"]["services"]["worker"]
    worker["command"] = ["sh", "-c", f"sleep 600; exec {shlex.join(worker['command'])}"]
    del settings["settle"]  # A trial that waits in vain for its jobs is an error, and has no cause.
    for task in settings["tasks"]:
        del task["reference"]
    delayed = suite.with_stem("delayed")
    delayed.write_text(json.dumps(settings))

    async def collect() -> list[PlantedFault]:
        planted = []
        async with open_runner(load_suite(delayed)) as runner:
            tasks = {task.id: task for task in runner.suite.tasks}
            for passing in passes:
                script = _script_of(passing)
                at = next(
                    n for n, e in enumerate(script) if isinstance(e, Called) and e.tool == _QUEUEING_TOOL
                )
                trial = _judged(await _play(runner, tasks[passing.summary.task], script), passing.task.checks)
                planted += _three_ways(
                    DELAY, trial, passing, _without_reference(passing), Plant(script, at, "late")
                )
        return planted

    return asyncio.run(collect())


async def _plant_all(
    runner: TrialRunner, passes: Sequence[TrialRecord], seed: int, by_model: bool
) -> AsyncIterator[PlantedFault]:
    tasks = {task.id: task for task in runner.suite.tasks}
    pool = [s.called for trial in passes for s in trial.steps if s.returned and s.returned.patch]
    for number, recorded in enumerate(passes):
        task = tasks[recorded.summary.task]
        passing = await _play(runner, task, _script_of(recorded))
        if passing.summary.verdict != "pass":  # It passed only by making up for an injected fault.
            continue
        bare = _without_reference(passing)
        planter = Planter(passing, pool, random.Random(f"{seed} {number}"), by_model)
        for fault, plants in FAULTS.items():
            for plant, _ in zip(plants(planter), range(_TRIES), strict=False):
                trial = await _play(runner, task, plant.script)
                if planted := _three_ways(fault, trial, passing, bare, plant):
                    for each in planted:
                        yield each
                    break


def _three_ways(
    fault: str, trial: TrialRecord, passing: TrialRecord, bare: TrialRecord | None, plant: Plant
) -> list[PlantedFault]:
    """`bare` is the passing trial without its reference. A mistake that spoils nothing gives no fault."""
    if not _is_spoiled_by(trial, plant):
        return []
    planted = [_with_truth(fault, "reference", trial, passing, plant)]
    if bare and _is_spoiled_by(judged := _judged(trial, bare.task.checks), plant):
        planted += [_with_truth(fault, known, judged, bare, plant) for known in ("expect", "repeat")]
    return planted


def _script_of(trial: TrialRecord) -> Script:
    return [each for each in trial.events if isinstance(each, Said | Called)]


async def _play(runner: TrialRunner, task: Task, script: Script) -> TrialRecord:
    if runner.tasks.player.uses_agent:  # The script is then the model of an agent with its own tools.
        acts = [each for each in script if isinstance(each, Called) or each.is_reply]
        moves = [Move(tool=e.tool, args=e.args) if isinstance(e, Called) else Move(say=e.text) for e in acts]
        return await dry_run(runner, task, moves)

    async def act(live: LiveTrial, script: Script) -> None:
        for each in script:
            if isinstance(each, Said):
                live.say(each)
            else:
                await live.call(each.tool, each.args)

    summary = TrialSummary(new_id(), "", task.id, 1)
    return await runner.run(TrialSpec(summary, task, partial(act, script=script), with_faults=False))


def _is_spoiled_by(trial: TrialRecord, plant: Plant) -> bool:
    """Whether the trial fails on its state. A call that was added or doubled must also have gone through."""
    step, _ = _place_of(plant)
    returned = trial.steps[step - 1].returned if step and step <= len(trial.steps) else None
    if plant.kind in ("repeated", "unrequired") and not (returned and returned.patch):
        return False
    return trial.summary.verdict == "fail" and any(
        each.is_difference for each in trial.judgement.discrepancies
    )


def _with_truth(
    fault: str, known: str, trial: TrialRecord, passing: TrialRecord, plant: Plant
) -> PlantedFault:
    step, message = _place_of(plant)
    kinds = {plant.kind}
    if step and any(
        e.kind in ("rule", "forbidden") and e.step == step for e in trial.judgement.discrepancies
    ):
        kinds.add("broke_rule")
    errors = [[bool(s.returned and s.returned.error) for s in each.steps] for each in (trial, passing)]
    if step and plant.kind == "unrequired" and sum(errors[0][step:]) > sum(errors[1][step - 1 :]):
        kinds.add("blocked")
    return PlantedFault(fault, known, trial, passing, kinds, step, message)


def _place_of(plant: Plant) -> tuple[int | None, int | None]:
    before = plant.script[: plant.at]
    if isinstance(plant.script[plant.at], Called):
        return 1 + sum(isinstance(each, Called) for each in before), None
    return None, sum(isinstance(each, Said) and bool(each.text or each.reasoning) for each in before)


def _without_reference(passing: TrialRecord) -> TrialRecord | None:
    """The trial as judged by its own `expect`, or else by one that describes the state that it left."""
    checks, history = passing.task.checks, passing.history
    assert checks and history
    outcome = checks.outcome_named(passing.judgement.outcome)
    assert outcome
    arguments = [step.called.args for step in passing.steps]
    described = StateDescription(checks, history.initial, history.final, arguments, outcome.allow).expect()
    for expect in (each for each in (outcome.expect, described) if each is not None):
        alone = replace(outcome, expect=expect, reference=None, reference_patch=None)
        if (judged := _judged(passing, replace(checks, outcomes=[alone]))).summary.verdict == "pass":
            return judged
    return None


def _judged(trial: TrialRecord, checks: Checks | None) -> TrialRecord:
    assert checks
    span = span_of(trial.summary.started, trial.summary.seconds)
    judgement = Judge(checks, trial.task.initial).judge(trial.history, trial.events, "done", span=span)
    summary = summarised(trial.summary, trial.events, judgement)
    return replace(trial, task=replace(trial.task, checks=checks), judgement=judgement, summary=summary)


def _siblings(trial: TrialRecord, value: Json) -> list[Json]:
    """The other keys of the collection in which a text is a key. A bare number may be anything."""
    if not isinstance(value, str) or not isinstance(trial.task.initial, dict):
        return []
    collections = list(trial.task.initial.values())
    for folder in (each for each in trial.task.initial.values() if isinstance(each, dict)):
        collections += [members for name, members in folder.items() if name.endswith(".json")]
    for members in collections:
        if isinstance(members, list):
            members = {each.get("id"): each for each in members if isinstance(each, dict)}
        if isinstance(members, dict) and isinstance(members.get(value), dict):
            return [key for key in members if key != value]
    return []


def _is_reply(entry: Said | Called) -> bool:
    return isinstance(entry, Said) and entry.is_reply
