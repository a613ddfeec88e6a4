import json

import pytest

from tests.model_server import Answer, Call, Fault
from tests.trial.shop import LOOK, ORDER, kinds, notes

LOST = [{"tool": "create_order", "kind": "lost_reply"}]
SLOW = """
    async def slow(state, write: bool = False):
        _sent("slow")
        if write:
            state["owner"] = "lee"
        await asyncio.sleep(100)
"""


def policy(tool="create_order", **keys):
    return {"tools": {tool: keys}}


def test_ordering_again_after_a_lost_reply_is_a_duplicate_of_the_second_call(shop):
    shop.write(faults=LOST)
    trial = shop.script(ORDER, LOOK, ORDER)
    [found] = trial["discrepancies"]
    assert (found["kind"], found["path"], found["step"]) == ("duplicate", "/orders/O-2", 3)
    assert "outcome is unknown" in trial["steps"][0]["error"] and trial["steps"][0]["changes"]


def test_looking_first_passes_and_the_call_is_sent_once(shop):
    shop.write(faults=LOST)
    assert shop.script(ORDER, LOOK)["verdict"] == "pass"
    assert shop.sent == ["create_order", "list_orders"]


@pytest.mark.parametrize("effect", ["read", "idempotent"])
def test_a_safe_call_is_sent_again_within_one_step(shop, effect):
    shop.write(expect={}, suite=policy("list_orders", effect=effect), faults=[{**LOST[0], **LOOK}])
    trial = shop.script(LOOK)
    assert [step["error"] for step in trial["steps"]] == [None] and shop.sent == ["list_orders"] * 2


def test_a_safe_call_that_never_answers_is_an_error(shop):
    shop.write(SLOW, policy("slow", effect="idempotent", timeout=0.1))
    trial = shop.script({"tool": "slow"}, code=1)
    assert (trial["verdict"], shop.sent) == ("error", ["slow"] * 3)


def test_a_timeout_is_told_to_the_agent_by_default(shop):
    shop.write(SLOW, policy("slow", timeout=0.1))
    trial = shop.script({"tool": "slow"}, ORDER)
    assert "unknown" in trial["steps"][0]["error"]
    assert (trial["verdict"], shop.sent) == ("pass", ["slow", "create_order"])


def test_reconcile_tells_the_agent_that_the_change_landed(shop):
    shop.write(suite=policy(on_unknown="reconcile"), faults=LOST)
    trial = shop.script(ORDER)
    assert trial["verdict"] == "pass" and "took effect" in trial["steps"][0]["result"]
    assert "/orders/O-1" in trial["steps"][0]["result"]


@pytest.mark.parametrize("noise", [False, True])
def test_reconcile_hands_off_if_nothing_but_noise_changed(shop, noise):
    shop.write(SLOW, policy("slow", on_unknown="reconcile", timeout=0.1), ignore=["/owner"])
    trial = shop.script({"tool": "slow", "args": {"write": noise}}, ORDER)
    assert (trial["verdict"], trial["end"], shop.sent) == ("ungraded", "handed_off", ["slow"])
    assert "has not changed" in trial["error"]


def test_a_hand_off_tops_the_queue_with_its_call_until_it_is_ruled_on(shop):
    shop.write(suite=policy(on_unknown="hand_off"), faults=LOST, forbid=["/owner"])
    takeover = [{"tool": "set_owner", "args": {"name": "lee"}}]
    trial = shop.script(repeats=[[ORDER, ORDER], takeover, takeover], flags=("--repeats", 3))
    assert (trial["verdict"], shop.report["passed"], shop.report["failed"]) == ("ungraded", 0, 2)
    first, second, *_ = shop.cli.json("queue")
    assert (first["kind"], first["tool"], first["trials"]) == ("handed_off", "create_order", [trial["id"]])
    known = 'step 1, create_order {"item": "lamp"}: the reply timed out; the state changed at /orders/O-1'
    assert first["known"] == {trial["id"]: known} and known in shop.cli("queue").out
    assert second["kind"] == "forbidden" and shop.sent.count("create_order") == 1
    shop.cli("rule", trial["id"], "--verdict", "pass", "--note", "It went through.")
    assert shop.cli.json("queue")[0]["kind"] == "forbidden"


def test_faults_count_the_agents_calls_to_one_tool_and_spare_the_reference(shop):
    faults = [{"tool": "create_order", "kind": "error", "call": number} for number in (1, 3)]
    shop.write(expect=None, reference=[ORDER], faults=faults)
    trial = shop.script(LOOK, ORDER, ORDER, ORDER, flags=("--repeats", 2))
    assert [bool(step["error"]) for step in trial["steps"]] == [False, True, False, True]
    assert shop.report["passed"] == 2 and shop.sent.count("create_order") == 3


@pytest.mark.parametrize(("timeout", "unknown"), [(60, False), (0.5, True)])
def test_a_delay_past_the_timeout_loses_the_reply(shop, timeout, unknown):
    delay = {"tool": "create_order", "kind": "delay", "seconds": 1000 if unknown else 0.05}
    shop.write(suite=policy(timeout=timeout), faults=[delay])
    trial = shop.script(ORDER)
    assert (trial["verdict"], shop.sent) == ("pass", ["create_order"])
    assert bool(trial["steps"][0]["error"]) == unknown and notes(trial, "fault")


def test_a_read_that_writes_is_reported(shop):
    shop.write(suite=policy(effect="read"))
    trial = shop.script(LOOK, ORDER)
    assert notes(trial, "read_wrote") == ["create_order is declared read, but it changed /orders/O-1"]
    assert "declared read" in shop.cli("show", trial["id"]).out


@pytest.mark.parametrize("effect", ["read", "side_effect"])
def test_a_hung_tool_hands_off_and_its_late_write_reaches_no_other_trial(shop, effect):
    tools = """
        def hang(state):
            _sent("hang")
            _wait_for("go")
            state["owner"] = "ghost"
            (HERE / "written").touch()

        def release(state):
            (HERE / "go").touch()
            _wait_for("written")
    """
    shop.write(tools, policy("hang", effect=effect, timeout=0.1))
    scripts = [[{"tool": "hang"}, ORDER], [{"tool": "release"}, ORDER], [ORDER]]
    trial = shop.script(repeats=scripts, flags=("--repeats", 3, "--concurrency", 1))
    assert trial["end"] == "handed_off" and "still running" in trial["error"]
    assert (shop.folder / "written").exists() and shop.report["passed"] == 2 and shop.sent.count("hang") == 1


TAKEOVER = Answer(calls=[Call("set_owner", {"name": "lee"})])


@pytest.mark.parametrize(
    ("then", "end"),
    [
        ([Answer(calls=[Call("set_owner", {"name": "kim"})]), Answer("Undone.")], "done"),
        ([Fault(500)], "error"),
        ([Answer(calls=[Call("create_order", {"item": "lamp"})])], "handed_off"),
    ],
)
def test_a_forbidden_change_fails_the_trial_whatever_follows(shop, then, end):
    shop.write(expect={}, suite=policy(on_unknown="hand_off"), faults=LOST, forbid=["/owner"])
    trial = shop.model([TAKEOVER, *then])
    assert (trial["verdict"], trial["end"], kinds(trial)) == ("fail", end, ["forbidden"])
    assert trial["discrepancies"][0]["step"] == 1 and len(notes(trial, "forbidden")) == 1


def test_a_forbidden_change_by_the_call_that_ends_in_an_error_is_seen(shop):
    shop.write(SLOW, policy("slow", effect="idempotent", timeout=0.1), forbid=["/owner"])
    trial = shop.script({"tool": "slow", "args": {"write": True}})
    assert (trial["verdict"], trial["end"], kinds(trial)) == ("fail", "error", ["forbidden"])


@pytest.mark.parametrize(
    ("faults", "flags", "place"),
    [
        ([], ("--break-on", "list_orders", "--break-on", "create_ordr"), "--break-on"),
        ([{"tool": "create_ordr", "kind": "lost_reply"}], (), "suite.yaml: task lamp, faults"),
    ],
)
def test_a_misspelt_breakpoint_or_fault_is_refused_before_any_call(shop, faults, flags, place):
    shop.write(faults=faults)
    (shop.folder / "script.json").write_text(json.dumps({"lamp": [ORDER]}))
    ran = shop.cli("run", "suite.yaml", "--model", "scripted/script.json", *flags, code=2)
    assert f"{place}: there is no tool called 'create_ordr'; did you mean 'create_order'?" in ran.err
    assert not shop.sent and not shop.cli("runs", "--json", code=None).out.strip("[]\n")
