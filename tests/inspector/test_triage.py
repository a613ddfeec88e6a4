"""The third job: label, dispute and rule. And from there to a fix."""

import asyncio
import re
import shutil

import pytest

from tests.command_line import SUITES
from tests.inspector.driver import inspecting


def labelled(cli):
    return [(each["label"], bool(each["discrepancy"]), each["step"]) for each in cli.json("labels")]


async def test_one_key_labels_a_discrepancy_a_step_or_a_trial_and_undo_restores(store, cli):
    async with inspecting(store) as user:
        await user.press("enter", "t", "i", "t", "a", "t", "v")
        assert user.elsewhere(labelled, cli) == [
            ("user_fault", True, None),
            ("agent_error", False, 9),
            ("environment_fault", False, None),
        ]
        await user.press("u", "u", "t", "L", "left", "tab", "left", "tab")
        await user.enter("[b]early")
        await user.sees("⚑ agent_error · high · first", "[b]early")
        await user.press("u")
        assert user.elsewhere(labelled, cli) == [("user_fault", True, None)]
        await user.press("space")
        await user.sees("late-parcel #3")
        await user.press("escape")
        await user.sees("late-parcel ✗⚑ ✓ ✗ ✗", "─ late-parcel #3 ✗")


async def test_a_group_is_labelled_disputed_by_a_colleague_and_ruled_on(store, cli):
    async with inspecting(store) as user:
        await user.press("Q", "b", "down", "a", "enter")
        await user.sees("2 of 9 decided", "⚑ all")
        first, second = user.elsewhere(cli.json, "labels")
        assert first["trial"] != second["trial"]
        user.elsewhere(
            cli, "label", first["trial"], "--discrepancy", first["discrepancy"], "--as", "acceptable"
        )
        await user.sees("1 to rule on")
        await user.press("g")
        await user.sees("first says agent_error and tester says acceptable")
        await user.press("R", "left", "enter")
        await user.sees("a ruling needs a note")
        await user.press("tab")
        await user.enter("The customer asked for it.")
        await user.sees("§ ruled pass · first", "§ all")
        await user.command("agreement")
        await user.sees("Reviewers agree on 0%", "pass@1 55.0% 60.0%", "0 disputed, 1 ruling")
    assert cli.json("show", first["trial"])["ruling"] == "pass"


async def test_a_wrong_check_is_edited_previewed_regraded_and_compared(cli, tmp_path):
    suite = shutil.copytree(SUITES / "helpdesk", tmp_path / "helpdesk") / "suite.yaml"
    arguments = "run", suite, "--model", "scripted/script.yaml", "--repeats", 4, "--task", "late-parcel"
    await asyncio.to_thread(cli, *arguments)
    original = suite.read_text()
    async with inspecting(tmp_path / "trialscope.db") as user:
        await user.types("enter", "w", ":", "propose", "enter", "enter")
        await user.sees("3 verdicts flip in 4 trials", "+ /tickets/T-1/status: closed")
        assert suite.read_text() == original
        await user.press("enter")
        await user.sees("✓ PASS")
        assert "/tickets/T-1/status: closed" in suite.read_text()
        await user.types(":", "accept", "enter", "enter")
        await user.sees("1 of 1: accept")
        await user.press("escape", "escape", "C", "enter")
        await user.sees("1 flaky", "late-parcel ± 1/4", "± 2/4")
        suite.write_text(original)
        await user.types("escape", ":", "regrade", "enter", "enter")
        await user.sees("pass@1 50.0% -> 25.0%")
        await user.press("enter")
        await user.sees("grading 3", "pass@1 25.0%")


async def test_a_fork_from_before_the_bad_call_passes_with_a_corrected_agent(store, cli):
    async with inspecting(store) as user:
        await user.types("enter", ":", "fork", "enter", "tab")
        await user.sees("keep 8")
        await user.enter(f"scripted/{SUITES / 'helpdesk' / 'fixed.yaml'}")
        await user.sees("helpdesk-fork-", "late-parcel ✓ ✓ ✓ ✓", gone=["recording"])
    assert cli.json("report")["parent"] == cli.json("show", "helpdesk/late-parcel/1")["id"]


async def test_a_bisection_names_the_step_and_goes_to_it(store):
    async with inspecting(store, "helpdesk/reassign/2", size=(80, 24)) as user:
        await user.types("g", ":", "bisect", "enter", "tab")
        await user.enter("many")
        await user.sees("'many' is not a valid integer")
        user.app.focused.value = "2"
        await user.press("up")
        await user.enter(f"scripted/{SUITES / 'helpdesk' / 'fixed.yaml'}")
        await user.sees("stops recovering after step 3", "from step 2 2 of 2", "from step 3 0 of 2")
        await user.press("enter")
        await user.sees("▌ 3 assign_ticket")


@pytest.mark.parametrize("grouping", [[], ["b"]], ids=["why", "path"])
async def test_a_label_and_space_settle_the_queue_in_no_more_decisions_than_it_says(store, grouping):
    def left():
        return int((re.search(r"(\d+) decisions? left", user.screen) or [0, 0])[1])

    async with inspecting(store) as user:
        await user.types("Q", *grouping)
        await user.sees("0 of 9 decided", "decisions left")
        while before := left():
            asks_first = len(user.app.screen.groups.item.trials) > 1
            await user.types("a", *["enter"] * asks_first, "space")
            await user.waits_until(lambda before=before: left() < before and len(user.app.screen_stack) == 3)
        await user.sees("9 of 9 decided", "Nothing is left to decide")
        await user.press("u")
        await user.waits_until(left)
