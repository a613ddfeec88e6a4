"""However a trial ends, nothing that its program started is left."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.trial.shop import kinds

# One child stays in the group, and one leaves it as an MCP client's servers do.
FAMILY = """
        import signal, subprocess
        signal.signal(signal.SIGTERM, signal.SIG_IGN if os.path.exists("stubborn") else signal.SIG_DFL)
        apart = sys.platform == "linux"
        children = [subprocess.Popen(["sleep", "100"], start_new_session=new) for new in (False, apart)]
        open("pids.part", "w").write(" ".join(str(pid) for pid in (os.getpid(), *(c.pid for c in children))))
        os.rename("pids.part", "pids")
"""


def survivors(shop):
    pids = [int(pid) for pid in (shop.folder / "pids").read_text().split()]
    assert len(pids) == 3
    return [pid for pid in pids if _exists(pid)]


def _exists(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def eventually(holds):
    give_up = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def test_children_that_hold_stdout_open_end_with_the_program(shop):
    trial = shop.program(FAMILY + "        call('create_order', item='lamp')")
    assert trial["verdict"] == "pass" and not survivors(shop)


def test_max_steps_stops_a_program_that_swallows_every_error(shop):
    (shop.folder / "stubborn").touch()
    loop = """
        while True:
            try:
                call("list_orders")
            except Exception:
                time.sleep(0.01)
    """
    trial = shop.program(FAMILY + loop, "--max-steps", 3)
    assert (trial["end"], len(shop.sent)) == ("max_steps", 3) and "unfinished" in kinds(trial)
    assert not survivors(shop)


def test_a_hand_off_stops_the_program_before_it_can_call_again(shop):
    shop.write(
        suite={"tools": {"create_order": {"on_unknown": "hand_off"}}},
        faults=[{"tool": "create_order", "kind": "lost_reply"}],
    )
    trial = shop.program(FAMILY + "        [call('create_order', item='lamp') for _ in range(3)]")
    assert (trial["verdict"], shop.sent) == ("ungraded", ["create_order"]) and not survivors(shop)


def test_a_timeout_cuts_off_the_call_in_flight(shop, timeout_when):
    shop.write("async def hang(state):\n    _sent('hang')\n    await asyncio.sleep(100)")
    trial = shop.program(FAMILY + "        call('hang')", *timeout_when(lambda: shop.sent))
    assert trial["end"] == "timeout" and "ended before" in trial["steps"][0]["error"]
    assert not survivors(shop)


def test_a_call_goes_on_when_the_program_gives_up_on_it(shop):
    shop.write("def slow(state):\n    _sent('slow')\n    _wait_for('gone')\n    create_order(state, 'lamp')")
    trial = shop.program("""
        import threading
        threading.Thread(target=call, args=("slow",), daemon=True).start()
        while not os.path.exists("sent.log"):
            time.sleep(0.01)
        open("gone", "w")
        os._exit(0)
    """)
    assert trial["verdict"] == "pass" and trial["steps"][0]["changes"]


@pytest.mark.parametrize("how", ["ctrl-c", "cancel", "kill -9"])
def test_a_run_that_is_stopped(shop, how):
    command = shop.command(FAMILY + "        time.sleep(100)")
    argv = [sys.executable, "-m", "inspector", "run", "suite.yaml", "--agent", command]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        try:
            eventually((shop.folder / "pids").exists)
            if how == "cancel":
                shop.cli("steer", "--cancel")
            else:
                os.killpg(run.pid, signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
            assert "Traceback" not in run.communicate(timeout=60)[1]
        finally:
            run.kill()
    assert run.returncode == {"ctrl-c": 130, "cancel": 1, "kill -9": -9}[how]
    if how == "kill -9":
        eventually(lambda: not survivors(shop))
    assert not survivors(shop)
    assert [trial["verdict"] for trial in shop.cli.json("trials")] == ["interrupted"]
