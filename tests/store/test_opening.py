"""What is refused as a store, and what is left alone."""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from recorder.errors import StoreError
from recorder.store.database import Store
from tests.ledger import PAY, Ledger
from tests.store.conftest import on_postgres, on_sqlite


def contents(file):
    """The index of a log is SQLite's scratch space."""
    return {each.name: each.read_bytes() for each in file.parent.iterdir() if not each.name.endswith("-shm")}


def database(file, script):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)


def crashed(file, script):
    """With its last change still in the log."""
    live = file.parent.parent / "live.db"
    with closing(sqlite3.connect(live)) as connection:
        connection.executescript("PRAGMA journal_mode=WAL;" + script)
        for suffix in ("", "-wal"):
            shutil.copy(f"{live}{suffix}", f"{file}{suffix}")


FOREIGN = "CREATE TABLE runs (distance);"
NEWER = "CREATE TABLE trialscope_version (version_num); INSERT INTO trialscope_version VALUES ('9999');"
STRANGERS = {
    "one byte": (lambda file: file.write_bytes(b"x"), "not a trialscope store"),
    "text": (lambda file: file.write_text("name: helpdesk\n" * 500), "not a trialscope store"),
    "noise": (lambda file: file.write_bytes(random.Random(0).randbytes(9000)), "not a trialscope store"),
    "another database": (lambda file: database(file, FOREIGN), "not a trialscope store"),
    "another, crashed": (lambda file: crashed(file, FOREIGN), "not a trialscope store"),
    "newer": (lambda file: database(file, "PRAGMA journal_mode=WAL;" + NEWER), "newer trialscope"),
    "newer, crashed": (lambda file: crashed(file, NEWER), "newer trialscope"),
}


@on_sqlite
@pytest.mark.parametrize("kind", STRANGERS)
def test_another_file_is_refused_untouched(cli, tmp_path, kind):
    make, cause = STRANGERS[kind]
    file = tmp_path / "kept" / "their.db"
    file.parent.mkdir()
    make(file)
    before = contents(file)
    for command in (["runs"], ["delete", "x", "--yes"], Ledger(tmp_path, {"a": [PAY]}).run):
        assert cause in cli(*command, "--store", file, code=2).err
    assert contents(file) == before


@on_postgres
def test_a_database_is_shared_only_if_no_table_collides(store_location, postgres_server):
    with postgres_server.connect(store_location.rpartition("/")[2]) as connection:
        connection.execute("CREATE TABLE runs (distance int)")
        with pytest.raises(StoreError, match="not a trialscope store"):
            Store(store_location, create=True)
        connection.execute("ALTER TABLE runs RENAME TO walks")
        Store(store_location, create=True).close()
        connection.execute("UPDATE trialscope_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer trialscope"):
        Store(store_location, create=True)


@on_postgres
def test_a_database_with_no_encoding_keeps_text(cli, tmp_path, postgres_server):
    with postgres_server.connect() as connection:
        connection.execute("CREATE DATABASE no_encoding TEMPLATE template0 ENCODING 'SQL_ASCII'")
    store = ("--store", postgres_server.url("no_encoding"))
    assert cli.json(*Ledger(tmp_path, {"a": [PAY]}).run, "--name", "Grüße", *store)["run"] == "Grüße"
    with postgres_server.connect() as connection:
        connection.execute("DROP DATABASE no_encoding WITH (FORCE)")


def test_no_reading_command_creates_a_store(cli, store_location, tmp_path):
    assert cli.json("runs") == []
    commands = [[name] for name in ("report", "trials", "queue", "labels", "steer", "resume")]
    commands += [[name, "a/b/1"] for name in ("show", "state", "diff")]
    for command in [*commands, ["label", "a/b/1", "--as", "escalate"], ["delete", "a", "--yes"]]:
        assert "no store here yet" in cli(*command, code=2).err
    assert not list(tmp_path.iterdir())


@on_sqlite
def test_any_file_name_will_do(cli, tmp_path):
    file = tmp_path / "new folder" / "50%25 #1?mode=ro é.db"
    cli(*Ledger(tmp_path, {"a": [PAY]}).run, "--store", file)
    assert [each.name for each in file.parent.iterdir()] == [file.name]
    assert "not a trialscope store" in cli("runs", "--store", file.parent, code=2).err


@on_sqlite
def test_a_store_that_was_cut_short_gives_one_line(cli, recorded, store_location):
    os.truncate(store_location, os.path.getsize(store_location) // 2)
    assert "malformed" in cli("trials", code=2).err


AS_ANOTHER_USER = """
import os, sys
from inspector.cli.commands import label
from inspector.cli import main
from inspector.cli.commands import show
import encodings.idna, sqlalchemy.dialects.sqlite, deepdiff
if os.geteuid() == 0:  # root may write anything
    os.setuid(65534)
for command in (["show"], ["label", "--as", "escalate"]):
    try:
        main([*command, "ledger/flaky/2", "--store", sys.argv[1]])
    except SystemExit as exited:
        print("exit", exited.code)
"""


@on_sqlite
def test_a_read_only_store_can_be_read(recorded, store_location):
    with tempfile.TemporaryDirectory() as folder:  # other users cannot enter pytest's own
        file = Path(shutil.copy(store_location, folder))
        file.chmod(0o444)
        file.parent.chmod(0o555)
        before = contents(file)
        ran = subprocess.run(
            [sys.executable, "-c", AS_ANOTHER_USER, file], capture_output=True, text=True, cwd=folder
        )
        assert "FAIL" in ran.stdout and ran.stdout.endswith("exit 0\nexit 1\n"), ran.stderr
        assert "readonly" in ran.stderr and contents(file) == before


@on_postgres
def test_a_password_is_never_shown(cli, tmp_path, store_location, postgres_server):
    right, host = postgres_server.password, f"127.0.0.1:{postgres_server.port}"
    printed = [cli("report", code=2), cli(*Ledger(tmp_path, {"a": [PAY]}).run), cli("report", "x", code=2)]
    printed += [
        cli("runs", "--json"),
        cli("report", "--json"),
    ]
    for location in (
        f"postgresql://tester:hunter22@{host}/postgres",
        f"postgresql://tester@{host}/postgres?password=hunter22",
        f"postgresql://tester:x@hunter22@{host}/postgres",
        f"postgresql://tester:{right}@{host}/missing",
        f"postgresql:/tester:hunter22@{host}/postgres",
        f"mysql://tester:hunter22@{host}/postgres",
        "host=127.0.0.1 password=hunter22",
    ):
        printed.append(cli("report", "--store", location, code=2))
    whole = "".join(ran.out + ran.err for ran in printed)
    assert "hunter22" not in whole and right not in whole
