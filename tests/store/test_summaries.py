"""Tags, runs side by side, the queue by why, and summaries for a pull request."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from recorder.formats.exporters.markdown import code, code_block, prose, table
from recorder.review.statistics import latency_of
from tests.store.conftest import on_sqlite
from tests.store.stockroom import count

NASTY = "@all | `x` <img src=x> [a](http://x.test)\n# b \\| *c*"
_MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


def test_tags_select_trials_and_part_a_report(cli, stockroom):
    stockroom.run("one", wrong=["b2"], moves={"c3": []})
    assert {trial["task"] for trial in cli.json("trials", "--tag", "small")} == {"a1", "b2"}
    assert len(cli.json("trials", "--filter", "tag:fragile tag:large")) == 4
    assert cli.json("trials", "--tag", "smal") == []
    assert [group["kind"] for group in cli.json("queue", "--filter", "tag:large")] == ["missing"]
    cli("label", "one/b2/1", "--as", "check_wrong")
    assert [len(cli.json("trials", "--disputed", "--tag", tag)) for tag in ("small", "large")] == [1, 0]
    report = cli.json("report", "--by", "tag")
    by_tag = report.pop("by_tag")
    figures = {
        tag: (r["tasks"], r["passed"], r["pass_at"]["1"], r["review"]["reviewers"])
        for tag, r in by_tag.items()
    }
    assert figures == {"fragile": (1, 0, 0, 1), "large": (1, 0, 0, 0), "small": (2, 2, 0.5, 1)}
    assert report == cli.json("report") and by_tag["small"].keys() == report.keys()
    assert report["seconds"] == latency_of(trial["seconds"] for trial in cli.json("trials"))._asdict()
    assert "fragile" in cli("report", "--by", "tag").out


def test_percentiles_interpolate_and_skip_what_is_unknown():
    assert latency_of([None, *range(11)]) == (5, 9.5)
    assert (latency_of([3.0]), latency_of([None])) == ((3, 3), (None, None))


@on_sqlite
def test_three_runs_side_by_side_and_the_gate_on_broken_tasks(cli, stockroom):
    stockroom.run("one", wrong=["c3"])
    stockroom.run("two", "--task", "a1", "--task", "c3")
    stockroom.run(
        "three", wrong=["a1"], moves={"b2": [count("b2", 5), {"tool": "unlock", "args": {"text": NASTY}}]}
    )
    runs = "one", "two", "three"
    found = cli.json("compare", *runs, "--max-broken", 2)
    assert found["runs"] == [cli.json("report", run) for run in runs]
    assert (found["broken"], found["fixed"]) == (["a1", "b2"], ["c3"])
    assert [each and each["passed"] for each in found["by_task"]["b2"]] == [2, None, 0]
    assert [each["passed"] for each in found["by_tag"]["small"]] == [4, 2, 0]
    assert [each["pass_at_1"] for each in found["columns"]] == [0.5, 1, 0.5]
    assert "a1, b2" in cli("compare", *runs, "--max-broken", 1, code=1).err
    cli("compare", *runs, "--max-broken", 0, "--tag", "large")
    assert cli.json("compare", *runs, "--max-broken", 0, "--tag", "fragile", code=1)["broken"] == ["b2"]
    assert "no task" in cli("compare", *runs, "--max-broken", 0, "--tag", "typo", code=2).err
    assert "could not judge 1 task" in cli("compare", "one", "two", "--max-broken", 0).err
    cli("compare", "one", code=2)
    cli("compare", *runs, "--markdown", "--json", code=2)

    for command in (["compare", *runs], ["report", "--by", "tag"]):
        text = cli(*command, "--markdown").out
        assert "`/stock/a1`" in text and 'count `{"' in text and "now `7`, expected `5`" in text
        inline = [child for token in _MARKDOWN.parse(text) for child in token.children or ()]
        assert {child.type for child in inline} == {"text", "code_inline"}
        assert {child.type for child in inline if "@all" in child.content} == {"code_inline"}

    before = cli.json("report", "three")
    cli("regrade", "three", "--suite", stockroom.write_suite(task={"expect": {}, "allow": ["/stock"]}))
    old, new = cli.json("compare", "three@1", "three")["runs"]
    assert [old[name] for name in ("failed", "silent_failures")] == [
        before["failed"],
        before["silent_failures"],
    ]
    assert (old["failed"], new["failed"]) == (4, 2)


@given(st.text(st.sampled_from("a1 `|\\*_<>&[]()!#@-.~:\n"), min_size=1).filter(str.strip))
def test_any_text_stays_text_in_markdown(text):
    for written in (prose(text), code(text), f"## {prose(text)}", table(["x"], [[code(text)]])):
        inline = [token for token in _MARKDOWN.parse(written) if token.type == "inline"][-1]
        assert {child.type for child in inline.children} <= {"text", "code_inline"}
        assert "".join(child.content for child in inline.children).split() == text.split()
    [block] = _MARKDOWN.parse(code_block(text))
    assert block.content == f"{text}\n"


@on_sqlite
def test_the_queue_groups_by_why_and_the_report_names_rules_and_suspects(cli, stockroom):
    stockroom.run("one", wrong=["a1"])
    once = {"rules": [{"id": "count-once", "call": "count", "at_most": 1}]}
    stockroom.run("two", wrong=["a1"], moves={"b2": [count("b2", 5)] * 2, "c3": []}, suite=once)
    groups = cli.json("queue", "--by", "why")
    assert sorted(trial for group in groups for trial in group["trials"]) == sorted(
        trial["id"] for trial in cli.json("trials", "--verdict", "fail")
    )
    for group in groups:
        assert {trial["id"] for trial in cli.json("trials", "--why", group["kind"])} >= set(group["trials"])
    assert {trial["task"] for trial in cli.json("trials", "--filter", "why:broke_rule")} == {"b2"}
    assert re.search("count +agent +broke_rule +The agent broke a rule", cli("queue", "--by", "why").out)
    assert "why:typo" in cli("queue", "--filter", "why:typo", code=2).err

    assert ("rule", "count-once", "count") in [
        (g["kind"], g["pattern"], g["tool"]) for g in cli.json("queue")
    ]
    report = cli.json("report")
    assert report["broken_rules"] == {"count-once": 2} and "count-once" in cli("report", "--markdown").out
    assert [each["task"] for each in report["suspect_tasks"]] == ["a1"]


@on_sqlite
@pytest.mark.parametrize("form", [[], ["--markdown"]])
def test_no_figure_is_given_where_nothing_was_scored(cli, stockroom, form):
    lost = {"faults": [{"tool": "count", "call": 1, "kind": "lost_reply"}]}
    stockroom.run("one", suite={"task": lost, "tools": {"count": {"on_unknown": "hand_off"}}})
    printed = cli("report", "--by", "tag", *form).out
    assert "No trial was scored" in printed and "%" not in printed and "0 of" not in printed
    assert cli.json("report")["seconds"] == {"p50": None, "p95": None}
