"""What `why` found with an environment or a model. It holds for one grading of its trial."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from recorder.records.runs import RunRecord
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.packing import pack, unpack
from recorder.store.runs import next_revision
from recorder.store.tables import diagnoses, why_cache


class StoredDiagnosis(NamedTuple):
    trial: str
    grading: int
    source: str
    data: Json


def put_diagnosis(store: Store, run: RunRecord, trial_id: str, source: str, data: Json) -> None:
    """Stores a finding in place of the trial's last one from this source."""
    same = diagnoses.c.trial == trial_id, diagnoses.c.grading == run.grading, diagnoses.c.source == source
    with store.writing() as connection:
        next_revision(connection, run.id)
        connection.execute(diagnoses.delete().where(*same))
        insert_diagnoses(store, connection, run, [StoredDiagnosis(trial_id, run.grading, source, data)])


def get_diagnoses(store: Store, run: RunRecord, trial_id: str | None = None) -> dict[str, dict[str, Json]]:
    """The findings under the run's grading, by trial and then by source."""
    scope = diagnoses.c.trial == trial_id if trial_id else diagnoses.c.run_id == run.id
    found: defaultdict[str, dict[str, Json]] = defaultdict(dict)
    for each in _read(store, scope & (diagnoses.c.grading == run.grading)):
        found[each.trial][each.source] = each.data
    return dict(found)


def diagnosis_history(store: Store, run: RunRecord) -> list[StoredDiagnosis]:
    """The run's stored findings under every grading."""
    return _read(store, (diagnoses.c.run_id == run.id) & (diagnoses.c.grading <= run.grading))


def insert_diagnoses(
    store: Store, connection: Connection, run: RunRecord, found: Sequence[StoredDiagnosis]
) -> None:
    """Adds the findings that the store does not hold yet."""
    rows = [{**each._asdict(), "run_id": run.id, "data": pack(each.data)} for each in found]
    store.insert_new(connection, diagnoses, rows)


def cached_whys(store: Store, run: RunRecord, basis: str) -> Json:
    """The cached causes of a run's failures, or None if another version of the analysis gave them."""
    query = select(why_cache.c.data).where(why_cache.c.run_id == run.id, why_cache.c.basis == basis)
    with store.reading() as connection:
        data = connection.scalar(query)
    return data and unpack(data)


def cache_whys(store: Store, run: RunRecord, basis: str, whys: Json) -> None:
    with store.writing() as connection:
        next_revision(connection, run.id)
        connection.execute(why_cache.delete().where(why_cache.c.run_id == run.id))
        connection.execute(why_cache.insert(), {"run_id": run.id, "basis": basis, "data": pack(whys)})


def _read(store: Store, scope: ColumnElement[bool]) -> list[StoredDiagnosis]:
    key = diagnoses.c.trial, diagnoses.c.grading, diagnoses.c.source
    with store.reading() as connection:
        rows = connection.execute(select(*key, diagnoses.c.data).where(scope).order_by(*key))
        return [
            StoredDiagnosis(trial, grading, source, unpack(data)) for trial, grading, source, data in rows
        ]
