"""The migrations, and stores that released versions wrote."""

import gzip
import json
import os
from pathlib import Path

import pytest
from sqlalchemy import MetaData, create_engine, inspect

from recorder.formats.exporters import jsonl
from recorder.records.events import event_from_json
from recorder.records.verdicts import Judgement
from recorder.store import schema
from recorder.store.database import Store
from recorder.store.engines import url_of
from recorder.store.tables import VERSION, VERSION_TABLE
from tests.formats.test_jsonl import holds
from tests.store.conftest import on_sqlite

RELEASED = Path(__file__).with_name("released")


def shape_of(connection):
    found = inspect(connection)
    return {
        table: (
            [column | {"type": str(column["type"])} for column in found.get_columns(table)],
            found.get_pk_constraint(table)["constrained_columns"],
            sorted(found.get_indexes(table), key=lambda index: index["name"]),
            found.get_unique_constraints(table),
        )
        for table in found.get_table_names()
    }


def test_the_migrations_end_in_the_tables_that_a_new_store_has(store_location):
    Store(store_location, create=True).close()
    engine = create_engine(url_of(store_location))
    with engine.begin() as connection:
        created = shape_of(connection)
        present = MetaData()
        present.reflect(connection)
        present.drop_all(connection)
        schema.migrate(connection, "store")
        assert shape_of(connection) == created
        assert schema.version_of(connection, "store") == VERSION
    engine.dispose()


def test_a_store_of_the_current_format_is_kept():
    assert (RELEASED / f"{VERSION}.db.gz").is_file()


@on_sqlite
def test_a_store_of_the_first_format_opens_whole(cli, store_location):
    Path(store_location).write_bytes(gzip.decompress((RELEASED / "0001.db.gz").read_bytes()))
    report = cli.json("report", "ledger")
    assert (report["model"], report["status"]) == ("scripted/script.json", "interrupted")
    counts = [report[name] for name in ("trials", "passed", "failed", "interrupted", "retried")]
    assert (counts, report["ruled"]["passed"]) == ([4, 2, 1, 1, 1], 3)

    trials = cli.json("trials", "ledger", "--all-attempts")
    seen = [
        (t["task"], t["attempt"], t["verdict"], t["ruling"], cli.json("state", t["id"])["payments"])
        for t in trials
    ]
    assert seen == [
        ("right", 1, "pass", None, [5]),
        ("wrong", 1, "fail", "pass", [7]),
        ("retried", 1, "interrupted", None, [5]),
        ("retried", 2, "pass", None, [5]),
        ("killed", 1, "interrupted", None, [5]),
    ]
    shown = [cli.json("show", trial["id"]) for trial in trials]
    assert [step["in_flight"] for step in shown[4]["steps"]] == [False, True]
    assert [message["text"] for message in shown[0]["messages"]] == ["Pay for right.", "Paid."]
    [found] = shown[1]["discrepancies"]
    assert (found["kind"], found["expected"], found["actual"], found["step"]) == ("wrong", [5], [7], 1)
    assert cli.json("diff", trials[1]["id"]) == [found]
    assert [group["trials"] for group in cli.json("queue", "ledger")] == [[trials[1]["id"]]]

    labels = [
        (x["reviewer"], x["label"], x["discrepancy"]) for x in cli.json("labels", "ledger", "--history")
    ]
    assert labels == [("test-1", "escalate", found["id"]), ("test-2", "acceptable", found["id"])]
    assert shown[1]["rulings"][0]["note"] == "A tip is allowed." and not shown[1]["disputed"]
    for run in ("ledger", "finished"):  # the second has a search index
        assert [trial["task"] for trial in cli.json("trials", run, "--search", "GRÜSSE")] == ["right"]
    cli("label", trials[0]["id"], "--as", "escalate")


def put_sample(name, location):
    """A PostgreSQL store gets the sample's tables from the migrations, and then its rows."""
    file = Path("sample.db" if "://" in location else location)
    file.write_bytes(gzip.decompress((RELEASED / f"{name}.db.gz").read_bytes()))
    if "://" in location:
        source, target = create_engine(url_of(str(file))), create_engine(url_of(location))
        with source.connect() as sample, target.begin() as connection:
            schema.migrate(connection, "store", to=name[:4])
            theirs, ours = MetaData(), MetaData()
            theirs.reflect(sample)
            ours.reflect(connection)
            for table in theirs.tables.keys() - {VERSION_TABLE}:
                if rows := sample.execute(theirs.tables[table].select()).mappings().all():
                    connection.execute(ours.tables[table].insert(), [dict(row) for row in rows])
        source.dispose()
        target.dispose()


@pytest.mark.parametrize("sample", ["store", "export"])
def test_released_escalate_labels_become_escalations_in_silence(cli, store_location, webhook, sample):
    """Two `wrong` trials and a pass are labelled `escalate`, and such a label on `idle` was taken back."""
    if sample == "store":
        put_sample("0001-escalated", store_location)
        assert len(cli.json("escalations")) == 2
    for _ in range(2):
        cli("import", RELEASED / "export-1-escalated.jsonl")
    wrong, unseen = cli.json("escalations")
    assert wrong["trials"] == [trial["id"] for trial in cli.json("trials", "--task", "wrong")]
    assert (wrong["status"], wrong["severity"], wrong["runs"]) == ("open", "high", ["first"])
    assert unseen["trials"] == [cli.json("show", "first/right/1")["id"]]
    history = cli.json("escalations", 1)["history"]
    assert history[0]["event"] == "opened" and sum(len(event["trials"]) for event in history) == 2
    assert {(event["by"], event["note"]) for event in history} == {("test-1", "Pays too much.")}
    assert len(cli.json("labels")) == 4 and cli.json("trials", "--disputed") == []
    suspects = {each["task"]: each["kind"] for each in cli.json("report")["suspect_tasks"]}
    assert suspects == {"wrong": "other_end_state", "idle": "never_passed"}
    assert webhook.posts == []


@on_sqlite
def test_a_read_only_store_of_the_first_format_is_read_and_left_as_it_is(cli, store_location, monkeypatch):
    put_sample("0001-escalated", store_location)
    before, may = Path(store_location).read_bytes(), os.access
    # Permissions would not stop root.
    monkeypatch.setattr(os, "access", lambda file, mode: str(file) != store_location and may(file, mode))
    assert len(cli.json("escalations")) == 2
    assert "readonly" in cli("label", "first/idle/1", "--as", "agent_error", code=1).err
    assert Path(store_location).read_bytes() == before


@pytest.mark.parametrize("sample", ["store", "export"])
def test_the_second_format_opens_whole(cli, store_location, sample):
    if sample == "store":
        put_sample("0002", store_location)
    else:
        cli("import", RELEASED / "export-2.jsonl")
    found = cli.json("escalations", 1)
    assert (found["title"], found["owner"], found["status"]) == ("Pays too much", "test-2", "regressed")
    assert [event["event"] for event in found["history"]] == ["opened", "fixed", "regressed", "taken_out"]
    assert found["rates"][-1] == {"run": "second", "trials": 1, "scored": 4}
    assert [trial["ruling"] for trial in cli.json("trials", "second", "--tag", "hard")] == ["fail", None]
    assert [label["detail"] for label in cli.json("labels", "second")] == ["tip"]
    written = cli("export", "second", "--format", "jsonl", "-o", "-").out.splitlines()
    kept = (RELEASED / "export-2.jsonl").read_text().splitlines()
    first, *rest = map(json.loads, kept)
    assert holds([*map(json.loads, written)], [first | {"trialscope": jsonl.VERSION}, *rest])
    assert '"diagnosis"' in "".join(kept)


def test_an_export_comes_back_equal_on_either_database(cli, recorded):
    def whole():
        return [
            cli.json("report"),
            cli.json("labels"),
            *(cli.json("show", t["id"]) for t in cli.json("trials")),
        ]

    cli("label", "ledger/flaky/2", "--as", "acceptable")
    before = whole()
    cli("export", "--format", "jsonl", "-o", "run.jsonl")
    cli("delete", "ledger", "--yes")
    for _ in range(2):
        cli("import", "run.jsonl")
        assert whole() == before
    assert len(cli.json("trials", "--search", "grüsse")) == 2


def test_facts_that_earlier_releases_kept_as_sentences_are_read_as_fields():
    warnings = [
        "/tickets was compared whole: T-1 is repeated",
        "The log says: wrong answer",
        "Its log counts this trial as failed, whatever the rules find.",
        """the rubric statement "It's polite" was added after the run, and is not judged""",
    ]
    read = Judgement.from_json({"verdict": "fail", "discrepancies": [], "outcome": "", "warnings": warnings})
    assert (read.log_says, read.failed_in_log, read.unjudged) == ("wrong answer", True, ["It's polite"])
    assert (
        read.warnings == warnings[:1]
        and len(read.remarks) == 4
        and Judgement.from_json(read.to_json()) == read
    )
    note = {"type": "noted", "kind": "info", "text": "the log says that this call never reached its tool"}
    assert event_from_json(note).topic == "call_not_run"


@pytest.mark.parametrize("sample", ["store", "export"])
def test_the_third_format_opens_whole(cli, store_location, stockroom, sample):
    """A reviewer gave `b2/1` another cause. A label, and the opening of a second escalation, were undone."""
    if sample == "store":
        put_sample("0003", store_location)
    else:
        cli("import", RELEASED / "export-3.jsonl")
    why = cli.json("why", "third/b2/1")
    assert (why["cause"]["kind"], why["cause"]["reviewer"]) == ("misled", "test-1") and why["machine_cause"]
    [found] = cli.json("escalations")
    assert (found["by"], found["trials"]) == ("why", [why["trial"]])
    assert [label["label"] for label in cli.json("labels", "third")] == ["user_fault"]
    written = cli("export", "third", "--format", "jsonl", "-o", "-").out.splitlines()
    kept = (RELEASED / "export-3.jsonl").read_text().splitlines()
    assert holds([*map(json.loads, written)], [*map(json.loads, kept)])
    replayed = cli.json("run", stockroom.write_suite(), "--replay", "third")
    assert (replayed["passed"], replayed["failed"]) == (1, 2)
