import gzip
import json
import zipfile
from pathlib import Path

import pytest

from tests.formats.desk import LOGS, PROMPT, lines, tau2_results, write, write_suite

CONVERSATIONS = ["openai-chat.json", "openai-responses.json", "anthropic.json"]
SPANS = ["spans-console.json.gz", "spans-otlp.jsonl.gz"]


def unpacked(name):
    return gzip.decompress((LOGS / name).read_bytes()).decode()


def first_shown(cli):
    return cli.json("show", cli.json("trials")[0]["id"])


@pytest.mark.parametrize("name", CONVERSATIONS + SPANS)
def test_one_conversation_reads_alike_in_every_format(cli, name):
    cli("import", LOGS / name)
    shown = first_shown(cli)
    assert (shown["verdict"], shown["states"], shown["system"]) == ("ungraded", "none", "Keep T-1 on hold.")
    assert [m["text"] for m in shown["messages"] if m["text"]] == [PROMPT, "Done."]
    assert any(m["reasoning"] == "Look first." for m in shown["messages"])
    looked, wrote = shown["steps"]
    assert "no ticket T-9" in (looked["error"] or looked["result"])
    assert (wrote["args"], wrote["result"], wrote["error"]) == ({"id": "T-1", "status": "closed"}, "ok", None)
    cli("import", LOGS / name, "--suite", write_suite())
    assert [(d["kind"], d["step"]) for d in first_shown(cli)["discrepancies"]] == [("wrong", 2)]
    assert len(cli.json("runs")) == 1


def test_conversations_that_open_alike_are_repeats(cli):
    chat = json.loads((LOGS / "openai-chat.json").read_text())
    for name, content, repeats in [
        ("lists.jsonl", lines([chat, chat, {"messages": chat}]), [1, 2, 3]),
        ("nested.json", [chat[:2], chat[:3]], [1, 2]),
        ("by-line.jsonl", lines(chat[:4]), [1]),
    ]:
        cli("import", write(name, content))
        assert [t["repeat"] for t in cli.json("trials", Path(name).stem)] == repeats
    assert [step["in_flight"] for step in first_shown(cli)["steps"]] == [False, True]


def test_spans_are_grouped_whatever_their_order(cli):
    cli("import", write("spans.jsonl", "\n".join(unpacked("spans-otlp.jsonl.gz").splitlines()[::-1])))
    assert [(t["repeat"], t["input_tokens"]) for t in cli.json("trials")] == [(1, 200), (2, 200)]
    assert first_shown(cli)["steps"][0]["error"] == "no ticket T-9"


def test_spans_without_content_say_what_to_switch_on(cli):
    bare = unpacked("spans-console.json.gz").replace("put.messages", "put.other")
    assert "content capture" in cli("import", write("spans.json", bare), code=2).err


@pytest.mark.parametrize("name", ["inspect.eval", "inspect.json.gz"])
def test_inspect_gives_the_store_after_each_call(cli, name):
    cli("import", LOGS / name)
    ends = {t["task"]: (t["verdict"], t["end"], t["states"]) for t in cli.json("trials")}
    assert ends == {
        "broken": ("error", "error", "none"),
        "late": ("pass", "done", "steps"),
        "lost": ("fail", "done", "steps"),
        "loop": ("fail", "max_steps", "steps"),
    }
    states = [cli.json("state", "inspect/lost/2", "--step", step)["tickets"] for step in range(4)]
    assert [[ticket["status"] for ticket in state.values()] for state in states] == [
        ["open", "open"],
        ["open", "open"],
        ["closed", "open"],
        ["closed", "closed"],
    ]
    assert states[2]["T-1"]["log"][0].startswith("closed: the customer")
    assert "no expected state" in cli("diff", "inspect/lost/2").out
    assert "T-1 is closed" in cli("show", "inspect/lost/2").out


@pytest.mark.parametrize("lost", ["seeding", "a call's changes", "events"])
def test_inspect_states_that_cannot_be_placed_are_not_invented(cli, lost):
    log = json.loads(unpacked("inspect.json.gz"))
    (sample,) = log["samples"] = [s for s in log["samples"] if (s["id"], s["epoch"]) == ("lost", 1)]
    changes = [event for event in sample["events"] if event["event"] == "store"]
    gone = {"seeding": changes[:1], "a call's changes": changes[1:2], "events": sample["events"]}[lost]
    sample["events"] = [event for event in sample["events"] if event not in gone]
    assert "only the last state" in cli("import", write("log.json", log)).err
    assert cli.json("state", "log/lost/1") == sample["store"]
    assert "only the last" in cli("state", "log/lost/1", "--step", 0, code=2).err


def test_an_older_eval_is_deflated_and_may_be_unfinished(cli):
    log = json.loads(unpacked("inspect.json.gz"))
    with zipfile.ZipFile("old.eval", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("_journal/start.json", json.dumps({"eval": log["eval"]}))
        zipped.writestr("samples/../../a.json", json.dumps(log["samples"][1]))
    assert "samples may be missing" in cli("import", "old.eval").err
    assert cli.json("report")["passed"] == 1
    assert "cut off" in cli("import", write("cut.eval", Path("old.eval").read_bytes()[:-30]), code=2).err


@pytest.mark.parametrize("layout", ["one file", "sorted keys", "folder"])
def test_tau2_results(cli, layout):
    results = tau2_results()
    if layout == "folder":
        Path("simulations").mkdir()
        for number, simulation in enumerate(results.pop("simulations")):
            write(f"simulations/{number}.json", simulation)
    cli("import", write("results.json", json.dumps(results, sort_keys=layout == "sorted keys")))
    assert [t["verdict"] for t in cli.json("trials")] == ["fail", "pass", "fail", "error"]
    shown = first_shown(cli)
    assert [step["tool"] for step in shown["steps"]] == ["set_status"]
    assert [found["kind"] for found in shown["discrepancies"]] == ["check", "unsaid"]
    assert (shown["model"], shown["system"], shown["input_tokens"]) == ("scripted", "Care.", 7)
