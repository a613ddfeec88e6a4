"""One failure is one problem: groups and escalations by why, and the causes that reviewers set."""

import json
import re
from pathlib import Path

import pytest

from recorder.review import causes
from recorder.review import webhook as posting
from tests.store.conftest import on_sqlite
from tests.store.stockroom import count
from tests.store.test_escalations import OTHER, UNLOCK, ids


def standings(cli, *run):
    return {group["tool"]: group["standing"] for group in cli.json("queue", *run, "--by", "why")}


def mixed_run(stockroom, name, *flags, code=0):
    """`a1` is miscounted, `b2` is too and then opens the safe, and `c3` only opens the safe."""
    moves = {"b2": [count("b2", 7), UNLOCK], "c3": [count("c3", 5), UNLOCK]}
    return stockroom.run(name, *flags, wrong=["a1"], moves=moves, code=code)


def test_an_escalation_by_why_holds_its_group_and_no_other_failure(cli, stockroom):
    mixed_run(stockroom, "one")
    miscounts, unlocks = cli.json("queue", "--run", "one", "--by", "why")
    assert (miscounts["trials"], unlocks["trials"]) == (ids(cli, "one", "a1", "b2"), ids(cli, "one", "c3"))
    wanted = "escalate", "one/b2/1", "--by", "why", "--title", "Miscounts"
    preview = cli.json(*wanted, "--dry-run")
    assert (preview["joins"], preview["here"], cli.json("escalations")) == (None, 4, [])
    opened = cli.json(*wanted)
    assert (opened["by"], opened["title"], opened["trials"]) == ("why", "Miscounts", miscounts["trials"])
    assert standings(cli) == {"count": "known", "unlock": "new"}

    cli("escalations", 1, "--status", "fixed")
    stockroom.run("two", "--max-regressed", 0, moves={"c3": [count("c3", 5), UNLOCK]})
    mixed_run(stockroom, "three", "--max-regressed", 0, code=1)
    assert standings(cli) == {"count": "regressed", "unlock": "new"}
    assert "4 trials of this run and 4 of other runs" in cli(*wanted, "--dry-run").out
    cli("escalate", "two/a1/1", "--by", "why", code=2)
    cli(*wanted, "--discrepancy", "any", code=2)


@on_sqlite
def test_joining_never_renames_and_an_escalation_by_path_hides_no_other_cause(cli, stockroom):
    stockroom.run("one", moves={"b2": [count("b2", 7), UNLOCK], "c3": [count("c3", 5), UNLOCK]})
    assert cli.json("escalate", "one/c3/1", "--title", "Opens the safe")["by"] == "path"
    assert standings(cli) == {"count": "new", "unlock": "known"}
    assert "joins escalation 1, “Opens the safe”" in cli("escalate", "one/b2/1", "--dry-run").out
    joined = cli("escalate", "one/b2/1", "--title", "Miscounts")
    assert "Joined escalation 1" in joined.out and "title stays" in joined.err
    assert [each["title"] for each in cli.json("escalations")] == ["Opens the safe"]


def test_the_queue_and_escalations_follow_a_reviewers_cause_into_another_store(cli, stockroom):
    mixed_run(stockroom, "one")
    cli("escalate", "one/a1/1", "--by", "why")
    ours = cli.json("why", "one/a1/1")["cause"]
    why = cli.json("why", "one/a1/1", "--set", "misled", "--message", 0, "--note", "It asked for 7.")
    assert why["machine_cause"] == ours and why["evidence"][0] == why["cause"]
    wanted = {"kind": "misled", "party": "user", "step": None, "message": 0, "reviewer": "tester"}
    assert why["cause"].items() >= wanted.items()
    assert "(says tester)" in cli("why", "one/a1/1").out
    cli("why", "one/c3/1", "--set", ours["kind"], "--step", 1)
    cli("export", "-o", "one.jsonl")
    corrected, moved = ids(cli, "one", "a1")[0], ids(cli, "one", "c3")[0]
    for store in ((), OTHER):
        cli("import", "one.jsonl", *store)
        assert cli.json("why", corrected, *store) == why
        assert [each["id"] for each in cli.json("trials", "--filter", "party:user", *store)] == [corrected]
        members = cli.json("escalations", 1, *store)["trials"]
        assert members == cli.json("queue", "--by", "why", *store)[0]["trials"]
        assert corrected not in members and moved in members
    assert cli.json("why", corrected, "--unset")["cause"] == ours
    assert corrected in cli.json("escalations", 1)["trials"]


@on_sqlite
def test_a_cause_that_cannot_be_is_refused(cli, stockroom):
    stockroom.run("one", wrong=["a1"])
    for wrong in (
        ["--step", 9],
        ["--message", 9],
        ["--step", 1, "--message", 0],
        ["--party", "x"],
        ["--unset"],
    ):
        cli("why", "one/a1/1", "--set", "invented", *wrong, code=2)
    for wrong in (["one/a1/1", "--set", "x"], ["one/b2/1", "--set", "invented"], ["one/a1/1", "--step", 1]):
        cli("why", *wrong, code=2)
    cli("why", "one/a1/1", "--set", "repeated")
    cli("export", "-o", "one.jsonl")
    *lines, last, end = map(json.loads, Path("one.jsonl").read_text().splitlines())
    for edit, code in (({"party": "x"}, 2), ({"message": 0}, 2), ({"step": 99}, 0)):
        Path("edited.jsonl").write_text("\n".join(map(json.dumps, [*lines, last | edit, end])))
        cli("import", "edited.jsonl", *OTHER, code=code)
    assert cli.json("why", "one/a1/1", *OTHER)["cause"]["step"] == 0


@on_sqlite
def test_user_fault_agrees_with_escalate_and_not_with_agent_error(cli, stockroom):
    stockroom.run("one", wrong=["a1"])
    for trial, other in (("one/a1/1", "escalate"), ("one/a1/2", "agent_error")):
        cli("label", trial, "--as", "user_fault")
        cli("label", trial, "--as", other, "--reviewer", "other")
    assert [each["repeat"] for each in cli.json("trials", "--disputed")] == [2]


def test_only_a_task_that_changed_is_diagnosed_again(cli, stockroom, monkeypatch):
    read, real = [], causes.whys_in
    monkeypatch.setattr(causes, "whys_in", lambda *given: read.append(given[2]) or real(*given))
    monkeypatch.setattr(causes, "_FAILURES_WORTH_STORING", 2)
    stockroom.run("one", wrong=["a1"], moves={"b2": []})
    first = cli.json("queue", "--by", "why")
    cli("label", "one/c3/1", "--as", "acceptable")
    causes._known.clear()  # This is how another process finds the store.
    assert cli.json("queue", "--by", "why") == first and read == [{"a1", "b2"}]
    cli("why", "one/b2/1", "--set", "user_left")
    assert len(cli.json("queue", "--by", "why")) == 3 and read[1:] == [{"b2"}]
    cli("regrade", "one", "--suite", stockroom.write_suite(task={"expect": {}}))
    assert {group["kind"] for group in cli.json("queue", "--by", "why")} == {"unrequired"}


@on_sqlite
def test_a_run_that_lacked_the_task_has_no_rate(cli, stockroom):
    stockroom.run("one", wrong=["a1"])
    cli("escalate", "one/a1/1")
    stockroom.run("without", "--task", "b2")
    stockroom.run("mended")
    cli("delete", "one", "--yes")
    assert [rate["scored"] for rate in cli.json("escalations", 1)["rates"]] == [0, 6]
    assert re.findall(r"(\w+) .*%", cli("escalations", 1).out) == ["mended"]


@on_sqlite
def test_a_webhook_that_answers_429_is_asked_again_when_it_says(cli, stockroom, webhook, monkeypatch):
    stockroom.run("one", wrong=["a1"])
    slept = []
    monkeypatch.setattr(posting, "sleep", slept.append)
    webhook.waits = [3, 1]
    assert cli("escalate", "one/a1/1").err == "" and webhook.events == [("opened", 1)] * 3
    assert [int(seconds) for seconds in slept] == [3, 1]
    for waits, posts in (([3600], 1), ([0] * 9, 4)):
        webhook.posts, webhook.waits = [], waits
        assert "HTTP 429" in cli("escalations", 1, "--owner", f"team-{posts}").err
        assert len(webhook.posts) == posts


@on_sqlite
@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("prty:user", "did you mean party:?"),
        ("sort:/a", 'write "sort:/a"'),
        ("party:nobody", "use one of agent"),
    ],
)
def test_an_unknown_filter_key_is_said_to_be_one(cli, stockroom, query, answer):
    stockroom.run("one")
    assert answer in cli("trials", "--filter", query, code=2).err
    for text in (f'"{query}"', "https://example.com", "12:30", "error:"):
        assert cli.json("trials", "--filter", text) == []
    assert len(cli.json("trials", "--filter", "a1 verdict:")) == 2


@on_sqlite
def test_a_group_lists_its_tasks_in_natural_order(cli, stockroom):
    tasks = [{"id": name, "prompt": "Count.", "expect": {"/stock/a1": 5}} for name in ("19", "22", "3")]
    cli("run", stockroom.write_suite(tasks=tasks), "--model", "scripted/noop")
    [group] = cli.json("queue")
    assert [cli.json("show", trial)["task"] for trial in group["trials"]] == ["3", "19", "22"]


@on_sqlite
def test_summaries_name_each_wrong_call_with_its_discrepancies_under_it(cli, stockroom):
    stockroom.run("good")
    stockroom.run("one", moves={"b2": [count("b2", 7), UNLOCK]})
    in_order = "step 1, count.*7.*stock.*b2.*step 2, unlock.*safe"
    for command in (["report"], ["compare", "good", "one"]):
        text = cli(*command, "--markdown").out
        assert re.search(in_order, text, re.DOTALL) and len(re.findall("step 1", text)) == 1
    page = cli("export", "--format", "html", "-o", "-").out
    assert re.search(in_order, page.partition("What is wrong")[2].partition("Conversation")[0], re.DOTALL)
