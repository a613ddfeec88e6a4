"""A promoted task starts as its trial did, and the same behaviour gets the same verdict there."""

import json
import shutil
from pathlib import Path

import pytest

from recorder.databases.row_writes import put_rows
from recorder.errors import TrialFault
from recorder.repair.private_data import is_secret
from recorder.suite.yaml_reader import read_yaml
from tests.agents.desk import CLOSE, MAIL, Desk
from tests.environments.served import session_on, suite_with
from tests.environments.test_observed_databases import execute
from tests.model_server import Answer, ByTurn
from tests.repair import club, shop_agent
from tests.repair.scripts import script

pytestmark = pytest.mark.slow

RULES = """
forbid: [/orders/*/status]
rules: [{id: look-first, call: refund, after: {call: get_order, same: [order_id]}}]
"""


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    return (
        f"sqlite:///{tmp_path}/shop.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres_url")
    )


def write_suite(name, url, rest=""):
    environment = {
        "kind": "observed",
        "database": url,
        "agent_env": {"DATABASE_URL": "${TRIAL_DATABASE_URL}"},
    }
    Path(name).write_text(f"# ours\nenvironment: {json.dumps(environment)}\n{rest}")


def blamed(trial):
    return trial["verdict"], [(each["kind"], each["path"], each["step"]) for each in trial["discrepancies"]]


def test_a_watched_conversation_becomes_a_task_on_a_database_that_has_moved_on(cli, postgres_url):
    url = postgres_url
    shop_agent.set_up(url)
    execute(
        url, "insert into users values (7, 'O''Hara ${HOME}')", "insert into orders values (9, 7, 'paid')"
    )
    write_suite("staging.yaml", url, RULES)
    careless = [("refund", 9), ("cancel", 9)]
    watched = shop_agent.watch(cli, "staging.yaml", *careless)
    assert blamed(watched) == ("fail", [("forbidden", "/orders/9/status", 2), ("rule", None, 1)])
    assert "`promote` makes it one" in cli("accept", watched["id"], code=2).err

    write_suite("same.yaml", url)
    promoted = cli.json("promote", watched["id"], "--to", "same.yaml", "--id", "nine")
    assert (sorted(promoted["records"]), promoted["notes"]) == (["/orders/9", "/payouts/1", "/refunds/1"], [])
    (again,) = shop_agent.run(cli, "same.yaml", *careless)
    assert blamed(again) == blamed(watched) and again["messages"][0]["text"] == "Refund order 9."
    assert cli.json("state", again["id"], "--step", 0) == cli.json("state", watched["id"], "--step", 0)
    assert (
        "already has a task 'nine'"
        in cli("promote", watched["id"], "--to", "same.yaml", "--id", "nine", code=2).err
    )

    execute(
        url,
        *(
            f"delete from {each}"
            for each in ("payouts", "refunds", "orders where id = 9", "users where id = 7")
        ),
    )
    write_suite("seed.yaml", url, RULES)
    promoted = cli.json("promote", watched["id"], "--to", "seed.yaml", "--id", "nine")
    assert "/users/7" in promoted["records"] and promoted["notes"] == []
    assert "forbid" not in read_yaml(Path("seed.yaml")).value["tasks"][0]
    (again,) = shop_agent.run(cli, "seed.yaml", *careless)
    assert blamed(again) == blamed(watched)
    assert cli.json("state", again["id"])["users"]["7"]["name"] == "O'Hara ${HOME}"
    assert shop_agent.run(cli, "seed.yaml", ("get_order", 9), ("refund", 9))[0]["verdict"] == "pass"


def test_a_conversation_on_a_staging_file_goes_to_a_suite_with_a_folder_for_each_trial(cli):
    Path("seed").mkdir()
    for file in ("staging.db", "seed/shop.db"):
        shop_agent.set_up(f"sqlite:///{file}")
    execute("sqlite:///staging.db", "insert into orders values (9, 1, 'paid')")
    for name, url, more in (
        ("staging.yaml", "sqlite:///staging.db", {}),
        ("suite.yaml", "sqlite:///${TRIAL_DIR}/shop.db", {"trial_dir": "seed", "keep": "touched"}),
    ):
        keys = {"observe": {"/db": {"sql": url}}, "agent_env": {"DATABASE_URL": url}, **more}
        Path(name).write_text(
            json.dumps({"environment": {"kind": "observed", **keys}, "forbid": ["/db/orders"]})
        )
    watched = shop_agent.watch(cli, "staging.yaml", ("cancel", 9))
    assert cli.json("promote", watched["id"], "--to", "suite.yaml", "--id", "nine")["notes"] == []
    for again in shop_agent.run(cli, "suite.yaml", ("cancel", 9), flags=("--repeats", 2, "--concurrency", 1)):
        assert blamed(again) == blamed(watched) == ("fail", [("forbidden", "/db/orders/9/status", 1)])
    assert cli.json("promote", again["id"], "--to", "suite.yaml", "--id", "twice")["records"] == [
        "/db/orders/9"
    ]


def test_files_and_later_turns_are_taken_along(cli, tmp_path):
    desk = Desk(cli, tmp_path)
    desk.write(user={"turns": ["Thanks."]})
    careless = ByTurn([Answer(calls=[CLOSE]), Answer(calls=[MAIL]), Answer("Done.")])
    trial = desk.run(careless)
    (tmp_path / "seed/T-1.json").write_text('{"status": "closed"}')
    (tmp_path / "seed/mail-1.txt").write_text("Sorry.")
    desk.write({"tasks": []})
    before = Path("suite.yaml").read_text()
    assert "Nothing was written" in cli("promote", trial["id"], "--to", ".", "--id", "late", "--dry-run").out
    assert Path("suite.yaml").read_text() == before
    assert cli.json("promote", trial["id"], "--to", ".", "--id", "late")["notes"] == []
    again = desk.run(careless)
    assert blamed(again) == blamed(trial) and again["verdict"] == "fail"
    assert [each["text"] for each in again["messages"] if each["role"] == "user"] == [
        "T-1 is late.",
        "Thanks.",
    ]


def test_a_python_suite_gets_a_state_and_a_stricter_suite_is_named(cli, counter):
    model = script(
        "s", three=[{"tool": "add", "args": {"amount": 3}}], again=[{"tool": "add", "args": {"amount": 3}}]
    )
    cli("run", counter, "--model", model)
    counter.replace("count: 0", "count: 5")
    assert cli.json("promote", "counter/three/1", "--to", counter, "--id", "again")["notes"] == []
    assert read_yaml(counter.file).value["tasks"][1]["state"] == {"/count": 0}
    assert cli.json("run", counter, "--model", model, "--task", "again")["passed"] == 1
    counter.append("rules: [{id: never, call: add, at_most: 0}]\n")
    (note,) = cli.json("promote", "counter/three/1", "--to", counter, "--id", "strict")["notes"]
    assert "would be 'fail', where it was 'pass'" in note


def test_a_sql_suite_gets_a_setup_and_other_paths_are_refused(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "examples/sql", tmp_path, dirs_exist_ok=True)
    cli("run", "suite.yaml", "--model", "scripted/reference")
    trial = cli.json("trials")[0]
    assert cli.json("promote", trial["id"], "--to", "suite.yaml", "--id", "again")["notes"] == []
    assert "INSERT INTO" in read_yaml(Path("suite.yaml")).value["tasks"][-1]["setup"]
    assert cli.json("run", "suite.yaml", "--model", "scripted/reference", "--task", "again")["passed"] == 1
    Path("files.yaml").write_text("environment: {kind: observed, observe: {/out: {files: '${TRIAL_DIR}'}}}")
    assert (
        "under the same paths" in cli("promote", trial["id"], "--to", "files.yaml", "--id", "a", code=2).err
    )


async def test_rows_of_every_type_are_put_back_as_they_were(url, tmp_path):
    if is_sqlite := "sqlite" in url:
        more = "id integer primary key, data blob, tags json, twice as (id * 2)"
    else:
        more = "id int generated always as identity primary key, data bytea, tags text[], "
        more += "twice int generated always as (id * 2) stored"
    data, tags = ("x'00ff'", "'[\"a\"]'") if is_sqlite else (r"'\x00ff'", "'{a}'")
    execute(
        url,
        f'create table "a b"({more}, price numeric(30, 2), at timestamp, ok boolean, doc json, note text)',
        "create table pairs(a text, b integer, primary key (a, b)); create table log(line text)",
        f"""insert into "a b"(data, tags, price, at, ok, doc, note) values
        ({data}, {tags}, 12.5, '2026-01-05 10:00:00.25', true, '"text"', 'it''s \\ "é"
        '), (null, null, null, null, null, null, null)""",
        "insert into pairs values ('x,y', 1); insert into log values ('same'), ('same')",
    )
    suite = suite_with(tmp_path, {"kind": "observed", "database": url})
    async with session_on(suite) as session:
        state, copy = await session.observe(), session.variables["TRIAL_DATABASE_URL"]
        execute(
            copy, 'delete from "a b" where id = 1', """update "a b" set note = 'new'""", "delete from log"
        )
        execute(copy, "update pairs set b = 2")
        rows = {f"/{table}/{key}": state[table][key] for table in ("a b", "pairs") for key in state[table]}
        put_rows(rows | {"/pairs/x%2Cy,2": None, "/log": state["log"]}, copy, suite.file)
        assert await session.observe() == state


def test_promoting_to_a_sql_suite_does_not_reset_the_server_that_it_shares(cli, tmp_path):
    execute(f"sqlite:///{tmp_path}/shop.db", "create table notes(id integer primary key, body text)")
    execute(f"sqlite:///{tmp_path}/shared.db", "create table resets(at text)")
    Path("tools.py").write_text("def note(db):\n    db.exec_driver_sql('insert into notes values (1, 2)')\n")
    Path("suite.yaml").write_text("""
        environment:
          kind: sql
          url: sqlite:///shop.db
          tools: tools.py
          reset: {sql: insert into resets values ('now'), database: "sqlite:///shared.db"}
        tasks: [{id: a, prompt: Note it., reference: [{tool: note}]}]
    """)
    cli("run", "suite.yaml", "--model", "scripted/reference", "--name", "r")
    before = Path("shared.db").read_bytes()
    promoted = cli.json("promote", "r/a/1", "--to", "suite.yaml", "--id", "b", "--dry-run")
    assert Path("shared.db").read_bytes() == before and "share one system" in promoted["notes"][0]


def test_a_shared_system_is_told_what_its_setup_writes_and_what_it_cannot_put_back(cli, tmp_path):
    trial = Desk(cli, tmp_path).run([Answer(calls=[CLOSE]), Answer("Done.")])
    shutil.copytree("seed", "live")
    Path("live/T-1.json").write_text('{"status": "closed"}')
    Path("live.yaml").write_text("environment: {kind: observed, observe: {/desk: {files: live}}}\n")
    shared, unset = cli.json("promote", trial["id"], "--to", "live.yaml", "--id", "again")["notes"]
    assert "share one system" in shared and "does not start as the trial did at /desk/T-1.json" in unset

    shop_agent.set_up("sqlite:///shop.db")
    environment = {
        "kind": "observed",
        "agent_env": {"DATABASE_URL": "sqlite:///shop.db"},
        "observe": {"/": {"sql": "sqlite:///shop.db"}},
    }
    Path("staging.yaml").write_text(f"environment: {json.dumps(environment)}\n{RULES}")
    watched = shop_agent.watch(cli, "staging.yaml", ("cancel", 2))
    _, writes = cli.json("promote", watched["id"], "--to", "staging.yaml", "--id", "again")["notes"]
    assert "`setup` will write to that system" in writes


@pytest.mark.parametrize("seed", ["", "insert into members values (1, 'old@example.com', 'its-own', null)"])
def test_only_the_rows_that_are_needed_are_copied_and_none_of_their_secrets(cli, seed):
    [trial] = club.run(cli, club.write_suite("staging", expect={}), [club.LIST, club.close(2)])
    suite = club.write_suite("seed", seed)
    promoted = cli.json("promote", trial["id"], "--to", suite, "--id", "again")
    copied = {path: why for path, why in promoted["reasons"].items() if why != "the trial created it"}
    assert copied == {
        "/loans/2": "the trial changed it",
        "/loans/3": "step 1 returned it",
        "/members/1": "/loans/2 refers to it",
    }
    assert promoted["secrets"] == ["/members/1/password", "/members/1/api_key"]
    assert promoted["shows_bug"] is True and "2 records of other people" in promoted["notes"][0]
    written = Path(suite).read_text()
    assert (
        "ann@" in written and [each for each in ("bob@", "pbkdf2", "k-ann", "Emma") if each in written] == []
    )
    [again] = club.run(cli, suite, [], task="again")
    assert (cli.json("state", again["id"])["members"]["1"]["password"] == "its-own") == bool(seed)


def test_promote_says_when_its_task_does_not_show_the_bug(cli):
    staging = club.write_suite("staging", expect={}, allow=["/**"], forbid=["/loans/1"])
    failed, passed = club.run(cli, staging, [club.close(1)], [club.close(2)])
    suite = club.write_suite("seed")
    promoted = cli.json("promote", passed["id"], "--to", suite, "--id", "passed")
    assert promoted["shows_bug"] is False and "broke no check" in promoted["tried"]
    Path("tools.py").write_text(
        "def list_loans(db): ...\ndef close_loan(db, id, note):\n    return 'Log in.'\n"
    )
    told = cli("promote", failed["id"], "--to", suite, "--id", "failed").out
    assert "does not show the bug" in told and "close_loan, gave Log in." in told
    assert cli.json("promote", failed["id"], "--to", suite, "--id", "dry", "--dry-run")["shows_bug"] is None


def test_a_task_gets_the_variables_that_say_who_is_logged_in(cli):
    shop_agent.set_up("sqlite:///shop.db")
    write_suite("staging.yaml", "sqlite:///shop.db", RULES)
    watched = shop_agent.watch(cli, "staging.yaml", ("cancel", 2))
    tasks = "tasks: [{id: first, prompt: Hello., env: {CUSTOMER: bob}, expect: {}}]"
    write_suite("suite.yaml", "sqlite:///shop.db", tasks)
    suite = Path("suite.yaml")
    suite.write_text(suite.read_text().replace('"agent_env": {', '"agent_env": {"WHO": "${CUSTOMER}", '))
    promote = "promote", watched["id"], "--to", suite, "--id", "two"
    assert "give --env CUSTOMER=VALUE" in cli(*promote, code=2).err
    cli(*promote, "--env", "CUSTOMER", code=2)
    assert cli.json(*promote, "--env", "CUSTOMER=ann=1", "--agent", shop_agent.COMMAND)["shows_bug"] is True
    task = club.last_task(suite)
    assert task["env"] == {"CUSTOMER": "ann=1"}
    assert task["setup"] == [{"rows": {"/orders/2": {"id": 2, "buyer": 1, "status": "paid"}}}]
    [again] = shop_agent.run(cli, suite, ("cancel", 2), flags=("--task", "two"))
    assert cli.json("promote", again["id"], "--to", suite, "--id", "three")["shows_bug"] is True
    assert club.last_task(suite)["env"] == task["env"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"/nowhere/1": None}, "names no table"),
        ({"/users/1": {"nme": "Ann"}}, "no column 'nme'"),
        ({"/users/1/name": "Ann"}, "must be /TABLE/KEY"),
        ({"users/1": None}, "must start with"),
    ],
)
def test_a_rows_step_that_cannot_be_says_why(cli, rows, cause):
    shop_agent.set_up("sqlite:///shop.db")
    with pytest.raises(TrialFault, match=cause):
        put_rows(rows, "sqlite:///shop.db", Path("suite.yaml").absolute())


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ("users/1/passwordHash", "x", True),
        ("users/1/prefs/reset_token", "x", True),
        ("authtoken_token/1/key", "x", True),
        ("users/1/digest", "$2b$12$abcdefghijklmnopqrstuv", True),
        ("users/1/password_changed_at", "2026-01-05", False),
        ("users/1/token_type", "bearer", False),
        ("flights/1/passenger", "Ann", False),
        ("settings/1/key", "theme", False),
    ],
)
def test_what_counts_as_a_secret(path, value, expected):
    assert is_secret(tuple(path.split("/")), value) == expected
