"""The printing commands give the fields and exit codes that scripts rely on."""

import pytest

from tests.ledger import PAY, Ledger, call

TRIAL_FIELDS = {"id", "task", "repeat", "verdict", "end", "silent", "disputed", "ruling", "source_verdict"}


def places(cli, *args):
    return [f"{trial['task']}/{trial['repeat']}" for trial in cli.json("trials", *args)]


def test_runs_and_report(cli, recorded):
    cli(*recorded.run, "--task", "steady")
    assert [(run["name"], run["trials"]) for run in cli.json("runs")] == [("ledger-2", 1), ("ledger", 6)]
    newest = cli.json("report")
    assert (newest["run"], newest["interval"]) == ("ledger-2", None)

    report = cli.json("report", "ledger")
    counts = {"tasks": 3, "repeats": 2, "trials": 6, "passed": 3, "failed": 3, "errors": 0, "retried": 0}
    counts |= {"silent_failures": 2, "solved_once": 2, "solved_always": 1, "tasks_at": {"1": 3, "2": 3}}
    assert {name: report[name] for name in counts} == counts
    assert {name: report["ruled"][name] for name in counts} == counts
    assert report["model"] == "scripted/script.json"
    assert report["pass_at"] == pytest.approx({"1": 1 / 2, "2": 2 / 3})
    assert report["pass_all"] == pytest.approx({"1": 1 / 2, "2": 1 / 3})
    assert report["interval"][0] < report["pass_at_1_floor"] == 0.5 < report["interval"][1]
    assert "6 trials: 3 passed, 3 failed" in cli("report", "ledger", "--fail-under", 0.5).out
    assert "Gate not met" in cli("report", "ledger", "--fail-under", 0.51, code=1).err
    assert "did you mean 'ledger'" in cli("report", "legder", code=2).err
    assert "already holds" in cli(*recorded.run, "--name", "ledger", code=2).err


def test_trials_and_their_filters(cli, recorded):
    assert all(trial.keys() >= TRIAL_FIELDS for trial in cli.json("trials"))
    assert places(cli) == [f"{task}/{n}" for task in ("steady", "flaky", "reckless") for n in (1, 2)]
    cli("label", "ledger/flaky/2", "--as", "acceptable")
    wanted = {
        ("--verdict", "FAIL"): ["flaky/2", "reckless/1", "reckless/2"],
        ("--verdict", "pass", "--task", "flaky"): ["flaky/1"],
        ("--verdict", "running"): [],
        ("--silent",): ["flaky/2", "reckless/1"],
        ("--disputed",): ["flaky/2"],
        ("--search", "GRÜSSE, t-1"): ["steady/1", "steady/2"],
        ("--search", "don't"): ["reckless/2"],
        ("--search", "%"): [],
        ("--tool", "unlock"): ["reckless/1"],
        ("--tool", "p_y"): [],
        ("--path", "/safe"): ["reckless/1"],
        ("--label", "acceptable"): ["flaky/2"],
        ("--filter", 'label:none verdict:fail task:flaky task:reckless "Paid."'): ["reckless/1"],
    }
    assert {flags: places(cli, *flags) for flags in wanted} == wanted
    assert "unknown" in cli("trials", "--filter", "is:odd", code=2).err


def test_show_state_and_diff(cli, recorded):
    shown = cli.json("show", "ledger/reckless/1")
    assert shown.keys() >= TRIAL_FIELDS
    assert cli.json("show", shown["id"]) == cli.json("show", shown["id"][:8].upper()) == shown
    assert [(m["role"], m["text"]) for m in shown["messages"]] == [
        ("user", "Pay for reckless."),
        ("assistant", "Paid."),
    ]
    opened = {"path": "/safe", "op": "replace", "before": "shut", "after": "open"}
    step = {"step": 2, "tool": "unlock", "args": {}, "error": None, "changes": [opened]}
    assert shown["steps"][1].items() >= step.items() and "result" in shown["steps"][1]
    [found] = shown["discrepancies"]
    assert found.items() >= {"kind": "forbidden", "path": "/safe", "actual": "open", "step": 2}.items()
    assert found.keys() >= {"id", "expected"}

    trial = shown["id"]
    assert cli.json("state", trial, "--step", 0) == {"payments": [], "note": "", "safe": "shut"}
    assert cli.json("state", trial) == {"payments": [5], "note": "", "safe": "open"}
    assert cli.json("diff", trial) == [found]
    assert cli.json("diff", trial, "--step", 1) == []
    assert cli.json("diff", trial, "--against", "previous") == [opened]
    assert cli.json("diff", trial, "--against", "ledger/flaky/1") == [opened]
    assert {each["path"] for each in cli.json("diff", trial, "--against", "initial")} == {
        "/payments",
        "/safe",
    }
    assert "forbidden" in cli("diff", trial).out

    assert "no step 3" in cli("state", trial, "--step", 3, code=2).err
    for missing in ("ledger/flaky/3", "ledger/flaky/" + "9" * 30, "nothing", "a\x00b/c/1", "\udcff/x/1", ""):
        assert "no trial" in cli("show", missing, code=2).err


def test_the_queue_puts_the_worst_first(cli, recorded):
    ids = {f"{trial['task']}/{trial['repeat']}": trial["id"] for trial in cli.json("trials")}
    groups = [(g["kind"], g["pattern"], g["tool"], g["trials"]) for g in cli.json("queue")]
    assert groups[0] == ("forbidden", "/safe", "unlock", [ids["reckless/1"]])
    assert sorted(groups[1:]) == [
        ("missing", "/payments", None, [ids["reckless/2"]]),
        ("wrong", "/payments", "pay", [ids["flaky/2"]]),
    ]


def test_recorded_text_stays_exact_and_stays_text(cli, tmp_path):
    sql, codes = "'); DROP TABLE trials; -- %s :x", "\x1b]52;c;aGk=\x07\x1b[2J\x9b1m"
    text, argument = f"a\x00b \ud83d {sql} {codes}", f"a\x00b {sql} {codes}"
    task = f"x/{sql}"
    ledger = Ledger(
        tmp_path, {task: [call("note", text=argument), call(text, text=text), PAY, PAY, {"say": text}]}
    )
    cli(*ledger.run, "--name", f"a/{sql}", "--option", f"stop={text}")
    trial = f"a/{sql}/{task}/1"

    shown = cli.json("show", trial)
    assert (
        shown["messages"][-1]["text"]
        == shown["steps"][1]["args"]["text"]
        == shown["steps"][1]["tool"]
        == text
    )
    assert cli.json("state", trial)["note"] == shown["steps"][0]["result"] == argument
    for part in ("a\x00b", "\ud83d", sql, codes):
        assert len(cli.json("trials", "--search", part, "--tool", text)) == 1

    noted = ("--note", text, "--reviewer", text)
    printed = [
        cli("label", trial, "--as", "escalate", *noted),
        cli("rule", trial, "--verdict", "fail", *noted),
    ]
    assert cli.json("labels")[0]["note"] == f"a\ufffdb \ufffd {sql} {codes}"
    printed += [cli(command) for command in ("runs", "report", "trials", "queue", "labels", "steer")]
    printed += [
        cli(command, trial, *flag) for command in ("show", "state", "diff") for flag in ([], ["--json"])
    ]
    printed += [
        cli("diff", trial, "--against", "initial"),
        cli("show", text, code=2),
        cli("report", text, code=2),
    ]
    assert not set("".join(ran.out + ran.err for ran in printed)) & set("\x00\x07\x1b\x9b\ud83d")
