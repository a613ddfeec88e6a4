"""From a failure to someone who must act on it, and back when it returns."""

import asyncio

import pytest

from inspector.drawing.escalations import rate_plot
from inspector.drawing.lines import plain
from recorder.review.escalations import Rate
from tests.command_line import SUITES
from tests.inspector.driver import inspecting


def record(cli, name, script, *tasks):
    chosen = (part for task in tasks for part in ("--task", task))
    cli("run", SUITES / "helpdesk", "--model", f"scripted/{script}", "--name", name, "--repeats", 4, *chosen)


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=["80x24", "160x48"])
async def test_from_a_failure_to_its_regression_two_runs_later_by_keys_alone(cli, tmp_path, size):
    async def recorded(*run):
        await asyncio.to_thread(user.elsewhere, record, cli, *run)

    await asyncio.to_thread(record, cli, "monday", "script.yaml", "late-parcel")
    async with inspecting(tmp_path / "trialscope.db", size=size) as user:
        await user.types("enter", "L", "right", "Closes it too early.", "enter", "e", "enter")
        await user.sees("Opened escalation 1", "escalation 1, open")
        await user.types("I", "enter", "kim", "enter")
        await user.sees("1 ○ open", "assigned to kim", "Closes it too early.", "monday")
        await user.types("f", "enter")
        await user.sees("1 ✓ fixed")

        await recorded("tuesday", "fixed.yaml", "late-parcel")
        await recorded("wednesday", "script.yaml", "late-parcel", "reassign")
        await user.types("escape", "escape", "r", "g", "enter", "Q")
        await user.sees("wednesday › queue", "2 new, 0 known, 1 regressed")
        assert user.app.screen.groups.item.standing == "new"
        await user.types("a", "space", "a", "space")
        await user.waits_until(lambda: user.app.screen.groups.item.standing == "regressed")
        await user.types("I")
        await user.sees("1 ↻ regressed", "▇·▄", "regressed in wednesday", "0% 0/4")
        await user.types("tab", "enter")
        await user.sees("wednesday › late-parcel #1", "Timeline")
    (escalation,) = cli.json("escalations")
    assert (escalation["status"], escalation["owner"]) == ("regressed", "kim")
    assert escalation["runs"] == ["monday", "wednesday"]
    assert [label["label"] for label in cli.json("labels", "monday")] == ["agent_error"]


async def test_a_trial_is_taken_out_and_each_decision_is_undone(store, cli):
    def escalations():
        return [(each["status"], len(each["trials"])) for each in user.elsewhere(cli.json, "escalations")]

    async with inspecting(store) as user:
        await user.types("Q", "down", "e", "enter")
        await user.sees("Opened escalation 1", "1 known, 0 regressed")
        assert user.app.screen.groups.index == 1  # it stays under the cursor
        ((_, size),) = escalations()
        await user.types("I", "-", "tab", "-", "d")
        await user.sees(f"holds {size - 1} trial", "took out trial")
        assert escalations() == [("open", size - 1)]
        await user.types("enter")
        await user.sees("1 – dismissed")
        await user.types("u", "u")
        await user.waits_until(lambda: escalations() == [("open", size)])
        await user.types("u")
        await user.sees("Took back the opening of escalation 1", "Nothing has been escalated")
        await user.types("escape")
        await user.sees("0 known")
    assert cli.json("labels") == []


async def test_a_decision_on_a_group_says_its_size_first_and_takes_in_exactly_that_group(store, cli):
    largest = (await asyncio.to_thread(cli.json, "queue", "--by", "why"))[0]
    size = len(largest["trials"])
    async with inspecting(store, size=(80, 24)) as user:
        await user.types("Q")
        await user.sees(
            "Failures by why", f"▌{size} {largest['tool'] or '-'} agent", f"go to the group of {size}"
        )
        await user.types("i")
        await user.sees(f"This gives user_fault to {size} trials")
        assert user.elsewhere(cli.json, "labels") == []
        await user.types("enter", "e")
        await user.sees(f"takes in {size} trials of this run")
        assert user.elsewhere(cli.json, "escalations") == []
        await user.types("Closes too early", "enter", "e")
        await user.sees("This joins escalation 1, “Closes too early”", "1 known", gone=["title"])
        await user.types("escape", "b")
        await user.sees("Failures by path")
    (escalation,) = cli.json("escalations")
    assert (escalation["title"], escalation["by"]) == ("Closes too early", "why")
    assert (
        {label["trial"] for label in cli.json("labels")} == set(largest["trials"]) == {*escalation["trials"]}
    )


async def test_a_trial_opened_from_the_escalations_shows_a_colleagues_label(store, cli):
    await asyncio.to_thread(cli, "escalate", "helpdesk/late-parcel/1")
    async with inspecting(store, size=(80, 24)) as user:
        await user.types("I", "tab", "enter")
        await user.sees("late-parcel #1", "Timeline")
        for label in ("agent_error", "user_fault"):
            user.elsewhere(cli, "label", "helpdesk/late-parcel/1", "--as", label)
            await user.sees(f"⚑ {label} · tester")


def test_the_plot_tells_a_clean_run_from_a_rare_failure_and_from_no_score():
    rates = [Rate(None, ["t"] * failed, scored) for failed, scored in ((50, 100), (1, 100), (0, 100), (0, 0))]
    assert plain(rate_plot(rates)) == "▇▁· "
