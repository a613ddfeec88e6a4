"""Finds the trials that hold some text, whatever its letter case.

The index is the plain text of many trials in one compressed page. Trials of a run repeat each other, so a
page is small, and scanning it finds any substring exactly. Trials that are in no page yet are read whole.
"""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, islice
from operator import is_not

from sqlalchemy import Connection, select

from recorder.limits import MIB
from recorder.records.runs import RunRecord, TrialRecord, new_id
from recorder.state.codec import Json, dumps, to_text
from recorder.store.database import Store
from recorder.store.packing import compress, decompress, storable, transcript_json, unpack
from recorder.store.tables import search_pages, transcripts, trials
from recorder.store.transcripts import read_transcript

_SEARCHED = ("text", "reasoning", "tool", "args", "result", "error")
_IS_GIVEN = partial(is_not, None)
_BETWEEN = b"\xff"  # never part of UTF-8
_PAGE_TRIALS = 256
_PAGE_BYTES = 2 * MIB


def trials_holding(store: Store, run: RunRecord, texts: Sequence[str]) -> set[str]:
    """The ids of the run's trials that hold every one of the texts."""
    wanted = [_folded(text) for text in texts]
    found: set[str] = set()
    with store.reading() as connection:
        indexed: set[str] = set()
        pages = select(search_pages.c.trials, search_pages.c.data).where(search_pages.c.run_id == run.id)
        for listed, data in connection.execute(pages):
            ids, page = json.loads(listed), decompress(data)
            indexed.update(ids)
            if all(text in page for text in wanted):
                entries = zip(ids, page.split(_BETWEEN), strict=True)
                found.update(trial for trial, entry in entries if all(text in entry for text in wanted))
        for trial in set(connection.scalars(select(trials.c.id).where(trials.c.run_id == run.id))) - indexed:
            task, error = connection.execute(
                select(trials.c.task, trials.c.error).where(trials.c.id == trial)
            ).one()
            events = (event for part in read_transcript(connection, trial) for event in part["events"])
            entry = _entry(task, error, events)
            if all(text in entry for text in wanted):
                found.add(trial)
    return found


def index_trials(connection: Connection, run_id: str, finished: Sequence[TrialRecord]) -> None:
    def entry(trial: TrialRecord) -> bytes:
        task, error = storable(trial.summary.task), storable(trial.summary.error or "")
        return _entry(task, error, transcript_json(trial.events, [], [])["events"])

    _add_pages(connection, run_id, ((trial.summary.id, entry(trial)) for trial in finished))


def index_run(store: Store, run: RunRecord) -> None:
    """Put the finished trials that are in no page yet into pages, a short transaction at a time."""
    with store.reading() as connection:
        listed = connection.scalars(select(search_pages.c.trials).where(search_pages.c.run_id == run.id))
        indexed = {trial for ids in listed for trial in json.loads(ids)}
        own = select(trials.c.id).where(trials.c.run_id == run.id).order_by(trials.c.task)
        left = iter([trial for trial in connection.scalars(own) if trial not in indexed])
    while ids := list(islice(left, _PAGE_TRIALS)):
        query = select(trials.c.id, trials.c.task, trials.c.error, transcripts.c.data)
        query = query.join(transcripts, transcripts.c.trial == trials.c.id).where(trials.c.id.in_(ids))
        with store.reading() as connection:
            rows = connection.execute(query).all()
        entries = [(row.id, _entry(row.task, row.error, unpack(row.data)["events"])) for row in rows]
        with store.writing() as connection:
            _add_pages(connection, run.id, entries)


def _add_pages(connection: Connection, run_id: str, entries: Iterable[tuple[str, bytes]]) -> None:
    pages: list[dict[str, bytes]] = []
    size = _PAGE_BYTES
    for trial, entry in entries:
        if size >= _PAGE_BYTES:
            pages.append({})
            size = 0
        pages[-1][trial] = entry
        size += len(entry)
    for page in pages:
        row = {"trials": json.dumps(list(page)), "data": compress(_BETWEEN.join(page.values()))}
        connection.execute(search_pages.insert(), {"id": new_id(), "run_id": run_id, **row})


def _entry(task: str, error: str | None, events: Iterable[dict[str, Json]]) -> bytes:
    values = filter(_IS_GIVEN, chain.from_iterable(map(event.get, _SEARCHED) for event in events))
    return _folded("\n".join([task, error or "", *map(_plain, values)]))


def _plain(value: Json) -> str:
    """JSON, with the texts that it would have to escape given as they are."""
    if isinstance(value, str):
        return value
    if b"\\" not in (compact := dumps(value)):
        return compact.decode()
    members = [*value, *value.values()] if isinstance(value, dict) else value
    return "\n".join(map(_plain, members)) if isinstance(members, list) else to_text(value)


def _folded(text: str) -> bytes:
    # So that `"id": 5` is found whether or not the JSON was written with spaces.
    return text.casefold().encode(errors="surrogatepass").replace(b'": ', b'":').replace(b', "', b',"')
