"""Adds an imported log or export to the store: as a new run, or to a run that is already there."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from recorder.formats.ingest.staging import REPLAYED, Batch, Imported
from recorder.records.labels import Label
from recorder.records.runs import RunRecord, now
from recorder.state.codec import digest
from recorder.store.database import Store
from recorder.store.gradings import Grading
from recorder.store.imports import AttemptKey, ImportWriter, Judged, importing


def merge_batches(store: Store, batches: Iterable[Batch], *, named: bool) -> list[Imported]:
    """All or nothing. `named` says that the user chose the run's name."""
    with importing(store) as writer:
        return [(_merge_export if each.is_export else _merge_log)(writer, each, named) for each in batches]


def _merge_log(writer: ImportWriter, batch: Batch, named: bool) -> Imported:
    total = len(batch.places)
    replayed = batch.run.settings.get(REPLAYED)
    for run in _runs_sharing_trials(writer, batch, named):
        ours, theirs = writer.trial_ids(run), {_mixed(run.id, content) for content in batch.places}
        rebuilt = replayed not in (None, run.settings.get(REPLAYED))
        if (theirs <= ours and not rebuilt) or (theirs < ours and REPLAYED in run.settings):
            return Imported(run, total)
        if ours <= theirs and (rebuilt or (run.grading == 1 and REPLAYED not in run.settings)):
            run = replace(batch.run, id=run.id, name=run.name, grading=run.grading + rebuilt)
            if rebuilt:
                writer.put_grading(run, Grading(run.grading, now(), run.suite))
            writer.put_tasks(run, run.grading, batch.tasks[1].values())
            writer.update_run(run, "model", "suite", "repeats", "tasks", "settings", "grading")
            writer.put_trials(run, _trials_in(run, batch), replaced=ours, from_grading=run.grading)
            return Imported(run, total, total - len(ours), len(ours) * rebuilt, notes=tuple(batch.notes))
    # The same log gets the same ids on any machine, so that reviewers can exchange labels.
    run_id = digest("".join(sorted(batch.places)).encode())[:12]
    while writer.holds_run(run_id):
        run_id = digest(run_id.encode())[:12]
    run, tasks = replace(batch.run, id=run_id), list(batch.tasks[1].values())
    run = writer.insert_run(run, tasks, exact_name=named)
    writer.put_trials(run, _trials_in(run, batch))
    return Imported(run, total, total, notes=tuple(batch.notes))


def _runs_sharing_trials(writer: ImportWriter, batch: Batch, named: bool) -> Iterator[RunRecord]:
    """If either holds all the trials of the other, it holds any one of them, which is quick to ask."""
    one_of_theirs = next(iter(batch.places), "0")
    for run_id, one_of_ours in writer.runs_from(batch.run.source, batch.run.name if named else None):
        if _mixed(run_id, one_of_ours) in batch.places or writer.holds_trial(_mixed(run_id, one_of_theirs)):
            yield writer.locked_run(run_id)


def _trials_in(run: RunRecord, batch: Batch) -> Iterator[Judged]:
    for trial, _ in batch.trials():
        summary = trial.summary._replace(id=_mixed(run.id, trial.summary.id), run_id=run.id)
        yield replace(trial, summary=summary), {run.grading: trial.judgement}


def _mixed(run_id: str, other: str) -> str:
    """A trial's id from its content's, and the reverse. Two runs may hold the very same conversation."""
    return f"{int(run_id, 16) ^ int(other, 16):012x}"


def _merge_export(writer: ImportWriter, batch: Batch, named: bool) -> Imported:
    if writer.holds_run(batch.run.id):
        imported = _merge_copy(writer, batch, writer.locked_run(batch.run.id), named)
    else:
        run = writer.insert_run(batch.run, [], exact_name=named)
        _adopt_gradings(writer, batch, after=0)
        writer.put_trials(run, batch.trials())
        imported = Imported(run, len(batch.places), len(batch.places))
    run = imported.run
    reviews = writer.add_reviews(run, batch.reviews)
    alike = _gradings_in_common(writer.gradings(run), batch.gradings)
    writer.add_diagnoses(run, [each for each in batch.diagnoses if each.grading <= alike])
    if batch.escalations is None:
        events = writer.adopt_labels(run, [each for each in batch.reviews if isinstance(each, Label)])
    else:
        events = writer.add_escalations(batch.escalations)
    return replace(imported, reviews=reviews, escalation_events=events)


def _gradings_in_common(ours: Sequence[Grading], theirs: Sequence[Grading]) -> int:
    """The first always is, although two people who import one log date it differently."""
    regrades = zip(ours[1:], theirs[1:], strict=False)
    return 1 + len(list(takewhile(lambda pair: pair[0] == pair[1], regrades)))


def _merge_copy(writer: ImportWriter, batch: Batch, run: RunRecord, named: bool) -> Imported:
    """Its trials are taken only where they were judged by the same checks, or by later ones than ours."""
    notes = []
    if named and run.name != batch.run.name:
        notes.append(f"This run is already here as {run.name!r}.")
    rows = writer.summaries(run)
    ours, taken = (
        {row.id for row in rows},
        {AttemptKey(row.task, row.repeat, row.attempt): row.id for row in rows},
    )
    fitting = {trial for trial, place in batch.places.items() if taken.get(place, trial) == trial}
    alike = _gradings_in_common(writer.gradings(run), batch.gradings)
    in_step = not run.live and alike == min(run.grading, batch.run.grading)
    wanted: set[str] = set()
    if in_step and batch.run.grading > run.grading and ours <= fitting:
        _adopt_gradings(writer, batch, after=run.grading)
        run, wanted = replace(run, grading=batch.run.grading, suite=batch.run.suite), fitting
        writer.update_run(run, "grading", "suite")
    elif in_step and _basis(batch.run) == _basis(run):
        unfinished = {row.id for row in rows if row.verdict in ("running", "interrupted")}
        if wanted := (fitting - ours) | ((fitting & unfinished) - batch.unfinished):
            _complete_tasks(writer, batch, run)
    else:
        why = "This run is still recording" if run.live else "The copy was judged differently"
        notes.append(f"{why}, so the verdicts here stay.")
    if wanted:
        tasks, repeats = max(run.tasks, batch.run.tasks), max(run.repeats, batch.run.repeats)
        run = replace(run, tasks=tasks, repeats=repeats, status=batch.run.status)
        writer.update_run(run, "tasks", "repeats", "status")
        chosen = (pair for pair in batch.trials() if pair[0].summary.id in wanted)
        writer.put_trials(run, chosen, replaced=wanted & ours)
    if left := len(batch.places.keys() - ours - wanted):
        notes.append(f"Trials of the copy that do not fit here were left out, with their labels: {left:,}.")
    return Imported(run, len(batch.places), len(wanted - ours), len(wanted & ours), notes=tuple(notes))


def _basis(run: RunRecord) -> tuple[int, bool]:
    return run.grading, REPLAYED in run.settings


def _adopt_gradings(writer: ImportWriter, batch: Batch, after: int) -> None:
    for grading in batch.gradings[after:]:
        writer.put_grading(batch.run, grading)
        writer.put_tasks(batch.run, grading.number, batch.tasks[grading.number].values())


def _complete_tasks(writer: ImportWriter, batch: Batch, run: RunRecord) -> None:
    """The copy may know the initial state of a task that no trial here has reached."""
    ours, theirs = writer.tasks(run), batch.tasks[run.grading]
    opened = {task: record for task, record in ours.items() if record.initial is not None}
    writer.put_tasks(run, run.grading, (ours | theirs | opened).values())
