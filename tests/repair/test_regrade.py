import asyncio

import pytest

from recorder.errors import BadInput
from recorder.repair.regrade import apply_regrade, preview_regrade
from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.store.trials import find_trial, load_trial
from recorder.suite.loading import load_suite
from tests.model_server import Answer, ByTurn, Fault, ModelServer
from tests.repair.scripts import add, script, served, verdicts

CLOSED_TOO = ("/tickets/T-1/status: on_hold", "/tickets/T-1/status: {$in: [on_hold, closed]}")


def flips(result):
    return [(flip["task"], flip["repeat"], flip["before"], flip["after"]) for flip in result["flips"]]


def test_flips_are_shown_and_earlier_gradings_and_labels_stay(cli, store_location, recorded, monkeypatch):
    monkeypatch.setenv("TRIALSCOPE_STORE", store_location)
    helpdesk = recorded("helpdesk")
    cli("label", "helpdesk/late-parcel/1", "--as", "check_wrong")
    labels, before = cli.json("labels"), cli.json("trials")
    helpdesk.replace(*CLOSED_TOO)
    preview = cli.json("regrade", "helpdesk", "--suite", helpdesk, "--dry-run")
    assert cli.json("trials") == before
    result = cli.json("regrade", "helpdesk", "--suite", helpdesk)
    assert flips(result) == flips(preview) == [("late-parcel", n, "fail", "pass") for n in (1, 3)]
    report = cli.json("report")
    assert (report["passed"], report["grading"], report["review"]["disputed"]) == (13, 2, 0)
    assert {name: report[name] for name in result["after"]} == result["after"]
    assert cli.json("labels") == labels
    with Store(store_location) as store:
        first = load_trial(store, find_trial(store, "helpdesk/late-parcel/1"), grading=1)
    assert [found.path for found in first.judgement.discrepancies] == ["/tickets/T-1/status"]


@pytest.mark.parametrize("name", ["helpdesk", "shop", "cms"])
def test_an_unchanged_suite_changes_nothing_and_needs_no_environment(cli, recorded, name):
    suite = recorded(name)
    before = cli.json("trials"), cli.json("queue")
    (suite.folder / "tools.py").unlink()
    result = cli.json("regrade", name)
    assert (result["changed"], result["references_run"]) == (0, 0)
    assert "initial state was not compared" in result["notes"][0]
    assert (cli.json("trials"), cli.json("queue")) == before


def test_only_a_changed_reference_is_run(cli, recorded):
    shop = recorded("shop")
    shop.replace("{tool: cancel_order, args: {id: O-103}}", "{tool: get_order, args: {id: O-103}}")
    shop.replace("{order: O-101, amount: 12}}", "{order: O-101, amount: 11}}")  # one outcome of two
    result = cli.json("regrade", "shop")
    assert result["references_run"] == 2
    assert {(task, after) for task, _, _, after in flips(result)} == {("cancel-order", "fail")}


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("suite.yaml", "I think that I", "I", "its prompt has changed"),
        ("policy.md", "You", "Thou", "its system prompt has changed"),
        ("state.json", "desk lamp", "floor lamp", "its initial state, at /"),
        ("suite.yaml", "says: [T-5]", "state: {/tickets/T-5/status: x}", "/tickets/T-5/status"),
        ("suite.yaml", "says: [T-5]", "user: {turns: [Hello]}", "`turns`"),
        ("suite.yaml", "id: merge-duplicates", "id: merge", "has no task 'merge-duplicates'"),
        ("suite.yaml", "tool: merge_tickets", "tool: merge_tikets", "which is no tool"),
        ("suite.yaml", "says: [T-5]", "checks: ['own.py:crashes']", "crashed at own.py"),
    ],
)
def test_a_refusal_at_any_task_stores_nothing(cli, helpdesk, file, old, new, named):
    before = cli.json("report"), cli.json("trials")
    (helpdesk.folder / "own.py").write_text("def crashes(final):\n    return 1 / 0\n")
    helpdesk.replace(*CLOSED_TOO)
    helpdesk.replace(old, new, file)
    assert named in cli("regrade", "helpdesk", code=2).err
    assert (cli.json("report"), cli.json("trials")) == before


def test_a_ruling_is_reopened_only_if_its_discrepancies_change(cli, helpdesk):
    for trial in ("late-parcel/1", "reassign/2"):
        cli("rule", f"helpdesk/{trial}", "--verdict", "fail", "--note", "It is wrong.")
    helpdesk.replace(*CLOSED_TOO)
    cli("regrade", "helpdesk")
    assert [(t["task"], t["ruling"]) for t in cli.json("trials", "--disputed")] == [("late-parcel", "fail")]


def test_changed_effects_change_silent(cli, counter):
    cli("run", counter, "--model", script("s", three=[{"tool": "look"}]))
    assert cli.json("report")["silent_failures"] == 0
    counter.replace("effect: read", "effect: idempotent")
    assert "Silent failures: 0 -> 1" in cli("regrade", "counter").out
    assert cli.json("trials")[0]["silent"]


def test_custom_checks_run_again_and_a_rubric_is_carried_over(cli, counter):
    (counter.folder / "own.py").write_text("def few(steps):\n    return len(steps) < 2\n")
    counter.append("    checks: ['own.py:few']\n    rubric: [It is polite.]\n")
    model = script("s", three=[add(1), add(2), {"say": "Done."}])
    with ModelServer([Answer("Curt.\nFAILS")]) as judge:
        cli("run", counter, "--model", model, "--judge-model", "openai/j", "--judge-base-url", judge.url)

    def failed():
        return {found["expected"] for found in cli.json("show", "counter/three/1")["discrepancies"]}

    assert failed() == {"own.py:few", "It is polite."}
    counter.replace("< 2", "< 30", "own.py")
    assert "carried over" in cli("regrade", "counter").out
    assert failed() == {"It is polite."}
    counter.replace("It is polite.", "It is brief.")
    for _ in range(2):
        assert "No model has judged the new rubric statement 'It is brief.'" in cli("regrade", "counter").out
    assert failed() == set()


def test_an_error_stays_an_error_and_resume_uses_the_new_checks(cli, counter):
    with ModelServer([Fault(500), Answer("Nothing to do.")]) as server:
        cli("run", counter, *served(server), "--retries", 0, code=1)
        counter.replace("{/count: 3}", "{}")
        assert cli.json("regrade", "counter")["flips"] == []
        assert cli.json("resume", "counter")["passed"] == 1
    assert cli.json("regrade", "counter")["judged"] == 1


def test_trials_with_no_state_keep_their_verdict(cli, counter):
    talk = '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]'
    (counter.folder / "log.json").write_text(f'[{{"task_id": "three", "reward": 1, "traj": {talk}}}]')
    cli("import", "log.json", "--name", "log")
    assert "--suite" in cli("regrade", "log", code=2).err
    assert "keep their verdict: 1" in cli("regrade", "log", "--suite", counter).out
    assert verdicts(cli, "log") == {"three/1": "pass"}


def test_a_stale_preview_is_not_stored(cli, counter):
    with ModelServer(ByTurn([Answer("No.")])) as server:
        cli("run", counter, *served(server))
    with Store(None) as store:
        preview = asyncio.run(preview_regrade(store, find_run(store), load_suite(counter.file)))
        apply_regrade(store, preview)
        with pytest.raises(BadInput, match="changed while"):
            apply_regrade(store, preview)


def test_an_export_keeps_every_grading(cli, helpdesk):
    helpdesk.replace(*CLOSED_TOO)
    helpdesk.replace("merge_tickets: {effect: idempotent}", "merge_tickets: {effect: read}")
    cli("regrade", "helpdesk")
    cli("export", "--format", "jsonl", "-o", "run.jsonl")
    cli("import", "run.jsonl", "--store", "copy.db")
    for command in (("trials",), ("compare", "helpdesk@1", "helpdesk")):
        assert cli.json(*command, "--store", "copy.db") == cli.json(*command)
