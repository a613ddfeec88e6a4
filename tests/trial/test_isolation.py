"""The user's own code can spoil neither another trial, nor the store, nor the output."""

import gc
import json
import subprocess
import sys

import pytest

from recorder.trial.live import LiveTrial
from tests.trial.shop import LOOK, ORDER


def test_every_trial_starts_fresh_at_high_concurrency(shop):
    shop.script(LOOK, ORDER, LOOK, flags=("--repeats", 200, "--concurrency", 64))
    assert shop.report["passed"] == 200
    last = shop.cli.json("show", "shop/lamp/200")
    assert [step["result"] for step in last["steps"]] == [{}, {"id": "O-1"}, {"O-1": {"item": "lamp"}}]


def test_a_finished_trial_is_freed_without_a_garbage_collection(shop):
    def alive():
        return sum(type(each) is LiveTrial for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = alive()
        shop.script(LOOK, ORDER, flags=("--repeats", 20))
        assert alive() <= before
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("tools.py", "\nimport no_such_module", "tools.py: line 2: cannot be imported"),
        ("tools.py", "def broken(:", "tools.py: line 1: cannot be imported: SyntaxError"),
        ("state.json", '{\n"orders": oops}', "state.json: line 2"),
        ("state.json", '{"total": NaN}', "/total"),
    ],
)
def test_bad_input_leaves_the_store_unchanged(shop, file, text, cause):
    shop.script(ORDER)
    before = (shop.folder / "trialscope.db").read_bytes()
    shop.write(suite={"environment": {"kind": "python", "tools": "tools.py", "state": "state.json"}})
    (shop.folder / "state.json").write_text("{}")
    (shop.folder / file).write_text(text)
    for store in ("trialscope.db", "new.db"):
        assert (
            cause in shop.cli("run", "suite.yaml", "--model", "scripted/noop", "--store", store, code=2).err
        )
    assert (shop.folder / "trialscope.db").read_bytes() == before and not (shop.folder / "new.db").exists()


def test_a_tool_that_leaves_a_state_that_is_not_json_spoils_only_its_trial(shop):
    shop.write("def spoil(state):\n    state['owner'] = {1, 2}")
    trial = shop.script(
        repeats=[[{"tool": "spoil"}], [ORDER]], flags=("--repeats", 2, "--concurrency", 1), code=1
    )
    assert trial["verdict"] == "error" and "/owner" in trial["error"] and shop.report["passed"] == 1


@pytest.mark.parametrize("name", ["providers", "recorder"])
def test_tools_import_the_users_own_module_of_one_of_our_names(shop, name):
    (shop.folder / f"{name}.py").write_text("ITEM = 'lamp'")
    shop.write(f"from {name} import ITEM\ndef buy(state):\n    create_order(state, ITEM)")
    assert shop.script({"tool": "buy"})["verdict"] == "pass"


def test_what_tools_print_stays_out_of_the_json(shop):
    tools = """
        import os
        print("on import")

        def chatter(state):
            os.system("echo from a child")
            while True:
                print("from a hung tool", flush=True)
                time.sleep(0.001)
    """
    shop.write(tools, {"tools": {"chatter": {"timeout": 0.5}}})
    (shop.folder / "script.json").write_text('{"lamp": [{"tool": "chatter"}]}')
    argv = [
        sys.executable,
        "-m",
        "inspector",
        "run",
        "suite.yaml",
        "--model",
        "scripted/script.json",
        "--json",
    ]
    ran = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert (ran.returncode, json.loads(ran.stdout)["ungraded"]) == (0, 1), ran.stderr[-500:]
    assert all(text in ran.stderr for text in ("on import", "from a child", "from a hung tool"))
