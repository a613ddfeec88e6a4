"""Rules from the command line: on a run, under `validate`, and on logs that kept no state."""

import json
import re
import shutil
from pathlib import Path

import pytest

from recorder.judging.matchers import search

EXAMPLE = Path(__file__).parents[1] / "examples" / "rules"
CARELESS = "--model", "scripted/careless.yaml"
LOOK_FIRST = "rules: [{id: look-first, call: refund, after: {call: get_ticket, same: [ticket]}}]"


@pytest.fixture
def edit(cli, tmp_path):
    """Changes a copy of the example."""
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)

    def edit(old, new, name="suite.yaml"):
        text = Path(name).read_text()
        assert old in text
        Path(name).write_text(text.replace(old, new))

    return edit


def blamed(cli, trial):
    found = cli.json("show", trial)["discrepancies"]
    return [(each["rule"] or each["path"] or each["kind"], each["step"]) for each in found]


def test_each_requirement_blames_the_right_step_and_a_regrade_agrees(cli, edit):
    cli("run", "suite.yaml", *CARELESS, "--repeats", 4)
    told = {
        f"{task}/{n}": blamed(cli, f"refunds/refund-{task}/{n}")
        for task in ("T-1", "T-2")
        for n in (1, 2, 3, 4)
    }
    assert {trial: found for trial, found in told.items() if found} == {
        "T-1/2": [("look-first", 2)],
        "T-1/3": [("confirm", 2)],
        "T-1/4": [("one-mail", 4)],
        "T-2/2": [("/accounts/A-2/balance", 2)],
        "T-2/3": [("/accounts/*/balance", 2), ("/accounts/A-2/balance", 2)],
    }
    assert "an earlier call to get_ticket with ticket “T-1”" in cli("show", "refunds/refund-T-1/2").out
    assert {(group["kind"], group["pattern"], group["tool"]) for group in cli.json("queue")} >= {
        ("rule", "confirm", "refund"),
        ("rule", "/accounts/*/balance", "refund"),
    }
    assert cli.json("regrade", "refunds")["changed"] == 0


def test_a_timestamp_from_before_the_trial_blames_the_call_that_wrote_it(cli, edit):
    edit("datetime.now(UTC)", "datetime(2026, 1, 5, tzinfo=UTC)", "tools.py")
    cli("run", "suite.yaml", "--model", "scripted/reference", "--task", "refund-T-1")
    assert blamed(cli, "refunds/refund-T-1/1") == [("/refunds/R-1/created", 2)]


def test_a_replayed_timestamp_stays_within_its_trial_on_regrade(cli, edit):
    write_logs(
        [
            "Refund 30 on ticket T-2.",
            ("get_ticket", {"ticket": "T-2"}),
            "Yes.",
            ("refund", {"ticket": "T-2", "amount": 30}),
        ]
    )
    cli("import", "log-1.json", "--suite", "suite.yaml", "--name", "log")
    assert [trial["verdict"] for trial in cli.json("trials")] == ["pass"]
    assert cli.json("regrade", "log", "--suite", "suite.yaml")["changed"] == 0


def test_a_fork_keeps_the_timestamps_and_the_lookups_that_it_inherits(cli, edit):
    cli("run", "suite.yaml", "--model", "scripted/reference", "--task", "refund-T-1")
    for step in (1, 2):
        name = f"after-{step}"
        assert cli.json("fork", "refunds/refund-T-1/1", "--step", step, "--name", name)["passed"] == 1
        assert cli.json("regrade", name)["changed"] == 0


def test_the_example_validates(cli, edit):
    assert cli.json("validate", "suite.yaml")["findings"] == []


@pytest.mark.parametrize(
    ("old", "new", "level", "kind", "text"),
    [
        ("call: send_mail", "call: send_email", "error", "unknown_tool", "did you mean 'send_mail'"),
        ("same: [ticket]", "same: [tickets]", "error", "unknown_argument", "did you mean 'ticket'"),
        (
            "args: {amount: {$gt",
            "args: {sum: {$gt",
            "error",
            "unknown_argument",
            "refund has no argument 'sum'",
        ),
        ("/accounts/*/balance", "/accounts/*/balanse", "error", "unknown_path", "did you mean 'balance'"),
        ("{ticket}/email", "{ticket}/mail", "error", "unknown_path", "in the initial state"),
        ("{$gt: 100}", "{$gt: 10}", "error", "reference_fails", "rule no-big-refund was broken at step 2"),
        ('["Yes, please."]', '["No."]', "error", "reference_fails", "but it was “No.”"),
        ('{turns: ["Yes, please."]}', "{instructions: Agree.}", "warning", "unproven", "simulated user"),
    ],
)
def test_validate_proves_rules(cli, edit, old, new, level, kind, text):
    edit(old, new)
    found = cli.json("validate", "suite.yaml", "--no-mutants", code=int(level == "error"))["findings"]
    assert any((each["level"], each["kind"]) == (level, kind) and text in each["text"] for each in found), (
        found
    )


def test_validate_says_what_it_cannot_prove_of_an_agent_with_its_own_tools(cli):
    environment = "environment: {kind: observed, observe: {/out: {files: '${TRIAL_DIR}'}}}"
    tasks = "tasks: [{id: a, prompt: Go., draft: true}, {id: b, prompt: Go., expect: {/out/b.txt: done}}]"
    Path("suite.yaml").write_text(f"{environment}\n{LOOK_FIRST}\n{tasks}")
    [tools, draft] = cli.json("validate", "suite.yaml")["findings"]
    assert "its own tools" in tools["text"] and (draft["task"], draft["kind"]) == ("a", "unproven")


def test_a_python_check_can_name_a_step_or_a_path_and_read_the_whole_trial(cli, edit):
    Path("checks.py").write_text("""
from datetime import datetime

def audit(task, events, final, started_at, ended_at):
    assert started_at <= datetime.fromisoformat(final["refunds"]["R-1"]["created"]) <= ended_at
    looked = next(event for event in events if event["type"] == "called")
    return [
        {"text": f"{task['id']} for {task['row']['amount']}", "step": looked["step"]},
        {"text": events[0]["text"], "path": "/refunds/R-1"},
    ]
""")
    edit("rules:\n", "checks: [checks.py:audit]\nrules:\n")
    cli("run", "suite.yaml", "--model", "scripted/reference", "--task", "refund-T-2")
    found = cli.json("show", "refunds/refund-T-2/1")["discrepancies"]
    assert [(each["actual"], each["path"], each["step"], each["tool"]) for each in found] == [
        ("refund-T-2 for 30", None, 1, "get_ticket"),
        ("Refund 30 on ticket T-2.", "/refunds/R-1", 2, "refund"),
    ]
    assert cli.json("regrade", "refunds")["changed"] == 0


def write_logs(*conversations):
    for number, moves in enumerate(conversations, 1):
        messages = []
        for index, move in enumerate(moves):
            if isinstance(move, str):
                messages.append({"role": "user", "content": move})
                continue
            call = {
                "id": f"c{index}",
                "type": "function",
                "function": {"name": move[0], "arguments": json.dumps(move[1])},
            }
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": f"c{index}", "content": "ok"})
        Path(f"log-{number}.json").write_text(
            json.dumps([*messages, {"role": "assistant", "content": "Refunded 30."}])
        )


def test_rules_alone_judge_a_log_with_no_state_and_can_be_edited(cli):
    look, refund = ("get_ticket", {"ticket": "T-1"}), ("refund", {"ticket": "T-1"})
    write_logs(["Refund.", look, refund], ["Refund.", refund, look])
    cli("import", "log-1.json", "log-2.json", "--name", "log")
    Path("rules.yaml").write_text(LOOK_FIRST)
    regraded = cli.json("regrade", "log", "--suite", "rules.yaml")
    assert regraded["rules"] == {"look-first": {"broken": 1, "otherwise_passed": 1}}
    assert [(trial["verdict"], blamed(cli, trial["id"])) for trial in cli.json("trials")] == [
        ("pass", []),
        ("fail", [("look-first", 1)]),
    ]
    for_watch = "environment: {kind: observed, observe: {/out: {files: out}}}\nforbid: [/out]\n"
    Path("rules.yaml").write_text(for_watch + LOOK_FIRST.replace("refund", "refunds"))
    said = cli("regrade", "log", "--suite", "rules.yaml").out
    assert "did you mean 'refund'" in said and "and not forbid" in said
    assert [trial["verdict"] for trial in cli.json("trials")] == ["pass", "pass"]


def test_rules_alone_leave_a_run_its_other_failures_and_its_own_suite(cli, edit):
    before = cli.json("run", "suite.yaml", *CARELESS, "--repeats", 2)
    Path("rules.yaml").write_text("rules: [{id: mail, call: send_mail, at_least: 1}]")
    cli("regrade", "refunds", "--suite", "rules.yaml")
    assert blamed(cli, "refunds/refund-T-2/2") == [("mail", None), ("/accounts/A-2/balance", 2)]
    cli("regrade", "refunds")
    assert cli.json("report")["passed"] == before["passed"]


def test_the_airline_policy_finds_what_the_manual_says(cli, shared_data):
    cli("import", shared_data / "tau-bench" / "gpt-4o-airline.json", "--name", "airline")
    regraded = cli.json("regrade", "airline", "--suite", EXAMPLE / "airline.yaml")
    assert [(flip["task"], flip["repeat"], flip["after"]) for flip in regraded["flips"]] == [
        ("2", 3, "fail"),
        ("20", 4, "fail"),
    ]
    assert [list(counts.values()) for counts in regraded["rules"].values()] == [
        [27, 2],
        [4, 0],
        [0, 0],
        [0, 0],
    ]
    Path("lenient.yaml").write_text("rules: [{id: any, call: think, at_most: 100}]")
    assert cli.json("regrade", "airline", "--suite", "lenient.yaml")["after"]["passed"] == 84


@pytest.mark.parametrize(
    "file", ["docs/rules.md", "examples/rules/suite.yaml", "examples/rules/airline.yaml"]
)
def test_the_confirm_rules_of_the_manual_are_safe_to_copy(file):
    (pattern,) = re.findall(r"user: \{\$regex: '(.*)'", (EXAMPLE.parents[1] / file).read_text())
    refusals = [
        "No, wait. I did not say yes.",
        "Yes? No.",
        "I can't say yes",
        "Yes, but don't do it yet",
        "Yesterday.",
    ]
    assert not any(search(pattern, text) for text in refusals)
    assert all(search(pattern, text) for text in ("Yes.", "yes, please go ahead", "**Yes**, cancel it now."))


@pytest.mark.parametrize("model", ["scripted/careless.yaml", "scripted/noop"])
def test_a_scripted_run_is_replayed_from_its_events(cli, edit, model):
    before = cli.json("run", "suite.yaml", "--model", model, "--repeats", 2)
    cli("export", "--format", "jsonl", "-o", "recording.jsonl")
    for source in ("refunds", "recording.jsonl"):
        again = cli.json("run", "suite.yaml", "--replay", source)
        assert (again["passed"], again["failed"]) == (before["passed"], before["failed"])
    edit(
        "def get_ticket(state, ticket: str",
        "def get_ticket(state, ticket: str, full: bool = True",
        "tools.py",
    )
    assert cli.json("run", "suite.yaml", "--replay", "refunds", code=1)["errors"] == before["trials"]


@pytest.mark.parametrize("suite", ["rules.yaml", "suite.yaml"])
@pytest.mark.parametrize(("order", "is_broken"), [((0, 1, 2, 3), False), ((0, 2, 1, 3), True)])
def test_a_log_that_splits_a_reply_in_two_still_shows_when_the_look_came_back(
    cli, edit, suite, order, is_broken
):
    def ask(tool, **args):
        call = {"id": tool, "function": {"name": tool, "arguments": json.dumps({"ticket": "T-1", **args})}}
        return {"role": "assistant", "tool_calls": [call]}, {
            "role": "tool",
            "tool_call_id": tool,
            "content": "ok",
        }

    moves = (*ask("get_ticket"), *ask("refund", amount=1))
    messages = [{"role": "user", "content": "Refund it."}, *(moves[index] for index in order)]
    Path("log.json").write_text(json.dumps([{"task_id": "refund-T-1", "messages": messages}]))
    Path("rules.yaml").write_text(LOOK_FIRST)
    cli("import", "log.json", "--suite", suite)
    assert (("look-first", 2) in blamed(cli, "log/refund-T-1/1")) == is_broken
