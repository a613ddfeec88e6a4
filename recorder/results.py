"""Runs and trials as the Python API gives them: the command line's JSON, and assertions that explain."""

from collections.abc import Callable
from functools import cached_property, partial

from recorder.diagnosis.diagnose import diagnose
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import in_words
from recorder.review.report import report_of
from recorder.review.trial_reader import TrialReader
from recorder.state.codec import Json, dumps, loads
from recorder.state.values import brief
from recorder.store.database import Store
from recorder.store.trials import each_trial, list_trials, load_trial
from recorder.wording.diagnoses import tagged

_MOST_TRIALS, _MOST_LINES, _MOST_EVIDENCE, _MOST_CHARACTERS = 5, 20, 4, 160


class Trial:
    """One attempt at one task. Its transcript is read from the store when it is first needed."""

    def __init__(self, summary: TrialSummary, load: Callable[[], TrialRecord]) -> None:
        self.id, self.task, self.repeat = summary.id, summary.task, summary.repeat
        self.verdict, self.end, self.error = summary.verdict, summary.end, summary.error
        self.silent, self.ruling = summary.silent, summary.ruling
        self._load = load

    def __repr__(self) -> str:
        return f"<Trial {self.task}/{self.repeat}: {self.verdict}>"

    @property
    def messages(self) -> list[dict[str, Json]]:
        return list(self._shown["messages"])

    @property
    def steps(self) -> list[dict[str, Json]]:
        return list(self._shown["steps"])

    @property
    def discrepancies(self) -> list[dict[str, Json]]:
        return list(self._shown["discrepancies"])

    def state(self, step: int | None = None) -> Json:
        """After a step, or the last. Step 0 is the initial state."""
        return loads(dumps(self._reader.state(step)))

    def assert_passed(self) -> None:
        __tracebackhide__ = True  # pytest then points at the caller's line
        if self.verdict != "pass":
            raise AssertionError(self._explanation())

    def _explanation(self) -> str:
        ending = f", ended {self.end}" if self.end not in (None, "done", "error") else ""
        found = [in_words(each) for each in self._reader.trial.judgement.discrepancies]
        steps = [
            f"step {step['step']}: {_brief(step['tool'])[1:-1]} {_brief(step['args'])} -> "
            + (_brief(step["result"]) if step["error"] is None else f"error {_brief(step['error'])}")
            for step in self.steps
        ]
        why = diagnose(self._reader.trial)
        reasons = [f"why: {why.cause.summary}"] if why.cause else []
        reasons += [f"  {line.place}: {tagged(line)}" for line in why.evidence[:_MOST_EVIDENCE]]
        lines = [*filter(None, [self.error]), *_first(found), *reasons, *_first(steps)]
        if self.end == "crashed":  # its traceback, or the end of its stderr
            told = [note["text"] for note in self._shown["notes"] if note["kind"] == "info"]
            lines += [line for text in told for line in text.splitlines()]
        if claim := self._reader.last_claim():
            lines.append(f"last reply: {_brief(claim)}")
        text = "\n  ".join([f"{self.task}/{self.repeat}: {self.verdict}{ending}", *lines])
        return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)

    @cached_property
    def _reader(self) -> TrialReader:
        return TrialReader(self._load())

    @cached_property
    def _shown(self) -> dict[str, Json]:
        shown: dict[str, Json] = loads(dumps(self._reader.to_json()))
        return shown


class Run:
    """One agent on one suite, as it stood when it was read."""

    def __init__(self, store: Store, run: RunRecord, *, lasting: bool = True) -> None:
        """From a store that is not `lasting`, all is read at once."""
        self.name = run.name
        self.report = report_of(store, run).to_json()
        summaries = list_trials(store, run)
        self._missing = run.tasks * run.repeats - len(summaries) if run.source is None else 0
        if lasting:
            self.trials = [Trial(each, partial(_load, store.location, each.id)) for each in summaries]
        else:
            self.trials = [Trial(each.summary, _held(each)) for each in each_trial(store, run, summaries)]

    def __repr__(self) -> str:
        return f"<Run {self.name}: {self.report['passed']} of {len(self.trials)} trials passed>"

    def assert_passed(self) -> None:
        """Every trial was made, and passed."""
        __tracebackhide__ = True
        others = [trial for trial in self.trials if trial.verdict != "pass"]
        if others or self._missing > 0:
            unmade = f", and {self._missing} were never made" if self._missing > 0 else ""
            heading = f"{len(others)} of {len(self.trials)} trials did not pass{unmade}"
            told = [trial._explanation() for trial in others[:_MOST_TRIALS]]
            rest = [f"and {len(others) - len(told)} more"] if len(others) > len(told) else []
            raise AssertionError("\n".join([heading, *told, *rest]))


def _load(location: str, trial_id: str) -> TrialRecord:
    with Store(location) as store:
        return load_trial(store, trial_id)


def _held(trial: TrialRecord) -> Callable[[], TrialRecord]:
    return lambda: trial


def _first(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_LINES
    return lines[:_MOST_LINES] + ([f"and {rest} more"] if rest > 0 else [])


def _brief(value: Json) -> str:
    return brief(value, _MOST_CHARACTERS, "nothing")
