"""The first job: find the wrong field and the call that wrote it."""

import json

from tests.inspector.driver import inspecting


async def test_one_key_from_launch_shows_the_claim_the_wrong_field_and_the_call(store):
    async with inspecting(store, size=(80, 24)) as user:
        await user.press("enter")
        await user.sees("All done!", "/tickets/T-1/status", '"closed"', '"on_hold"', "▌ 9 set_status T-1")
        await user.press("h", "h")
        await user.sees("Step 7 create_order")
        await user.press("4")
        await user.sees("Step 7 made 1 change ▲ toward", "+ /orders/O-5")
        await user.press("4")
        await user.sees("After step 7: 0 wrong, 1 left to do", "to do /tickets/T-1/status")
        await user.press("1", "enter")
        await user.sees("▌ 9 set_status", "After step 9: 1 wrong, 0 left to do")
        await user.press("4")
        await user.sees("changes since the start")


async def test_the_tree_its_search_and_the_history_of_a_path(store):
    async with inspecting(store, "helpdesk/late-parcel/1") as user:
        await user.sees("Timeline")
        await user.command("tree")
        await user.sees('▌ status "closed" Δ')
        await user.press("slash")
        await user.enter("/tickets/T-1/assignee")
        await user.sees('▌ assignee "kim"')
        await user.command("copy value")
        assert user.app.clipboard == "kim"
        await user.command("history")
        await user.sees("History of /tickets/T-1/assignee", "Step 6 assign_ticket")
        await user.press("down", "enter")
        await user.sees("▌ 6 assign_ticket", "after step 6")
        await user.press("left")
        await user.sees("▌ ▸ T-1", gone=["▌ assignee"])


async def test_a_failure_beside_a_passing_repeat_and_the_reference(store):
    async with inspecting(store, "helpdesk/late-parcel/1") as user:
        await user.sees("Timeline")
        await user.press("c")
        await user.sees("there ✓ late-parcel #2", "first divergence: step 2", 'here "closed" there "on_hold"')
        await user.press("c")
        await user.sees("there the reference", "▌ 9 set_status closed ≠ 3 set_status on_hold")
        await user.press("N", "N", "enter")
        await user.sees("Timeline", "▌ 6 assign_ticket")


async def test_filters_search_and_why_a_trial_passed(store, cli):
    async with inspecting(store) as user:
        await user.press("slash")
        await user.enter("verdict:sideways")
        await user.sees("verdict:sideways is unknown")
        await user.enter("verdict:pass tool:track_parcel")
        await user.sees("1 match", "late-parcel · ✓ · ·", gone=["reassign"])
        await user.press("enter")
        await user.sees("✓ /tickets/T-1/status", 'says "on hold" 1 reply', "forbid /customers/**")
        await user.command("copy id")
        await user.press("slash")
        assert user.app.clipboard == user.elsewhere(cli.json, "show", "helpdesk/late-parcel/2")["id"]
        await user.enter("IN_TRANSIT")
        await user.sees("1 match for IN_TRANSIT", "Step 2 track_parcel")
        await user.press("escape", "escape", "escape")
        await user.sees("reassign ✓ ✗ ✓ ✓")


async def test_the_mouse_the_palette_and_help(store):
    async with inspecting(store) as user:
        await user.click_on("⊘", times=2)
        await user.sees("Timeline", "forbidden /customers/C-3/email", "Why: ")
        await user.click_on("initial")
        await user.sees("since the start")
        await user.click_on("? help")
        await user.sees("It went wrong at this line")
        await user.press("escape", "colon", *"dark")
        await user.sees("Light or dark theme", gone=["Next trial"])
        await user.press("enter")
        await user.waits_until(lambda: not user.app.current_theme.dark)


async def test_a_log_without_state_shows_its_calls_beside_the_reference(cli, tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "cancel", "arguments": '{"id": "B"}'}}
    messages = [
        {"role": "user", "content": "Cancel A."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "name": "cancel", "content": "ok"},
    ]
    task = {"instruction": "", "outputs": [], "actions": [{"name": "cancel", "kwargs": {"id": "A"}}]}
    log = [{"task_id": 7, "trial": 0, "reward": 0.0, "traj": messages, "info": {"task": task}}]
    (tmp_path / "log.json").write_text(json.dumps(log))
    cli("import", "log.json")
    async with inspecting(tmp_path / "trialscope.db") as user:
        await user.press("enter")
        await user.sees("No state was kept for this trial", "1 cancel B ≠ 1 cancel A")
        await user.press("c")
        await user.sees('here "B" there "A"')


async def test_a_log_with_no_verdict_is_not_called_a_hand_off(cli, tmp_path):
    messages = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    cli("import", "chat.json")
    async with inspecting(tmp_path / "trialscope.db") as user:
        await user.sees("1 ungraded", "Nothing has judged", gone=["anded off"])
        await user.press("Q")
        await user.sees("1 ≠ disputed or ungraded 1 to rule on", "#1 ungraded", gone=["anded off"])


async def test_an_empty_store_says_what_to_do_and_is_not_created(tmp_path):
    async with inspecting(tmp_path / "none.db") as user:
        await user.sees("There are no runs here yet", "trialscope demo")
    assert not list(tmp_path.iterdir())
