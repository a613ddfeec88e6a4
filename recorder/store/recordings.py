"""Each trial's recording, and the copies of recordings that a replay is answered from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from recorder.inputs.secrets import masked
from recorder.records.recordings import Recording
from recorder.records.runs import RunRecord, TrialRecord
from recorder.replay.playback import Playback
from recorder.store.database import Store
from recorder.store.engines import execute_many
from recorder.store.packing import pack, unpack
from recorder.store.tables import playbacks, recordings, trials

_INSERT_RECORDING = recordings.insert()


class PackedPlayback(NamedTuple):
    """What one trial of a replay is answered from. The replay keeps a copy, and so outlives its source."""

    task: str
    repeat: int
    data: bytes

    @classmethod
    def of(cls, trial: TrialRecord, recording: Recording) -> "PackedPlayback":
        return cls(trial.summary.task, trial.summary.repeat, pack(Playback.of(trial, recording).to_json()))


class ReplayCounts(NamedTuple):
    """Of the newest attempts of a replay."""

    replayed: int = 0
    """Requests that the recording answered."""
    sent: int = 0
    """Requests that went to a model."""
    diverged: int = 0
    """Trials."""

    @classmethod
    def total(cls, parts: Iterable["ReplayCounts"]) -> "ReplayCounts":
        return cls(*map(sum, zip(*parts, strict=True)))


def insert_recordings(connection: Connection, finished: Sequence[TrialRecord]) -> None:
    if rows := [
        {"trial": t.summary.id, "data": pack(masked(t.recording.to_json()))} for t in finished if t.recording
    ]:
        execute_many(connection, _INSERT_RECORDING, rows)


def recording_of(store: Store, trial_id: str) -> Recording | None:
    """None for a trial that did not end, that was watched or imported from a log, or that is too old."""
    with store.reading() as connection:
        data = connection.scalar(select(recordings.c.data).where(recordings.c.trial == trial_id))
    return None if data is None else Recording.from_json(unpack(data))


def insert_playbacks(connection: Connection, run: RunRecord, packed: Sequence[PackedPlayback]) -> None:
    if packed:
        connection.execute(playbacks.insert(), [{"run_id": run.id, **each._asdict()} for each in packed])


def playback_of(store: Store, run: RunRecord, task: str, repeat: int) -> Playback | None:
    place = playbacks.c.run_id == run.id, playbacks.c.task == task, playbacks.c.repeat == repeat
    with store.reading() as connection:
        data = connection.scalar(select(playbacks.c.data).where(*place))
    return None if data is None else Playback.from_json(unpack(data))


def replay_counts(store: Store, run: RunRecord) -> dict[str, ReplayCounts]:
    """By task."""
    sums = func.sum(trials.c.replayed), func.sum(trials.c.sent), func.count(trials.c.diverged)
    query = select(trials.c.task, *sums).where(trials.c.run_id == run.id, trials.c.newest)
    with store.reading() as connection:
        rows = connection.execute(query.group_by(trials.c.task)).all()
    return {task: ReplayCounts(*(int(count or 0) for count in counts)) for task, *counts in rows}
