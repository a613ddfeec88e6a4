"""No note is lost, no label goes astray, and several people can review one run."""

import asyncio
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.inspector.driver import inspecting

FIRST = "helpdesk/late-parcel/1"


def labels(cli, *fields):
    return [tuple(each[field] for field in fields) for each in cli.json("labels")]


async def test_a_note_typed_straight_into_the_form_is_saved_and_outlasts_other_labels(store, cli):
    note = "hello, all is well"  # h, l and space used to choose another label
    async with inspecting(store) as user:
        await user.types("L", "right", "tab", "left", note, "tab", "never_looked_up", "enter", "e", "enter")
        await user.sees("Opened escalation 1")
        kept = user.elsewhere(labels, cli, "label", "detail", "severity", "note")
        assert kept == [("agent_error", "never_looked_up", "high", note)]
        assert user.elsewhere(cli.json, "escalations")[0]["severity"] == "high"
        await user.types("v")
        await user.sees("⚑ environment_fault (")
    assert labels(cli, "label", "detail", "severity", "note") == [("environment_fault", None, "high", note)]


async def test_one_filter_holds_for_the_groups_the_queue_and_the_disputes(store, cli):
    await asyncio.to_thread(cli, "label", FIRST, "--as", "check_wrong")
    async with inspecting(store) as user:
        await user.types("tab", "/", "task:reassign", "enter")
        await user.sees("Failures by why, filtered", gone=["set_status"])
        await user.types("enter", "w")
        await user.sees("undoes it", "Timeline")
        await user.types("u", "escape", "Q")
        await user.sees("/ task:reassign", "0 of 1 decided", gone=["disputed"])
        await user.types("/")
        await user.enter("")
        await user.types("g")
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
        await user.sees("first · blind", "─ late-parcel #1 ✗ FAIL", gone=telling)
        await user.types("Q")
        await user.sees("0 of 9 decided", gone=telling)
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
        await user.sees("1 of 9 decided")
        await user.command("not reviewed")
        await user.sees("/ unreviewed:me", "0 of 9 decided")
        await user.types("down", "a", "enter", "v", "enter")
        await user.sees("⚑ environment_fault (", "2 of 9 decided")
        await user.command("not reviewed")
        await user.command("not reviewed")
        await user.sees("0 of 7 decided")
    assert labels(cli, "reviewer", "label").count(("first", "environment_fault")) == 2


@pytest.mark.parametrize("keys", [[], ["Q"]], ids=["run", "queue"])
async def test_a_double_click_near_the_edge_of_a_list_opens_that_row(store, keys):
    async with inspecting(store, size=(80, 14)) as user:
        await user.types(*keys)
        rows = user.app.screen.query_one("#groups")
        await user.waits_until(lambda: 0 < rows.size.height < len(rows.items) or rows.size.height > 6)
        last = min(rows.size.height, len(rows.items)) - 1
        await user.pilot.click(offset=(4, rows.content_region.y + last), times=2)
        await user.sees("Timeline" if keys else "› queue")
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
        await user.types("a note")
        await user.sees(gone=["Next to decide"])
        await user.click_on("Label, with a note")
        await user.click_on("check_wrong")
        await user.click_on("[ Save")
        await user.sees("⚑ check_wrong (")
        await user.types("R")
        await user.click_on("[ Close")
        await user.sees(gone=["Rule on"])
    assert labels(cli, "label") == [("check_wrong",)]


async def test_a_note_needs_a_label_and_no_key_drops_it_in_silence(store, cli):
    async with inspecting(store, size=(80, 24)) as user:
        await user.types("L", "Too early.", "enter")
        await user.sees("Choose the label first")
        await user.press("ctrl+q")
        await user.sees("Closing drops what you typed", "Too early.")
        await user.types(" Much.", "escape")
        await user.sees("Too early. Much.")
        await user.types("escape")
        await user.sees(gone=["Too early."])
    assert cli.json("labels") == cli.json("escalations") == []


async def test_the_filter_follows_each_letter_and_escape_puts_the_last_one_back(store):
    async with inspecting(store, size=(80, 24)) as user:
        await user.types("/", "task:reassign")
        await user.sees("Filter: 4 trials")
        await user.waits_until(lambda: "reassign" in user.beneath and "late-parcel" not in user.beneath)
        await user.types(" prty:user")
        await user.sees("prty: is an unknown filter key")
        await user.types("escape")
        await user.sees("late-parcel", "Dropped the filter task:reassign prty:user")


async def test_a_reviewer_says_where_it_went_wrong_and_the_queue_follows(store, cli):
    async with inspecting(store, FIRST, size=(80, 24)) as user:
        await user.types("g", "down", "x")
        await user.sees("It went wrong at message 0", "[user]")
        await user.click_on("misled")
        await user.types("They asked for it.", "enter", "1")
        await user.sees("The cause is misled at message 0", "They asked for it.")
        why = user.elsewhere(cli.json, "why", FIRST)
        assert [why["cause"][name] for name in ("kind", "party", "message", "reviewer")] == [
            "misled",
            "user",
            0,
            "first",
        ]
        await user.types("escape", "Q", "G")
        await user.sees("user asked for something other")
        await user.types("u")
        await user.sees(gone=["user asked for something other"])


@pytest.mark.parametrize(
    ("keys", "button", "stored"),
    [
        ([], "a agent error", 1),
        (["a", "v"], "u undo", 1),
        (["Q", "a"], "[ Label", 3),
        (["L", "x"], "[ Close", 0),
    ],
)
async def test_a_double_click_on_a_button_acts_once(store, cli, keys, button, stored):
    async with inspecting(store, size=(200, 40)) as user:
        await user.types(*keys)
        screens = len(user.app.screen_stack)
        await user.click_on(button, times=2)
        await user.pilot.pause(0.3)
        assert len(user.app.screen_stack) == screens - (button == "[ Label")
    assert len(cli.json("labels")) == stored


@pytest.mark.parametrize(
    ("keys", "shown"),
    [
        (["enter", "g", "down"], ["▌ user", "message 0"]),
        (["enter", "n"], ["labels go to the discrepancy"]),
        (["/", "task:reassign", "enter", "Q", "b"], ["/ task:reassign", "Failures by path", "› queue"]),
        (["Q", "down", "right"], ["2 of 2"]),
        (["enter", "left", "m"], ["› conversation", "▌Step 8"]),
        (["enter", "c"], ["› calls"]),
        (["C", "enter"], ["2 runs side by side"]),
    ],
)
async def test_a_link_leads_back_to_the_same_place(store, keys, shown):
    link = {}
    for visit in (keys, []):
        async with inspecting(store, size=(80, 24), address="http://here/", place=link) as user:
            await user.types(*visit)
            await user.sees(*shown)
            await user.types("U")
            await user.sees("Copied")
            before, link = link, dict(parse_qsl(urlsplit(user.app.clipboard).query))
    assert link == before


async def test_the_second_click_on_a_dialogs_button_does_not_focus_the_pane_under_it(store):
    async with inspecting(store, size=(200, 40)) as user:
        await user.types("enter")
        await user.sees("Timeline")
        focused = user.app.focused
        await user.types("L")
        await user.sees("[ Close")
        row = next(row for row, line in enumerate(user.lines) if "[ Close" in line)
        spot = user.lines[row].index("[ Close"), row
        await user.pilot.click(offset=spot)
        await user.sees(gone=["[ Close"])
        user.app.CLICK_CHAIN_TIME_THRESHOLD = 60  # However slow the machine, this is the second click.
        await user.pilot.click(offset=spot)
        assert user.app.focused is focused
