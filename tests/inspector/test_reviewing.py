"""No note is lost, no label goes astray, and several people can review one run."""

import asyncio

import pytest

from tests.inspector.driver import inspecting

FIRST = "helpdesk/late-parcel/1"


def labels(cli, *fields):
    return [tuple(each[field] for field in fields) for each in cli.json("labels")]


async def test_a_note_typed_straight_into_the_form_is_saved_and_outlasts_other_labels(store, cli):
    note = "hello, all is well"  # h, l and space used to choose another label
    async with inspecting(store) as user:
        await user.types("L", "right", "tab", "left", note, "tab", "never_looked_up", "enter", "e")
        await user.sees("opened escalation 1")
        kept = user.elsewhere(labels, cli, "label", "detail", "severity", "note")
        assert kept == [("agent_error", "never_looked_up", "high", note)]
        assert user.elsewhere(cli.json, "escalations")[0]["severity"] == "high"
        await user.types("v")
        await user.sees("⚑ environment_fault (")
    assert labels(cli, "label", "detail", "severity", "note") == [("environment_fault", None, "high", note)]


async def test_one_filter_holds_for_the_causes_the_queue_and_the_disputes(store, cli):
    await asyncio.to_thread(cli, "label", FIRST, "--as", "check_wrong")
    async with inspecting(store) as user:
        await user.types("tab", "/", "task:reassign", "enter")
        await user.sees("Failures by cause, filtered", gone=["set_status"])
        await user.types("enter", "w")
        await user.sees("undoes it", "Timeline")
        await user.types("u", "escape", "Q")
        await user.sees("/ task:reassign", "0 of 1 reviewed")
        await user.types("D")
        await user.sees("No dispute matches task:reassign. It hides 1", gone=["No trial is disputed"])
        await user.types("/")
        await user.enter("")
        await user.sees("late-parcel #1 disputed")
    (given,) = (
        each for each in cli.json("labels", "--history") if each["reviewer"] == "first" and each["label"]
    )
    assert given["trial"] == cli.json("show", "helpdesk/reassign/2")["id"]


async def test_labels_in_the_grid_and_in_the_trial_conflict_and_a_ruling_on_them_is_undone(store, cli):
    await asyncio.to_thread(cli, "label", FIRST, "--as", "environment_fault")
    async with inspecting(store) as user:
        await user.types("enter", "a")
        await user.sees("tester says environment_fault and first says agent_error")
        await user.types("R", "The tool was fine.", "tab", "left", "enter")
        await user.sees("§ ruled fail · agent_error stands", gone=["tester says"])
        await user.types("u")
        await user.sees("Took back the ruling", "tester says", gone=["§ ruled"])
    assert labels(cli, "label") == [("environment_fault",), ("agent_error",)]
    assert cli.json("show", FIRST)["ruling"] is None


async def test_a_blind_reviewer_sees_nothing_of_others_until_they_have_labelled(store, cli):
    await asyncio.to_thread(cli, "label", FIRST, "--as", "acceptable", "--note", "Fine by me.")
    await asyncio.to_thread(cli, "escalate", FIRST)
    telling = ["⚑", "≠", "tester", "Fine by me", "disputed ·", "escalation 1", "1 known"]
    async with inspecting(store, blind=True) as user:
        await user.sees("first · blind", "─ late-parcel #1 ─", gone=telling)
        await user.types("Q")
        await user.sees("0 of 9 reviewed", gone=telling)
        await user.types("I")
        await user.sees("Nothing has been escalated")
        await user.types("escape", "escape", "/", "label:acceptable", "enter")
        await user.sees("No trial matches")
        await user.types("escape", "enter")
        await user.sees("Timeline", "late-parcel #1", gone=telling)
        await user.types("a")
        await user.sees("Fine by me", "tester says acceptable", "escalation 1")


async def test_what_i_have_not_reviewed_includes_what_others_have_and_stays_put(store, cli):
    await asyncio.to_thread(cli, "label", FIRST, "--as", "agent_error")
    async with inspecting(store) as user:
        await user.types("Q")
        await user.sees("1 of 9 reviewed")
        await user.types("M")
        await user.sees("/ unreviewed:me", "0 of 9 reviewed")
        await user.types("down", "a", "v")
        await user.sees("⚑ environment_fault (", "2 of 9 reviewed")
        await user.types("M", "M")
        await user.sees("0 of 7 reviewed")
    assert labels(cli, "reviewer", "label").count(("first", "environment_fault")) == 2


@pytest.mark.parametrize("keys", [[], ["Q"]], ids=["causes", "queue"])
async def test_a_double_click_near_the_edge_of_a_list_opens_that_row(store, keys):
    async with inspecting(store, size=(80, 14)) as user:
        await user.types(*keys)
        rows = user.app.screen.query_one("#groups" if keys else "#causes")
        await user.waits_until(lambda: 0 < rows.size.height < len(rows.items) or rows.size.height > 6)
        last = min(rows.size.height, len(rows.items)) - 1
        await user.pilot.click(offset=(4, rows.content_region.y + last), times=2)
        await user.sees("Timeline" if keys else "By path")
        assert (rows.index, rows.top) == (last, 0)


async def test_view_opens_at_a_step_and_a_key_copies_the_way_back(store, cli):
    async with inspecting(store, FIRST, step=4) as user:
        await user.sees("▌ 4 track_parcel")
        await user.types("left", "U")
        await user.sees("Copied")
        trial = user.elsewhere(cli.json, "show", FIRST)["id"]
        assert user.app.clipboard == f"trialscope view {trial} --step 3 --store {store}"
    assert "has no step 99" in cli("view", FIRST, "--step", 99, "--web", code=2).err
    assert "needs a trial" in cli("view", "helpdesk", "--step", 1, "--web", code=2).err


async def test_the_mouse_alone_reaches_a_form_through_the_help_and_saves_or_closes_it(store, cli):
    async with inspecting(store, size=(80, 24)) as user:
        await user.click_on("? help")
        await user.click_on("[ All commands")
        await user.types("severity")
        await user.sees(gone=["Next failed trial"])
        await user.click_on("Label with a severity")
        await user.click_on("check_wrong")
        await user.click_on("[ Save")
        await user.sees("⚑ check_wrong (")
        await user.types("R")
        await user.click_on("[ Close")
        await user.sees(gone=["Rule on"])
    assert labels(cli, "label") == [("check_wrong",)]
