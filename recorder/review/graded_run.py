"""One run under one of its gradings, counted by task, as a comparison needs it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean

from recorder.diagnosis.diagnose import diagnose
from recorder.diagnosis.evidence import Evidence
from recorder.errors import BadInput
from recorder.judging.symptoms import Signature, symptoms_of
from recorder.records.checks import Checks
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import Judgement
from recorder.review.metrics import count_kinds
from recorder.review.report import Report, RunTotals
from recorder.review.statistics import Latency, Score, latency_of
from recorder.review.why import why_of
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.runs import find_run, get_run, list_runs
from recorder.store.tasks import get_task, task_ids, task_tags
from recorder.store.totals import failed_trials
from recorder.store.transcripts import judgements_of
from recorder.store.trials import list_trials, load_trial


@dataclass(frozen=True, slots=True)
class ComparedRun:
    """A run's figures over the compared tasks. What errors and their reruns spent is counted."""

    name: str
    model: str
    passed: int
    scored: int
    unscored: int
    pass_at_1: float | None
    cost_per_success: float | None
    tokens_per_success: float | None
    """Both are None without a success, or unless every scored trial says what it spent."""
    seconds: Latency
    replay_of: str | None
    shown_model: str

    def to_json(self) -> dict[str, Json]:
        figures = {name: value for name, value in asdict(self).items() if name != "shown_model"}
        return {**figures, "seconds": self.seconds._asdict()}


def find_grading(store: Store, name: str) -> RunRecord:
    """The run of this name. `NAME@2` is that run under its second grading."""
    base, _, number = name.rpartition("@")
    if not (base and number.isascii() and number.isdigit()) or any(r.name == name for r in list_runs(store)):
        return find_run(store, name)
    run = find_run(store, base)
    if len(number) > 9 or not 1 <= int(number) <= run.grading:
        raise BadInput(f"the run {run.name!r} has no grading {number}; its latest is {run.grading}")
    return replace(run, grading=int(number))


class GradedRun:
    def __init__(self, store: Store, run: RunRecord, ruled: bool = False) -> None:
        """A run whose `grading` is set back stands for that earlier grading. `ruled` applies the rulings."""
        self.run, self._store = run, store
        self._earlier = run.grading < get_run(store, run.id).grading
        self.name = f"{run.name}@{run.grading}" if self._earlier else run.name
        self.tasks = dict.fromkeys(task_ids(store, run))
        self.tags = task_tags(store, run)
        self._attempts = list_trials(store, run, all_attempts=True)
        self._causes: dict[str, Sequence[Signature]] = {}
        if self._earlier:
            judged = judgements_of(store, [trial.id for trial in self._attempts], run.grading)
            self._attempts = [
                self._as_graded(t, judged.get(t.id, Judgement("ungraded"))) for t in self._attempts
            ]
        else:
            self._causes = {trial.id: trial.causes for trial in failed_trials(store, run)}
        self._counted = [
            (trial, "steered" if trial.steered else (ruled and trial.ruling) or trial.verdict)
            for trial in self._attempts
            if trial.newest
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
        """A task's score when every trial that is not a pass counts as a failure."""
        return Score(self._verdicts[task]["pass"], self._verdicts[task].total())

    def unscored(self, tasks: Collection[str]) -> Counter[str]:
        seen = sum((self._verdicts[task] for task in tasks), Counter[str]())
        return Counter({verdict: count for verdict, count in seen.items() if verdict not in ("pass", "fail")})

    def causes(self, tasks: Collection[str]) -> Counter[Signature]:
        failed = (trial for trial, verdict in self._counted if verdict == "fail" and trial.task in tasks)
        return Counter(cause for trial in failed for cause in self._causes.get(trial.id, ()))

    def first_failure(self, task: str) -> TrialRecord | None:
        failed = (trial for trial, verdict in self._counted if verdict == "fail" and trial.task == task)
        return next((load_trial(self._store, trial.id, self.run.grading) for trial in failed), None)

    def cause_of(self, trial: TrialRecord) -> Evidence | None:
        """What the store holds of a diagnosis is for the latest grading only."""
        return (diagnose(trial) if self._earlier else why_of(self._store, trial)).cause

    def report(self, tasks: Collection[str] | None = None) -> Report:
        totals = RunTotals(self._store, self.run, count_kinds(self._attempts) if self._earlier else None)
        return totals.report(None if tasks is None else {task for task in tasks if task in self.tasks})

    def checks(self, task: str) -> Checks | None:
        """A task's checks as they were written, since what a reference leaves may vary from run to run."""
        checks = get_task(self._store, self.run, task).checks
        outcomes = [replace(each, reference_patch=None) for each in checks.outcomes] if checks else []
        return checks and replace(checks, outcomes=outcomes, premise=None)

    def figures(self, tasks: Collection[str]) -> ComparedRun:
        scores = [self.scores[task] for task in tasks if task in self.scores]
        passed = sum(score.passed for score in scores)
        spent = [trial for trial in self._attempts if trial.task in tasks and not trial.steered]
        judged = [trial for trial in spent if trial.verdict in ("pass", "fail")]
        cost = sum(trial.cost or 0 for trial in spent)
        tokens = sum((trial.input_tokens or 0) + (trial.output_tokens or 0) for trial in spent)
        return ComparedRun(
            self.name,
            self.run.model,
            passed,
            sum(score.scored for score in scores),
            self.unscored(tasks).total(),
            round(fmean(score.passed / score.scored for score in scores), 12) if scores else None,
            cost / passed if passed and all(trial.cost is not None for trial in judged) else None,
            tokens / passed if passed and all(trial.input_tokens is not None for trial in judged) else None,
            latency_of(trial.seconds for trial in judged if trial.newest),
            self.run.replay_of,
            self.run.shown_model,
        )

    def _as_graded(self, trial: TrialSummary, judgement: Judgement) -> TrialSummary:
        self._causes[trial.id] = symptoms_of(judgement, trial.end, ())
        if judgement.verdict == "fail" != trial.verdict:  # only its events say whether it was silent
            return load_trial(self._store, trial.id, self.run.grading).summary
        return trial._replace(
            verdict=judgement.verdict,
            forbidden=any(each.kind == "forbidden" for each in judgement.discrepancies),
        )
