"""An escalation's life: opened, known in later runs, fixed, regressed, shared and announced."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from recorder.judging.symptoms import Signature
from recorder.review.escalating import escalate
from recorder.state.keys import Keys
from recorder.state.links import pattern_of
from recorder.store.escalations import same_symptom
from recorder.store.runs import find_run
from tests.store.conftest import on_sqlite
from tests.store.stockroom import count

OTHER = "--store", "other.db"
UNLOCK = {"tool": "unlock", "args": {}}


def ids(cli, run, *tasks):
    return [trial["id"] for trial in cli.json("trials", run) if trial["task"] in tasks]


def events(cli, *options):
    return [event["event"] for event in cli.json("escalations", 1, *options)["history"]]


def status(cli):
    return cli.json("escalations", 1)["status"]


def test_from_a_failure_to_a_regression_two_runs_later(cli, stockroom, webhook):
    stockroom.run("one", wrong=["a1", "b2"])
    opened = cli.json("escalate", "one/a1/1", "--title", "Miscounts", "--severity", "high")
    assert (opened["id"], opened["status"], opened["trials"]) == (1, "open", ids(cli, "one", "a1", "b2"))
    assert not cli.json("escalate", "one/b2/2")["opened"] and cli.json("labels") == []
    for _ in range(2):
        cli("escalations", 1, "--owner", "stores")
    cli("escalations", 1, "--status", "fixed", "--note", "New prompt.")
    cli("report", "one", "--max-regressed", 0)

    stockroom.run("two", "--max-regressed", 0, moves={"c3": []})
    assert status(cli) == "fixed" and [group["escalation"] for group in cli.json("queue")] == [None]
    ran = stockroom.run("three", "--max-regressed", 0, wrong=["c3"], moves={"a1": []}, code=1)
    assert "1 escalation regressed" in ran.err and "1 new, 0 known, 1 regressed" in cli("queue").out
    cli("report", "--max-regressed", 1)
    assert cli.json("report", "--max-regressed", 0, code=1)["regressed"] == [1]
    assert [group["standing"] for group in cli.json("queue", "one")] == ["known"]
    [listed] = cli.json("escalations")
    assert (listed["status"], listed["owner"], listed["runs"]) == ("regressed", "stores", ["one", "three"])
    assert [(rate["trials"], rate["scored"]) for rate in listed["rates"]] == [(4, 6), (0, 6), (2, 6)]
    assert [trial["id"] for trial in cli.json("trials", "--escalation", 1)] == ids(cli, "three", "c3")

    cli("delete", "one", "three", "--yes")
    assert (
        events(cli) == ["opened", "joined", "assigned", "fixed", "regressed"] and status(cli) == "regressed"
    )
    assert webhook.events == [("opened", 1), ("assigned", 1), ("regressed", 1)]


@on_sqlite
def test_a_cause_is_known_although_its_pattern_differs(cli, stockroom):
    stockroom.run("one", wrong=["a1"], suite={"stock": ["bolt"]})
    stockroom.run("two", wrong=["a1"], moves={"b2": []})
    stockroom.run("elsewhere", wrong=["a1"], suite={"name": "another"})
    assert [cli.json("queue", run)[0]["pattern"] for run in ("one", "two")] == ["/stock/a1", "/stock/*"]
    cli("label", "one/a1/1", "--as", "escalate")
    assert cli.json("escalations", 1)["runs"] == ["one", "two"] and len(cli.json("labels", "one")) == 1
    assert [group["escalation"] for group in cli.json("queue", "two")] == [1, None]
    assert cli.json("escalate", "elsewhere/a1/1")["id"] == 2


_KEYS = st.sampled_from(["a1", "b2", "bolt", "nut"])
_VALUES = st.sampled_from([1, {"size": 1}, {"colour": "red"}, {"size": {"x": 1}}])


@given(_KEYS, st.lists(st.dictionaries(_KEYS, _VALUES), min_size=2, max_size=2))
def test_one_path_is_one_cause_whatever_stands_beside_it(key, siblings):
    states = [{"stock": {**others, key: {"size": 2, "colour": "blue"}}} for others in siblings]

    def cause(state, field):
        return Signature("wrong", pattern_of(("stock", key, field), [state], Keys()), "count")

    assert same_symptom(cause(states[0], "size"), cause(states[1], "size"))
    assert not same_symptom(cause(states[0], "size"), cause(states[1], "colour"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Signature("wrong", "/stock/*", "count"), Signature("wrong", "/stock/*", "move")),
        (Signature("wrong", "/stock/*", "count"), Signature("unexpected", "/stock/*", "count")),
        (Signature("wrong", "/stock/*", "count"), Signature("wrong", "/stock/*/size", "count")),
        (Signature("wrong", "/table1/*"), Signature("wrong", "/table2/*")),
        (Signature("rule", "/a/*/b"), Signature("rule", "/a/x/b")),
    ],
)
def test_causes_that_stay_apart(one, other):
    assert not same_symptom(one, other)


@on_sqlite
def test_a_false_alarm_is_no_regression(cli, stockroom):
    stockroom.run("one", wrong=["a1"])
    cli("escalate", "one/a1/1")
    cli("escalations", 1, "--status", "fixed")
    cli("fork", "one/a1/1", "--step", 1, "--model", "scripted/noop", "--max-regressed", 0)
    assert status(cli) == "fixed"
    stockroom.run("two", wrong=["b2"])
    cli("rule", "two/b2/1", "--verdict", "pass", "--note", "There were 7.")
    assert status(cli) == "regressed"
    assert (
        "two" not in cli.json("escalations", 1, "--take-out", "two/b2/2")["runs"] and status(cli) == "fixed"
    )
    assert "does not belong" in cli("escalations", 1, "--take-out", "two/a1/1", code=2).err
    assert cli.json("escalate", "two/b2/2")["status"] == "regressed"
    cli("regrade", "two", "--suite", stockroom.write_suite(task={"expect": {}, "allow": ["/stock"]}))
    cli("delete", "two", "--yes")
    assert status(cli) == "fixed" and events(cli).count("cleared") == 2


@on_sqlite
def test_a_dismissed_one_stays_so_until_someone_escalates_again(cli, stockroom):
    stockroom.run("one", wrong=["a1"])
    cli("escalate", "one/a1/1")
    cli("escalations", 1, "--status", "dismissed")
    stockroom.run("two", "--max-regressed", 0, wrong=["a1"])
    cli("regrade", "one", "--suite", stockroom.write_suite(name="renamed", task={"says": ["done"]}))
    assert cli.json("escalations", "--status", "dismissed")[0]["runs"] == ["one", "two"]
    assert cli.json("escalations", "--status", "open") == []
    assert (cli.json("escalate", "one/a1/2")["id"], status(cli)) == (1, "open")
    for wrong in ([2], [0], ["--title", "x"], [1, "--title", " "], [1, "--owner", "x" * 501], ["--resend"]):
        cli("escalations", *wrong, code=2)
    cli("escalate", "one/a1/1", "--discrepancy", "none", code=2)


def test_people_who_escalate_at_once_open_one(cli, stockroom, store):
    stockroom.run("one", wrong=["a1", "b2"])
    run = find_run(store)
    with ThreadPoolExecutor(4) as threads:
        done = list(
            threads.map(lambda trial: escalate(store, run, [trial], trial), ids(cli, "one", "a1", "b2"))
        )
    assert sum(each.opened for each in done) == 1 and events(cli) == ["opened", *["joined"] * 3]


@on_sqlite
def test_an_exchange_of_exports_merges_the_histories(cli, stockroom, webhook):
    def send(source, target):
        cli("export", "one", "-o", "one.jsonl", *source)
        cli("import", "one.jsonl", *target)

    stockroom.run("one", wrong=["a1"], moves={"b2": []})
    send((), OTHER)
    cli("escalate", "one/a1/1", "--title", "Ours")
    cli("escalate", "one/b2/1", *OTHER)
    cli("escalate", "one/a1/2", "--title", "Theirs", "--owner", "stores", *OTHER)
    cli("escalations", 2, "--status", "fixed", *OTHER)
    send(OTHER, ())
    stockroom.run("two", wrong=["c3"])
    for _ in range(2):
        send((), OTHER)
        send(OTHER, ())
    ours, theirs = cli.json("escalations", 1), cli.json("escalations", 2, *OTHER)
    assert ours["history"] == theirs["history"] and len(cli.json("escalations")) == 2
    assert (theirs["title"], theirs["owner"], theirs["status"]) == ("Ours", "stores", "regressed")
    assert [event for event, _ in webhook.events] == ["opened", "opened", "opened", "regressed"]

    *lines, last, end = map(json.loads, Path("one.jsonl").read_text().splitlines())
    event = last["history"][0]
    histories = [
        [],
        [event | {"event": "x"}],
        [event | {"at": "soon"}],
        [event | {"trials": "ab"}],
        [{}],
        [3],
    ]
    for edit in (
        {"kind": "odd"},
        {"pattern": 1},
        {"suite": None},
        *({"history": each} for each in histories),
    ):
        Path("bad.jsonl").write_text("\n".join(map(json.dumps, [*lines, last | edit, end])))
        assert f"line {len(lines) + 1}" in cli("import", "bad.jsonl", code=2).err


@on_sqlite
def test_the_webhook_gets_text_as_text_and_its_url_is_never_shown(
    cli, stockroom, webhook, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    stockroom.run("one", wrong=["a1"])
    webhook.status = 307
    title = "<!channel> `*a*` & <http://x.test|b>\n>c"
    printed = [cli("escalate", "one/a1/1", "--title", title, "--note", webhook.url)]
    assert "HTTP 307" in printed[0].err and "was not told" in cli("escalations", 1).out
    [post] = webhook.posts
    assert "`&lt;!channel&gt; '*a*' &amp; &lt;http://x.test|b&gt; &gt;c`" in post["text"]
    assert post["escalation"]["title"] == title and "2 of 6 trials" in post["text"]

    for url in (f"htp:/{webhook.SECRET}", f"http://127.0.0.1:port/{webhook.SECRET}"):
        monkeypatch.setenv("TRIALSCOPE_WEBHOOK", url)
        printed.append(cli("escalations", "--resend", code=1))
    monkeypatch.setenv("TRIALSCOPE_WEBHOOK", webhook.url)
    webhook.status = 200
    assert [cli.json("escalations", "--resend")["sent"] for _ in range(2)] == [1, 0]
    printed.append(cli("export", "--format", "jsonl", "-o", "-"))
    assert webhook.events == [("opened", 1)] * 2
    assert webhook.SECRET not in f"{printed}{caplog.text}{webhook.posts}"


@on_sqlite
def test_the_export_has_one_ticket_for_each_problem(cli, stockroom):
    moves = {"b2": [count("b2", 7), UNLOCK], "c3": [count("c3", 5), {"say": "Done, @everyone"}]}
    lost = {"faults": [{"tool": "count", "call": 2, "kind": "lost_reply"}]}
    moves["c3"].insert(0, count("c3", 4))
    suite = {"task": lost, "tools": {"count": {"on_unknown": "hand_off"}}}
    stockroom.run("one", wrong=["a1"], moves=moves, suite=suite)
    assert "Nothing in this run" in cli("export", "--format", "escalations", "-o", "-").out
    cli("escalate", "one/a1/1", "--title", "Miscounts", "--owner", "stores", "--note", "Recount it.")
    cli("escalate", "one/b2/1", "--severity", "high")
    cli("escalate", "one/c3/1", "--severity", "low")
    cli("rule", "one/a1/1", "--verdict", "pass", "--note", "There were 7.")
    text = cli("export", "--format", "escalations", "-o", "-").out
    _, forbidden, wrong, unknown = text.split("\n## ")
    parts = (
        "Miscounts",
        "stores",
        "3 of 6",
        "`a1`, repeat 2",
        "Was: `0`",
        "Now: `7`",
        "Expected: `5`",
        "#### Why",
    )
    assert [part for part in (*parts, "Recount it.") if part not in wrong] == []
    assert forbidden.count('put `/safe` back to `"shut"`') == 2
    assert unknown.count("check whether step 2") == 2 and "`/stock/c3`" in unknown

    [commands] = [token.content for token in MarkdownIt().parse(wrong) if token.info == "sh"]
    assert cli.json(*commands.splitlines()[0].split()[1:])["failed"] == 2
