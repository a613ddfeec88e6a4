"""One side of a comparison: a run under one of its gradings."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import fmean

from recorder.errors import BadInput
from recorder.judging.causes import Cause, causes_of
from recorder.judging.checks import Checks
from recorder.judging.verdicts import Judgement
from recorder.records import Run, TrialSummary
from recorder.review.queue import queue_of
from recorder.review.statistics import Score
from recorder.store.database import Store
from recorder.store.runs import find_run, get_run, list_runs
from recorder.store.tasks import get_task, task_ids
from recorder.store.trials import list_trials, read_judgement


@dataclass(frozen=True, slots=True)
class Side:
    """Over the tasks that are compared. What errors and their reruns spent is counted."""

    name: str
    model: str
    passed: int
    scored: int
    unscored: int
    pass_at_1: float | None
    cost_per_success: float | None
    tokens_per_success: float | None
    """Both are None without a success, or unless every scored trial says what it spent."""


def find_grading(store: Store, name: str) -> Run:
    """The run of this name. `NAME@2` is that run under its second grading."""
    base, _, number = name.rpartition("@")
    if not (base and number.isascii() and number.isdigit()) or any(r.name == name for r in list_runs(store)):
        return find_run(store, name)
    run = find_run(store, base)
    if len(number) > 9 or not 1 <= int(number) <= run.grading:
        raise BadInput(f"the run {run.name!r} has no grading {number}; its latest is {run.grading}")
    return replace(run, grading=int(number))


class Tally:
    def __init__(self, store: Store, run: Run, ruled: bool) -> None:
        self.run, self._store = run, store
        earlier = run.grading < get_run(store, run.id).grading
        self.name = f"{run.name}@{run.grading}" if earlier else run.name
        self.tasks = dict.fromkeys(task_ids(store, run))
        self._attempts = list_trials(store, run, all_attempts=True)
        newest = [trial for trial in self._attempts if trial.newest]
        self._causes: defaultdict[str, list[Cause]] = defaultdict(list)
        if earlier:
            newest = [self._as_graded(trial) for trial in newest]
        else:
            for group in queue_of(store, run):
                for trial_id in group.trials:
                    self._causes[trial_id].append(group.cause)
        self._counted = [
            (trial, "steered" if trial.steered else (ruled and trial.ruling) or trial.verdict)
            for trial in newest
        ]
        self._verdicts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for trial, verdict in self._counted:
            self._verdicts[trial.task][verdict] += 1
        self.scores = {
            task: Score(seen["pass"], scored)
            for task, seen in self._verdicts.items()
            if (scored := seen["pass"] + seen["fail"])
        }

    def floor(self, task: str) -> Score:
        """With every trial that is not a pass counted as a failure."""
        return Score(self._verdicts[task]["pass"], self._verdicts[task].total())

    def unscored(self, tasks: Collection[str]) -> Counter[str]:
        seen = sum((self._verdicts[task] for task in tasks), Counter[str]())
        return Counter({verdict: count for verdict, count in seen.items() if verdict not in ("pass", "fail")})

    def causes(self, tasks: Collection[str]) -> Counter[Cause]:
        failed = (trial for trial, verdict in self._counted if verdict == "fail" and trial.task in tasks)
        return Counter(cause for trial in failed for cause in self._causes[trial.id])

    def checks(self, task: str) -> Checks | None:
        """As they were written: what a reference leaves may vary from run to run."""
        checks = get_task(self._store, self.run, task).checks
        outcomes = [replace(each, reference_patch=None) for each in checks.outcomes] if checks else []
        return checks and replace(checks, outcomes=outcomes, premise=None)

    def side(self, tasks: Collection[str]) -> Side:
        scores = [self.scores[task] for task in tasks]
        passed = sum(score.passed for score in scores)
        spent = [trial for trial in self._attempts if trial.task in tasks and not trial.steered]
        judged = [trial for trial in spent if trial.verdict in ("pass", "fail")]
        cost = sum(trial.cost or 0 for trial in spent)
        tokens = sum((trial.input_tokens or 0) + (trial.output_tokens or 0) for trial in spent)
        return Side(
            self.name,
            self.run.model,
            passed,
            sum(score.scored for score in scores),
            self.unscored(tasks).total(),
            round(fmean(score.passed / score.scored for score in scores), 12) if scores else None,
            cost / passed if passed and all(trial.cost is not None for trial in judged) else None,
            tokens / passed if passed and all(trial.input_tokens is not None for trial in judged) else None,
        )

    def _as_graded(self, trial: TrialSummary) -> TrialSummary:
        with self._store.reading() as connection:
            judgement = read_judgement(connection, trial.id, self.run.grading) or Judgement("ungraded")
        self._causes[trial.id] = causes_of(judgement, trial.end, ())
        return trial._replace(verdict=judgement.verdict)
