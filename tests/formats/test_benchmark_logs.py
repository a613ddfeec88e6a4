"""What Inspect keeps only in its events, and the ways in which tau-bench's logs differ."""

import gzip
import json

import pytest

from tests.formats.desk import BAD, GOOD, LOGS, PROMPT, tau2_results, tau_trial, write, write_suite
from tests.formats.refunds import refund, steps, talk, trials_in


def inspect_log(name):
    return json.loads(gzip.decompress((LOGS / f"inspect-{name}.json.gz").read_bytes()))


def test_inspect_sub_agents_and_remote_tools_are_steps(cli):
    trials = {trial.task: trial for trial in trials_in(LOGS / "inspect-agents.json.gz")}
    assert [steps(trial)[-1] for trial in trials.values()] == [
        refund(7, "clerk"),
        refund(7, "clerk"),
        refund(7),
    ]
    assert [talk(trial) for trial in trials.values()] == [[task, "It is done."] for task in trials]
    cli("import", LOGS / "inspect-agents.json.gz")
    shown = cli.json("show", "inspect-agents/as_tool/1")
    assert [(step["tool"], len(step["changes"])) for step in shown["steps"]] == [("clerk", 0), ("refund", 1)]


def test_inspect_calls_that_the_messages_lack_are_steps(cli):
    log = inspect_log("limit")
    assert steps(trials_in(write("log.json", log))[0]) == [refund(1), refund(2)]
    del log["samples"][0]["messages"][1:3]  # as a compaction does
    assert steps(trials_in(write("log.json", log))[0]) == [refund(1), refund(2)]


def test_an_inspect_handoff_that_copies_its_calls_does_not_double_them(cli):
    log = inspect_log("agents")
    (sample,) = log["samples"] = [each for each in log["samples"] if each["id"] == "handoff"]
    inner = next(event for event in sample["events"] if event.get("function") == "refund")
    call = {name: inner[name] for name in ("id", "function", "arguments")}
    copies = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call["id"]}]
    sample["messages"][3:5] = copies
    assert steps(trials_in(write("log.json", log))[0])[1:] == [refund(7, "clerk")]
    sample["events"] = [event for event in sample["events"] if event["event"] != "model"]
    assert steps(trials_in(write("log.json", log))[0])[1:] == [refund(7, "clerk")]


@pytest.mark.parametrize(
    ("reason", "end"),
    [("max_tokens", "truncated"), ("model_length", "truncated"), ("content_filter", "refused")],
)
def test_inspect_says_why_the_model_stopped(cli, reason, end):
    log = inspect_log("agents")
    log["samples"][0]["output"]["choices"][0]["stop_reason"] = reason
    assert [trial.end for trial in trials_in(write("log.json", log))] == [end, "done", "done"]


def acting_in_text(moves, thought):
    messages = [
        {"role": "system", "content": "Policy\n#Available tools\n[]"},
        {"role": "user", "content": PROMPT},
    ]
    for move in [*moves, {"tool": "respond", "args": {"content": "It is on hold."}}]:
        action = json.dumps({"name": move["tool"], "arguments": move["args"]})
        answer = "###STOP###" if move["tool"] == "respond" else "API output: ok"
        messages += [
            {"role": "assistant", "content": f"{thought}Action:\n{action}"},
            {"role": "user", "content": answer},
        ]
    return {**tau_trial(moves), "traj": messages}


@pytest.mark.parametrize("thought", ["", "Thought:\nSay closed.\n"], ids=["act", "react"])
def test_tau_bench_agents_that_write_their_calls_as_text(cli, thought):
    log = write("log.json", [acting_in_text(GOOD, thought), acting_in_text(BAD, thought)])
    cli("import", log, "--suite", write_suite(says=["on hold"]))
    assert [(t["verdict"], t["disputed"]) for t in cli.json("trials")] == [("pass", False), ("fail", False)]
    trial = trials_in(log)[0]
    assert talk(trial) == [PROMPT, "It is on hold.", "###STOP###"]
    assert trial.events[1].reasoning == ("Say closed." if thought else "")


def test_trial_numbers_that_follow_the_task_are_one_repeat_each(cli):
    cli("import", write("log.json", [tau_trial(GOOD, trial=task, task=task) for task in (0, 4, 99)]))
    report = cli.json("report")
    assert (report["tasks"], report["repeats"], report["solved_always"]) == (3, 1, 3)
    gap = [tau_trial(GOOD, trial, task) for task, trial in [(0, 0), (0, 1), (1, 1)]]
    cli("import", write("gap.json", gap))
    assert [t["repeat"] for t in cli.json("trials", "gap")] == [1, 2, 2]


def test_the_difference_from_tau2s_own_figure_is_stated(cli):
    results = tau2_results()
    results["simulations"][0] |= {"termination_reason": "user_error", "reward_info": {"reward": 0.0}}
    said = cli("import", write("results.json", results)).err
    assert "1 of 2 pass" in said and "its own figure is 1 of 3" in said
    assert "scores it 0" in cli.json("trials")[0]["error"]


def test_an_action_that_a_tool_calling_agent_only_wrote_is_no_step(cli):
    trial = tau_trial([], reply='Action:\n{"name": "set_status", "arguments": {}}')
    trial["traj"].append({"role": "user", "content": "What?"})
    assert steps(trials_in(write("log.json", [trial]))[0]) == []
