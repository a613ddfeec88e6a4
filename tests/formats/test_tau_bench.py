import json
import os
from pathlib import Path

import pytest

from recorder.review.trial_reader import TrialReader
from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.store.trials import each_trial, list_trials
from tests.formats.desk import BAD, GOOD, tau_trial, write

_CHECKOUT = {
    "__init__.py": "import a_package_that_is_not_installed",
    "envs/__init__.py": "import a_package_that_is_not_installed",
    "envs/desk/wiki.md": "Be careful.",
    "envs/desk/data/__init__.py": "def load_data(): return {'tickets': {'T-1': {'status': 'open'}}}",
    "envs/desk/tasks_test.py": """
from types import SimpleNamespace as Held
hold = Held(name="set_status", kwargs={"id": "T-1", "status": "on_hold"})
leave = Held(name="transfer_to_human_agents", kwargs={})
TASKS = [Held(instruction="Ask.", actions=[hold], outputs=[]),
         Held(instruction="Insist.", actions=[leave, hold], outputs=["1000"])]
""",
    "envs/desk/tools/__init__.py": """
def tool(name, invoke):
    info = {"function": {"name": name, "description": name, "parameters": {"type": "object"}}}
    return type(name, (), {"invoke": staticmethod(invoke), "get_info": staticmethod(lambda: info)})

def set_status(data, id, status):
    if id not in data["tickets"]:
        return "Error: no such ticket"
    data["tickets"][id]["status"] = status
    return "ok"

ALL_TOOLS = [tool("set_status", set_status), tool("get_ticket", lambda data, id: str(data["tickets"][id])),
             tool("transfer_to_human_agents", lambda data: "Transferred")]
""",
}


def suite_on(checkout, domain):
    environment = {"kind": "tau-bench", "checkout": str(checkout), "domain": domain}
    return write("suite.yaml", {"name": domain, "environment": environment})


@pytest.fixture
def tiny_suite(cli):
    for name, text in _CHECKOUT.items():
        (file := Path("checkout/tau_bench", name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return suite_on("checkout", "desk")


def test_a_checkout_supplies_tools_data_policy_and_tasks(cli, tiny_suite):
    assert cli.json("run", tiny_suite, "--model", "scripted/reference", "--repeats", 2)["passed"] == 4
    moves = [
        {"tool": "get_ticket", "args": {"id": "T-9"}},
        {"tool": "set_status", "args": {"id": "T-9", "status": ""}},
    ]
    write("script.json", {"1": [*moves, {"tool": "transfer_to_human_agents"}, *GOOD]})
    cli("run", tiny_suite, "--model", "scripted/script.json", "--task", 1, "--name", "wrong")
    shown = cli.json("show", "wrong/1/1")
    assert [step["error"] for step in shown["steps"]] == ["Error: 'T-9'", "Error: no such ticket", None]
    assert [found["kind"] for found in shown["discrepancies"]] == ["missing", "unsaid"]
    assert (shown["system"], shown["silent"]) == ("Be careful.", True)


def test_a_log_is_replayed_on_a_checkout(cli, tiny_suite):
    cli("import", write("log.json", [tau_trial(BAD), tau_trial(GOOD, 1)]), "--suite", tiny_suite)
    assert [(t["verdict"], t["disputed"]) for t in cli.json("trials")] == [("fail", False), ("pass", False)]


def test_a_wrong_checkout_is_refused(cli, tiny_suite):
    log = write("log.json", [tau_trial(BAD)])
    write("checkout/tau_bench/envs/desk/data/__init__.py", "raise OSError('no data')")
    assert "cannot be loaded: OSError: no data" in cli("import", log, "--suite", tiny_suite, code=2).err
    assert "is it a checkout" in cli("import", log, "--suite", suite_on("checkout", "hotel"), code=2).err
    assert not Path("trialscope.db").exists()


def test_the_published_log_gives_the_published_figures(cli, shared_data):
    cli("import", shared_data / "tau-bench/gpt-4o-airline.json")
    report = cli.json("report")
    assert (report["model"], report["trials"], report["silent_failures"]) == ("gpt-4o", 200, 82)
    assert [round(report["pass_all"][k], 3) for k in "1234"] == [0.420, 0.273, 0.220, 0.200]
    with Store() as store:
        trial = next(each_trial(store, run := find_run(store), list_trials(store, run)))
    assert [move["tool"] for move in trial.task.checks.outcomes[0].reference] == ["book_reservation"]


@pytest.mark.timeout(600)
def test_a_replay_of_the_published_log_agrees_with_it(cli, shared_data):
    if not (checkout := os.environ.get("TAU_BENCH_CHECKOUT")):
        pytest.skip("set TAU_BENCH_CHECKOUT to a checkout of sierra-research/tau-bench")
    cli("import", shared_data / "tau-bench/gpt-4o-airline.json", "--suite", suite_on(checkout, "airline"))
    with Store() as store:
        trials = list(each_trial(store, run := find_run(store), list_trials(store, run)))
    assert [t.summary.verdict for t in trials] == [t.summary.source_verdict for t in trials]
    assert (len(trials), sum(t.summary.silent for t in trials)) == (200, 82)
    differing = [step for trial in trials for step in trial.steps if step.returned.replayed is not None]
    assert [step.called.tool for step in differing] == ["get_user_details"] * 120
    assert all("province" in step.returned.result for step in differing)

    def records(found):
        return sorted({"/".join(each.path.split("/")[:3]) for each in found if each.path})

    by_place = {(trial.summary.task, trial.summary.repeat): trial for trial in trials}
    answers = (shared_data / "tau-bench/replay-answers.jsonl").read_text().splitlines()
    assert len(answers) == 100
    for answer in map(json.loads, answers):
        trial = by_place[answer["task"], answer["repeat"]]
        reader, found = TrialReader(trial), trial.judgement.discrepancies
        written = {str(n): records(reader.against_previous(n)) for n in range(1, len(trial.steps) + 1)}
        assert {step: paths for step, paths in written.items() if paths} == answer["records_written_by_step"]
        assert records(found) == answer["records_unlike_expected"]
        assert [each.expected for each in found if each.kind == "unsaid"] == answer["unsaid"]


def test_text_that_comes_with_a_call_never_reached_the_user(cli, tiny_suite):
    beside = tau_trial(GOOD, task=1)
    beside["traj"][2]["content"] = "It costs 1,000."
    cli(
        "import", write("log.json", [beside, tau_trial(GOOD, 1, 1, "It costs 1,000.")]), "--suite", tiny_suite
    )
    assert [t["verdict"] for t in cli.json("trials")] == ["fail", "pass"]
    assert "It costs 1,000." in cli("show", "log/1/1").out
