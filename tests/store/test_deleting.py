import random
from pathlib import Path

from sqlalchemy import func, select

from recorder.store.database import Store
from recorder.store.tables import metadata
from tests.ledger import Ledger, call


def rows_in(store):
    with store.reading() as connection:
        return {
            name: connection.scalar(select(func.count()).select_from(table))
            for name, table in metadata.tables.items()
        }


def size_of(location):
    if "://" not in location:
        return sum(file.stat().st_size for file in Path(location).parent.glob("*.db*"))
    with Store(location) as store, store.reading() as connection:
        return connection.scalar(select(func.pg_database_size(func.current_database())))


def test_deleting_a_run_leaves_the_others_whole(cli, recorded, store):
    before, shown = rows_in(store), cli.json("show", "ledger/flaky/2")
    cli(*recorded.run, "--name", "other")
    cli("label", "other/flaky/1", "--as", "agent_error")
    cli("rule", "other/flaky/1", "--verdict", "fail", "--note", "why")
    assert "--yes" in cli("delete", "other", code=2).err
    cli("delete", "other", "missing", "--yes", code=2)
    assert cli.json("delete", "other", "--yes") == {"deleted": ["other"]}
    assert rows_in(store) | {"blobs": None} == before | {"blobs": None}
    assert cli.json("show", "ledger/flaky/2") == shown
    cli("delete", "ledger", "--yes")
    assert not any(rows_in(store).values())
    assert "no run yet" in cli("report", code=2).err


def test_the_space_comes_back(cli, store_location, tmp_path):
    noise = random.Random(0).randbytes(500_000).hex()
    cli(*Ledger(tmp_path, {"a": [call("note", text=noise)]}).run, "--repeats", 4)
    full = size_of(store_location)
    cli("delete", "ledger", "--yes")
    assert full - size_of(store_location) > 4 * 400_000
