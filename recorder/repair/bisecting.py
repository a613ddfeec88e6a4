"""Finds the step of a failed trial after which an agent stops recovering, by forking it."""

from dataclasses import asdict, dataclass, replace

from recorder.errors import BadInput
from recorder.records.runs import TrialRecord
from recorder.records.settings import RunSettings
from recorder.review.report import report_of
from recorder.review.statistics import Score, fisher_p
from recorder.runs.progress import Progress
from recorder.runs.recording import fork_trial, forkable_steps
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.trials import load_trial

DEFAULT_REPEATS = 5
_CHANCE = 0.05


@dataclass(frozen=True, slots=True)
class Probe:
    """The forks from one step."""

    step: int
    passed: int
    scored: int
    unscored: int
    run: str


@dataclass(frozen=True, slots=True)
class Bisection:
    trial: str
    probes: list[Probe]
    """By step."""
    finding: str
    culprit: int | None = None
    """Some fork from just before this step passed, and none from it or from a later step that was tried."""
    p_value: float | None = None
    """Fisher's one-sided test of the counts on each side of the culprit."""
    complete: bool = True

    def to_json(self) -> dict[str, Json]:
        return asdict(self)


class _CutShort(Exception):
    pass


async def bisect_trial(
    store: Store,
    trial_id: str,
    settings: RunSettings,
    progress: Progress | None = None,
    *,
    every_step: bool = False,
) -> Bisection:
    """Each probe is a stored fork. Unless `every_step`, it assumes that a lost trial stays lost."""
    trial = load_trial(store, trial_id)
    if trial.summary.verdict != "fail":
        raise BadInput(f"only a failed trial can be bisected, and {trial_id} is {trial.summary.verdict}")
    steps = forkable_steps(store, trial, settings)
    last = steps[-1]
    search = _Search(store, trial_id, settings, progress)
    try:
        if every_step:
            for step in steps:
                await search.recovers(step)
        elif await search.recovers(0) and last and not await search.recovers(last):
            good, bad = 0, len(steps) - 1
            while bad - good > 1:
                middle = (good + bad) // 2
                good, bad = (middle, bad) if await search.recovers(steps[middle]) else (good, middle)
    except _CutShort as cause:
        return Bisection(trial_id, search.probes, f"No step is named: {cause}.", complete=False)
    return _concluded(trial, search.probes, last)


class _Search:
    def __init__(self, store: Store, trial_id: str, settings: RunSettings, progress: Progress | None) -> None:
        self.probes: list[Probe] = []
        self._store, self._trial_id, self._settings, self._progress = store, trial_id, settings, progress

    async def recovers(self, step: int) -> bool:
        settings = self._settings
        if any(left is not None and left <= 0 for left in (settings.max_cost, settings.max_tokens)):
            raise _CutShort("the forks reached their spending limit")
        recorded = await fork_trial(self._store, self._trial_id, step, settings, progress=self._progress)
        report = report_of(self._store, recorded.run)
        passed, scored = report.machine.passed, report.machine.passed + report.machine.failed
        self.probes.append(Probe(step, passed, scored, settings.repeats - scored, recorded.run.name))
        self.probes.sort(key=lambda probe: probe.step)
        if recorded.stopped:
            raise _CutShort(f"the fork from step {step} stopped, since {recorded.stopped}")
        if not scored:
            raise _CutShort(f"no fork from step {step} could be scored")
        # A spending limit is for the whole search.
        spent = report.spending
        tokens = (spent.input_tokens or 0) + (spent.output_tokens or 0)
        self._settings = replace(
            settings,
            max_cost=settings.max_cost and settings.max_cost - (spent.cost or 0),
            max_tokens=settings.max_tokens and settings.max_tokens - tokens,
        )
        return passed > 0


def _concluded(trial: TrialRecord, probes: list[Probe], last: int) -> Bisection:
    name = trial.summary.id
    good = next((probe for probe in reversed(probes) if probe.passed), None)
    if good is None:
        return Bisection(name, probes, f"No step is to blame: from the start, {_passes(probes[0])}.")
    if good.step == last:
        return Bisection(name, probes, f"No step is to blame: even after the last, {_passes(good)}.")
    bad = probes[probes.index(good) + 1]
    p_value = fisher_p(Score(good.passed, good.scored), Score(bad.passed, bad.scored))
    tool = ", ".join(step.called.tool for step in trial.steps[good.step : bad.step])
    finding = (
        f"The agent stops recovering after step {bad.step} ({tool}): "
        f"{_passes(good)} from step {good.step}, and 0 of {bad.scored} from step {bad.step}."
    )
    if p_value > _CHANCE:
        finding += f" That could be chance (p = {p_value:.2f}), so use more --repeats."
    return Bisection(name, probes, finding, bad.step, p_value)


def _passes(probe: Probe) -> str:
    return f"{probe.passed} of {probe.scored} forks passed"
