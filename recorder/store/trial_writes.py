"""Writing trials, many to a statement. The caller holds the transaction."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache

from sqlalchemy import Connection, bindparam

from recorder.diagnosis.suspects import had_write_rejected, wrong_end_state
from recorder.inputs.secrets import masked_state
from recorder.judging.symptoms import symptoms_of
from recorder.records.events import Called, Noted
from recorder.records.labels import dispute_reasons
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import Judgement
from recorder.state.codec import Json
from recorder.store.engines import execute_many
from recorder.store.packing import pack, transcript_json
from recorder.store.recordings import insert_recordings
from recorder.store.search import index_trials
from recorder.store.tables import approvals, chunks, judgements, transcripts, trials

# A reviewer may label a trial while it runs, and a later attempt may have replaced it.
_SET_BY_OTHERS = ("id", "run_id", "task", "repeat", "attempt", "newest", "ruling", "labelled")

_BY_ID = trials.c.id == bindparam("trial_id")
_INSERT_TRIAL = trials.insert()
_UPDATE_TRIAL = trials.update().where(_BY_ID)
_SUPERSEDE = trials.update().where(
    trials.c.run_id == bindparam("of_run"),
    trials.c.task == bindparam("of_task"),
    trials.c.repeat == bindparam("of_repeat"),
    trials.c.attempt < bindparam("of_attempt"),
)
_INSERT_CHUNK = chunks.insert()
_INSERT_TRANSCRIPT = transcripts.insert()
_INSERT_JUDGEMENT = judgements.insert()
_DELETE_CHUNKS = chunks.delete().where(chunks.c.trial == bindparam("trial_id"))
_DELETE_APPROVALS = approvals.delete().where(approvals.c.trial == bindparam("trial_id"))


def begin_trials(connection: Connection, revision: int, summaries: Sequence[TrialSummary]) -> None:
    """A trial replaces the earlier attempts at its task and repeat. The same attempt twice is refused."""
    reruns = [
        {"of_run": s.run_id, "of_task": s.task, "of_repeat": s.repeat, "of_attempt": s.attempt}
        | {"newest": False, "revision": revision}
        for s in summaries
        if s.attempt > 1
    ]
    if reruns:
        connection.execute(_SUPERSEDE, reruns)
    if summaries:
        execute_many(connection, _INSERT_TRIAL, [{**s._asdict(), "revision": revision} for s in summaries])


def add_chunks(connection: Connection, rows: Sequence[dict[str, Json]]) -> None:
    """Stores the newest events of running trials."""
    if rows:
        execute_many(connection, _INSERT_CHUNK, rows)


def finish_trials(
    connection: Connection,
    run: RunRecord,
    revision: int,
    finished: Sequence[TrialRecord],
    converted: Mapping[str, list[Json]] | None = None,
) -> None:
    """Stores trials that were begun. `converted` holds a trial's first events, if they are JSON already."""
    if not finished:
        return
    packed = [
        {"trial": trial.summary.id, "data": _transcript(trial, (converted or {}).get(trial.summary.id, []))}
        for trial in finished
    ]
    insert_recordings(connection, finished)
    execute_many(connection, _INSERT_TRANSCRIPT, packed)
    execute_many(connection, _DELETE_CHUNKS, [{"trial_id": trial.summary.id} for trial in finished])
    if held := [{"trial_id": trial.summary.id} for trial in finished if _may_have_been_held(trial)]:
        connection.execute(_DELETE_APPROVALS, held)
    rejected = [{"write_rejected": had_write_rejected(trial)} for trial in finished]
    grade_trials(connection, run.grading, revision, finished, rejected)


def add_trials(
    connection: Connection, run: RunRecord, revision: int, finished: Sequence[TrialRecord]
) -> None:
    """Stores finished trials that were recorded elsewhere."""
    begin_trials(connection, revision, [trial.summary for trial in finished])
    finish_trials(connection, run, revision, finished)
    index_trials(connection, run.id, finished)


def grade_trials(
    connection: Connection,
    grading: int,
    revision: int,
    judged: Sequence[TrialRecord],
    more: Sequence[dict[str, Json]] = (),
) -> None:
    """Keep a judgement and show it in lists. For trials with labels, follow with `refresh_standing`.

    `more` holds further columns for each trial.
    """
    if not judged:
        return
    rows = [
        {"trial": trial.summary.id, "grading": grading}
        | {"verdict": trial.judgement.verdict, "data": pack(trial.judgement.to_json())}
        for trial in judged
    ]
    execute_many(connection, _INSERT_JUDGEMENT, rows)
    summaries = [_summary_row(trial, revision) for trial in judged]
    for row, columns in zip(summaries, more, strict=False):
        row.update(columns)
    execute_many(connection, _UPDATE_TRIAL, summaries)


def show_live_texts(connection: Connection, texts: dict[str, str]) -> None:
    if texts:
        connection.execute(
            _UPDATE_TRIAL, [{"trial_id": key, "live_text": text} for key, text in texts.items()]
        )


def _may_have_been_held(trial: TrialRecord) -> bool:
    notes = (event.kind for event in trial.events if isinstance(event, Noted))
    return trial.summary.end != "done" or trial.summary.steered or "approved" in notes


def _transcript(trial: TrialRecord, converted: list[Json]) -> bytes:
    whole = transcript_json(trial.events[len(converted) :], trial.start, trial.closing)
    whole["events"][:0] = converted
    return pack(whole)


def _summary_row(trial: TrialRecord, revision: int) -> dict[str, Json]:
    row = trial.summary._asdict()
    for name in _SET_BY_OTHERS:
        del row[name]
    tools = tuple(dict.fromkeys(event.tool for event in trial.events if isinstance(event, Called)))
    return row | {
        "trial_id": trial.summary.id,
        "revision": revision,
        "disputed": bool(dispute_reasons(trial.judgement, trial.summary.source_verdict, (), ())),
        "causes": _listed(tuple(symptoms_of(trial.judgement, trial.summary.end, trial.events))),
        "tools": _listed(tools),
        "paths": _listed(
            tuple(found.path for found in trial.judgement.discrepancies if found.path is not None)
        ),
        "rules": _listed(_rules_applied(trial.judgement)),
        "end_state": wrong_end_state(trial),
        "live_text": None,
    }


def _rules_applied(judgement: Judgement) -> tuple[tuple[str, str, bool], ...]:
    """Each rule's key in the suite, its name, and whether it applied. One that was broken did."""
    broken = {found.rule for found in judgement.discrepancies}
    tested = vars(judgement.tested) if judgement.tested else {}
    return tuple(
        (key, name, count > 0 or name in broken)
        for key, counts in tested.items()
        for name, count in counts.items()
    )


@lru_cache(maxsize=256)
def _listed(values: tuple[Json, ...]) -> str | None:
    return json.dumps(masked_state(json.loads(json.dumps(values))), separators=(",", ":")) if values else None
