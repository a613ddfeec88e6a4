"""`init --agent` writes a suite with no checks, and `accept` writes them from a good trial."""

from pathlib import Path

import pytest

from recorder.state.links import collection_named_by
from recorder.suite.yaml_reader import read_yaml
from tests.agents.desk import LOOK, MAIL, Desk
from tests.model_server import Answer
from tests.repair import club, shop_agent
from tests.repair.scripts import add, script


def test_a_good_trial_gives_checks_that_the_next_good_trial_meets(cli):
    shop_agent.set_up("sqlite:///shop.db")
    told = cli(
        "init", "evals", "--agent", f"{shop_agent.COMMAND} --api-key hunter2hunter2", "--database", "shop.db"
    )
    assert "trialscope accept draft/first/1" in told.out and "hunter2" not in told.out
    suite = Path("evals/suite.yaml")
    suite.write_text(suite.read_text().replace("kind: observed", "kind: observed\n  keep: touched"))
    good = [("refund", 2), ("cancel", 2)]
    first, twin = shop_agent.run(cli, "evals", *good, flags=("--repeats", 2))
    assert (first["verdict"], twin["verdict"]) == ("ungraded", "ungraded")
    effect = cli.json("accept", first["id"])["effect"]
    assert [flip["after"] for flip in effect["flips"]] == ["pass", "pass"]
    assert all(
        any(path in note for note in effect["notes"]) for path in ("/refunds/*/token", "/refunds/*/code")
    )
    (task,) = read_yaml(suite).value["tasks"]
    refund = {
        "order_id": 2,
        "user_id": 1,
        "refund_count": 1,
        "$as": "refunds-1",
    }
    assert task.keys() == {"id", "prompt", "expect", "reference"}
    assert task["expect"] == {
        "/orders/2/status": "cancelled",
        "/payouts": {"$added": [{"source": {"$ref": "refunds-1"}}]},
        "/refunds": {"$added": [refund]},
    }
    assert shop_agent.run(cli, "evals", *good[::-1])[0]["verdict"] == "pass"
    (careless,) = shop_agent.run(cli, "evals", ("cancel", 1), *good)
    assert [(found["path"], found["step"]) for found in careless["discrepancies"]] == [
        ("/orders/1/status", 1)
    ]
    cli("validate", "evals/suite.yaml", "--agent", shop_agent.COMMAND)


def test_a_draft_that_crashed_is_not_accepted(cli):
    cli("init", "--agent", "false")
    cli("run", "suite.yaml", "--agent", "false", "--name", "draft", code=None)
    assert "is not a pass" in cli("accept", "draft/first/1", code=2).err


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("postgresql://me:s3%40cret@127.0.0.1/app", "postgresql://me:${PGPASSWORD:-}@127.0.0.1/app"),
        ("postgres://me@127.0.0.1/app?password=s3cret", "postgres://me:${PGPASSWORD:-}@127.0.0.1/app"),
        ("postgresql://me:s3cret@127.0.0.1/set", "${SHOP_URL}"),
        ("postgresql://me:${SHOP_PASSWORD}@127.0.0.1/app", "postgresql://me:${SHOP_PASSWORD}@127.0.0.1/app"),
        ("postgresql+asyncpg://me@127.0.0.1:5433/app", "postgresql+asyncpg://me@127.0.0.1:5433/app"),
    ],
)
def test_init_writes_no_password(cli, monkeypatch, given, written):
    monkeypatch.setenv("SHOP_URL", "postgresql://me:s3cret@127.0.0.1/set")
    monkeypatch.setenv("SHOP_PASSWORD", "s3cret")
    told = cli("init", "--agent", "python agent.py", "--database", given).out
    assert read_yaml(Path("suite.yaml")).value["environment"]["database"] == written
    assert "cret" not in told + Path("suite.yaml").read_text()
    assert ("export PGPASSWORD" in told) == ("PGPASSWORD" in written)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("absent.db", "absent.db: cannot be read"),
        ("notes.txt", "is not a SQLite database"),
        ("sqlite://", "must name a file"),
        ("mysql://me:s3cret@127.0.0.1/app", "--database must start with sqlite: or postgresql:"),
    ],
)
def test_init_refuses_a_database_that_it_could_not_copy(cli, given, cause):
    Path("notes.txt").write_text("Not a database.")
    error = cli("init", "--agent", "python agent.py", "--database", given, code=2).err
    assert cause in error and "s3cret" not in error and not Path("suite.yaml").exists()


def test_a_number_is_not_taken_for_a_new_key_by_chance(cli, counter):
    (counter.folder / "tools.py").write_text(
        "def refund(state, key: int):\n"
        "    state['orders'][str(key)] = {'id': key, 'user_id': 1, 'order_count': 1}\n"
        "    state['latest'] = {'order_id': key, 'ref': 1}\n"
    )
    counter.replace("tools: {look: {effect: read}}\n", "")
    first, later = ([{"tool": "refund", "args": {"key": key}}] for key in (1, 2))
    cli("run", counter, "--model", script("s", three={"repeats": [first, later]}), "--repeats", 2)
    cli("label", "counter/three/1", "--as", "acceptable")
    assert [flip["after"] for flip in cli.json("accept", "counter/three/1")["effect"]["flips"]] == [
        "pass"
    ] * 2
    assert read_yaml(counter.file).value["tasks"][0]["expect"] == {
        "/latest": {"order_id": {"$ref": "orders-1"}, "ref": 1},
        "/orders": {"$added": [{"user_id": 1, "order_count": 1, "$as": "orders-1"}]},
    }


@pytest.mark.parametrize(
    ("field", "named"),
    [
        ("ticket_id", "helpdesk_ticket"),
        ("parentCategoryId", "categories"),
        ("item_id", "items"),
        ("order_item_id", "order_items"),
        ("status_no", "statuses"),
        ("ticket", None),
        ("ticket_count", None),
        ("id", None),
    ],
)
def test_a_field_names_a_collection(field, named):
    collections = dict.fromkeys(["helpdesk_ticket", "categories", "items", "order_items", "statuses"])
    assert collection_named_by(field, collections) == named


def test_a_task_from_a_dataset_is_not_edited_and_its_row_is_named(cli, counter):
    (counter.folder / "cases.csv").write_text("name\nthree\n")
    counter.replace("- id: three", "- from: cases.csv\n    id: '{name}'")
    before = counter.file.read_text()
    cli("run", counter, "--model", script("s", three=[add(3), {"tool": "order", "args": {"item": "pen"}}]))
    cli("label", "counter/three/1", "--as", "acceptable")
    row = "cases.csv: line 2: task three comes from this row"
    assert row in cli("accept", "counter/three/1", code=2).err
    assert row in cli("propose", "counter/three/1", "--write", "allow", code=2).err
    (offered,) = cli.json("propose", "counter/three/1")
    assert offered["kind"] == "ignore" and row in offered["effect"]["notes"][-1]
    assert counter.file.read_text() == before


@pytest.mark.parametrize(("call", "warned"), [(LOOK, True), (MAIL, False)])
def test_only_a_trial_that_changed_nothing_may_have_written_elsewhere(cli, tmp_path, call, warned):
    desk = Desk(cli, tmp_path)
    desk.write(expect={}, allow=["/desk/mail-1.txt"])
    trial = desk.run([Answer(calls=[call]), Answer("Done.")])
    notes = cli.json("accept", trial["id"], "--dry-run")["effect"]["notes"]
    assert any("changed nothing" in note for note in notes) == warned


def test_accept_leaves_out_what_the_next_good_trial_will_not_repeat(cli):
    suite = club.write_suite("club", draft=True)
    good, reworded, wrong = [club.close(2)], [club.LIST, club.close(2, "Back & fine")], [club.close(1)]
    first, *_ = club.run(cli, suite, good, reworded, wrong)
    notes = "\n".join(cli.json("accept", first["id"])["effect"]["notes"])
    assert (
        "ignore: [/web_session]" in notes and "these checks: 1 of 2" in notes and "Repeat 3 does not" in notes
    )
    task = club.last_task(suite)
    assert task["ignore"] == ["/web_session"]
    assert task["expect"] == {
        "/loans/2/status": "returned",
        "/loans/2/note": {"$not": ""},
        "/mail": {"$added": [{"recipient": "ann@example.com", "subject": "Loan closed"}]},
    }
    again = club.run(cli, suite, [club.close(2, "It is on the shelf again.")], [club.close(2, "")], good * 2)
    assert [trial["verdict"] for trial in again] == ["pass", "fail", "fail"]


def test_accept_writes_nothing_that_a_repeat_with_the_same_calls_would_fail(cli):
    suite = club.write_suite("club", draft=True)
    flaky = "    if next(CALLS) == 1: db.exec_driver_sql('delete from books')\nCALLS = iter(range(9))\n"
    Path("tools.py").write_text(club.TOOLS.replace("random.getrandbits(40)", "1") + flaky)
    trials = club.run(cli, suite, *[[club.close(2)]] * 2)
    good, flawed = sorted(trials, key=lambda trial: -len(cli.json("state", trial["id"])["books"]))
    before = Path(suite).read_text()
    assert "made the same calls and would fail, at /books/1" in cli("accept", good["id"], code=2).err
    assert Path(suite).read_text() == before
    cli("label", flawed["id"], "--as", "environment_fault")
    cli("accept", good["id"])


@pytest.mark.parametrize("keeps_words", [True, False])
def test_a_transcript_is_ignored_and_the_table_that_the_task_is_about_is_not(cli, counter, keeps_words):
    said = "['Make it three.', 'It is three now.']" if keeps_words else "['Counted.']"
    (counter.folder / "tools.py").write_text(
        f"def add(state, amount: int):\n    for at, text in enumerate({said}):\n"
        "        state['orders'][str(at)] = {'text': text}\n"
    )
    counter.replace("tools: {look: {effect: read}}\n", "")
    cli("run", counter, "--model", script("s", three=[add(3), {"say": "It is three now."}]), "--repeats", 2)
    cli("label", "counter/three/1", "--as", "acceptable")
    cli("accept", "counter/three/1")
    [task] = read_yaml(counter.file).value["tasks"]
    assert ("/orders" in task.get("ignore", ()), "/orders" in task["expect"]) == (
        keeps_words,
        not keeps_words,
    )


def test_a_table_that_the_agent_writes_before_any_call_is_ignored(cli):
    shop_agent.set_up("sqlite:///shop.db")
    agent = Path("agent.py")
    log_in = "db.execute(f'insert into users values ({random.getrandbits(30)}, {random.random()})')"
    agent.write_text(agent.read_text().replace("print(Chat", f"{log_in}\nprint(Chat"))
    cli("init", "--agent", shop_agent.COMMAND, "--database", "shop.db")
    [trial] = shop_agent.run(cli, "suite.yaml", ("cancel", 2))
    cli("accept", trial["id"])
    task = club.last_task("suite.yaml")
    assert (task["ignore"], task["expect"]) == (["/users"], {"/orders/2/status": "cancelled"})


def test_an_imported_run_names_no_agent_to_run_so_it_gives_no_reference(cli):
    shop_agent.set_up("sqlite:///shop.db")
    cli("init", "--agent", shop_agent.COMMAND, "--database", "shop.db")
    [trial] = shop_agent.run(cli, "suite.yaml", ("cancel", 2))
    cli("export", "-o", "run.jsonl")
    cli("import", "run.jsonl", "--store", "other.db")
    assert "No reference was written" in cli("accept", trial["id"], "--suite", ".", "--store", "other.db").out
    assert club.last_task("suite.yaml").keys() == {"id", "prompt", "expect"}
