"""Gathers the trials of other tools' logs into one run."""

from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace

from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.ingest.replay import Replayer
from recorder.formats.ingest.staging import REPLAYED, Batch
from recorder.formats.ingest.trials import only_writes_calls, summary_of, task_of, trial_as_logged
from recorder.inputs.fields import Malformed, conforming
from recorder.limits import REPEATS, TASK_ID_CHARACTERS
from recorder.records.events import Called, Noted, Returned, event_to_json
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary
from recorder.state.codec import digest, dumps
from recorder.store.packing import storable

UNKNOWN_MODEL = "unknown"
_EXAMPLES = 3


class Collector:
    def __init__(self, name: str, replayer: Replayer | None, has_rules: bool) -> None:
        """With `has_rules`, rules will judge the trials that the log gives no verdict."""
        self._has_rules = has_rules
        self._tasks: dict[str, TaskRecord] = {}
        self.batch = Batch(RunRecord(name, UNKNOWN_MODEL), tasks={1: self._tasks})
        self._replayer = replayer
        self._waiting: list[tuple[LoggedTrial, TrialSummary]] = []
        self._repeats: defaultdict[str, set[int]] = defaultdict(set)
        self._seen: set[str] = set()
        self._about: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._counts: Counter[str] = Counter()
        self._strange_tools: set[str] = set()
        self._outcomes, self._loose_repeats = 0, True
        self._unread: list[str] = []
        self._started = self.batch.run.created

    def add(self, logged: LoggedTrial, known: Format) -> None:
        logged = replace(conforming(logged), task=storable(logged.task))
        check_place(logged.task, 1 if logged.repeat is None else logged.repeat)
        content = _content(logged)
        if logged.repeat is not None and content in self._seen:
            return
        self._seen.add(content)
        self._loose_repeats &= known.loose_repeats
        for name, value in (("source", known.name), ("model", logged.model), ("suite", logged.suite)):
            self._about[name][value] = None
        task = self._replayer.task_for(logged).id if self._replayer else logged.task
        repeat = self._free_repeat(task, logged.repeat)
        trial_id = content[:12]
        while trial_id in self._seen:  # the same conversation again
            trial_id = digest(f"{trial_id}{repeat}".encode())[:12]
        self._seen.add(trial_id)
        summary = summary_of(logged, trial_id, repeat)._replace(task=task)
        if self._replayer:
            self._waiting.append((logged, summary))
            kinds = Counter(map(type, logged.events))
            self._counts["unanswered"] += kinds[Called] - kinds[Returned]
            if len(self._waiting) >= self._replayer.at_once:
                self._replay()
        else:
            self._keep(trial_as_logged(logged, summary, task_of(logged, self._tasks.get(task))))

    def finish(self) -> Batch:
        self._replay()
        if self._loose_repeats:
            self._close_up_repeats()
        source, model, suite = (", ".join(filter(None, self._about[n])) for n in ("source", "model", "suite"))
        if all(task.isascii() and task.isdigit() for task in self._tasks):
            self.batch.tasks[1] = dict(sorted(self._tasks.items(), key=lambda pair: int(pair[0])))
        self.batch.run = replace(
            self.batch.run,
            model=model or UNKNOWN_MODEL,
            suite=self._replayer.suite.name if self._replayer else suite,
            repeats=max(map(max, self._repeats.values()), default=1),
            tasks=len(self._tasks),
            source=source,
            created=self._started,
            settings={REPLAYED: f"{self._outcomes:x}"} if self._replayer else {},
        )
        self.batch.notes += self._notes()
        return self.batch

    def close(self) -> None:
        self.batch.close()

    def _free_repeat(self, task: str, wanted: int | None) -> int:
        taken = self._repeats[task]
        repeat = wanted if wanted and wanted not in taken else len(taken) + 1
        while repeat in taken:
            repeat += 1
        check_place(task, repeat)
        self._counts["renumbered"] += wanted not in (None, repeat)
        taken.add(repeat)
        return repeat

    def _close_up_repeats(self) -> None:
        """If no task has as many trials as the highest number says, the numbers are not counts."""
        taken = self._repeats.values()
        if max(map(max, taken), default=0) <= max(map(len, taken), default=0):
            return
        ranks = {
            task: {n: rank for rank, n in enumerate(sorted(ns), 1)} for task, ns in self._repeats.items()
        }
        with closing(self.batch) as numbered:
            self.batch = Batch(numbered.run, tasks=numbered.tasks)
            for trial, judgements in numbered.trials():
                repeat = ranks[trial.summary.task][trial.summary.repeat]
                self.batch.add(replace(trial, summary=trial.summary._replace(repeat=repeat)), judgements)
        self._repeats.update({task: set(ranked.values()) for task, ranked in ranks.items()})

    def _replay(self) -> None:
        for trial in self._replayer.replay(self._waiting) if self._replayer else ():
            offered = {tool.name for tool in trial.task.tools}
            self._strange_tools |= {e.tool for e in trial.events if isinstance(e, Called)} - offered
            results = [event for event in trial.events if isinstance(event, Returned)]
            self._counts["differing"] += sum(result.replayed is not None for result in results)
            judged = [trial.summary.id, trial.summary.silent, trial.judgement.verdict]
            judged += [[found.id, found.step] for found in trial.judgement.discrepancies]
            self._outcomes ^= int(digest(dumps(judged)), 16)
            self._keep(trial)
        self._waiting.clear()

    def _keep(self, trial: TrialRecord) -> None:
        summary = trial.summary
        self._tasks[summary.task] = trial.task
        self._started = min(self._started, summary.started or self._started)
        self._counts[summary.states] += 1
        self._counts["written"] += only_writes_calls(trial.events)
        unread = [event.text for event in trial.events if isinstance(event, Noted) and event.kind == "unread"]
        self._counts["unread"] += bool(unread)
        if unread and len(self._unread) < _EXAMPLES:
            self._unread.append(f"In task {summary.task}, {unread[0]}")
        self._counts["ungraded"] += (
            summary.verdict == "ungraded" and summary.end != "handed_off" and not unread
        )
        self._counts["disputed"] += {summary.verdict, summary.source_verdict} == {"pass", "fail"}
        self.batch.add(trial, {1: trial.judgement})

    def _notes(self) -> list[str]:
        texts = {
            "written": "No real call was made in {} trials: the agent wrote its calls as JSON in its "
            "replies. Check that the model's server parses tool calls.",
            "none": "The log has no state for {} trials; `import --suite` rebuilds it.",
            "final": "The log has only the last state for {} trials, so no call can be blamed.",
            "ungraded": "The log has no verdict for {} trials, so they are ungraded.",
            "disputed": "The checks disagree with the log on {} trials; see `trials --disputed`.",
            "renumbered": "The repeat was taken for {} trials, so they have the next free number.",
            "unread": "{} trials have a part that may be a call and was not understood, so are ungraded.",
        }
        if self._has_rules:
            del texts["ungraded"]
        total = len(self.batch.places)
        notes = [
            text.format(f"{self._counts[n]:,} of {total:,}") for n, text in texts.items() if self._counts[n]
        ]
        notes += self._unread
        if unanswered := self._counts["unanswered"]:
            notes.append(f"The log has no result for {unanswered:,} of its calls, so they were not replayed.")
        if differing := self._counts["differing"]:
            notes.append(
                f"The replay answered {differing:,} of the calls differently; the logged results are kept."
            )
        if self._strange_tools:
            notes.append(
                f"The log calls tools that the suite lacks: {', '.join(sorted(self._strange_tools))}."
            )
        return notes


def check_place(task: str, repeat: int) -> None:
    if not 1 <= len(task) <= TASK_ID_CHARACTERS:
        raise Malformed(f"a task's id must be 1 to {TASK_ID_CHARACTERS} characters")
    if not 1 <= repeat <= REPEATS:
        raise Malformed(f"the repeat {repeat} is not between 1 and the limit of {REPEATS:,}")


def _content(logged: LoggedTrial) -> str:
    """Nothing that may come from the file's name is part of it, so that a renamed copy is the same log."""
    place = [logged.task, logged.repeat, logged.started, logged.seconds]
    ending = [logged.end, logged.source_verdict, logged.failure, logged.final]
    return digest(dumps([place, logged.system, [event_to_json(event) for event in logged.events], ending]))
