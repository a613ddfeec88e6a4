"""Reading the packed parts of a trial: its events, and its judgement under each grading."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from recorder.records.runs import RunRecord
from recorder.records.verdicts import Judgement
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.packing import unpack
from recorder.store.tables import chunks, judgements, transcripts


def read_transcript(connection: Connection, trial_id: str) -> list[dict[str, Json]]:
    """A finished trial has one part, and a running or interrupted one has a part for each commit."""
    packed = connection.scalars(select(transcripts.c.data).where(transcripts.c.trial == trial_id)).all()
    live = select(chunks.c.data).where(chunks.c.trial == trial_id).order_by(chunks.c.position)
    return [unpack(data) for data in packed or connection.scalars(live)]


def read_judgement(connection: Connection, trial_id: str, grading: int | None = None) -> Judgement | None:
    """A trial's latest judgement, up to this grading."""
    query = select(judgements.c.data).where(judgements.c.trial == trial_id)
    if grading is not None:
        query = query.where(judgements.c.grading <= grading)
    data = connection.scalar(query.order_by(judgements.c.grading.desc()).limit(1))
    return None if data is None else Judgement.from_json(unpack(data))


def judgements_of(store: Store, trial_ids: Iterable[str], grading: int | None = None) -> dict[str, Judgement]:
    """The judgement of each trial id. A trial that has not been judged is left out."""
    with store.reading() as connection:
        return {trial: found for trial in trial_ids if (found := read_judgement(connection, trial, grading))}


def judgement_history(store: Store, run: RunRecord, trial_id: str) -> dict[int, Judgement]:
    """A trial's judgement under each grading, oldest first."""
    own = judgements.c.trial == trial_id, judgements.c.grading <= run.grading
    query = select(judgements.c.grading, judgements.c.data).where(*own).order_by(judgements.c.grading)
    with store.reading() as connection:
        return {number: Judgement.from_json(unpack(data)) for number, data in connection.execute(query)}
