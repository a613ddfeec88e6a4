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
        await user.types("enter", "L", "right", "Closes it too early.", "enter", "e")
        await user.sees("opened escalation 1", "escalation 1, open")
        await user.types("I", "a", "kim", "enter")
        await user.sees("1 ○ open", "assigned to kim", "Closes it too early.", "monday")
        await user.types("f")
        await user.sees("1 ✓ fixed")

        await recorded("tuesday", "fixed.yaml", "late-parcel")
        await recorded("wednesday", "script.yaml", "late-parcel", "reassign")
        await user.types("escape", "escape", "r", "g", "enter", "Q")
        await user.sees("wednesday › queue", "3 new, 0 known, 1 regressed")
        assert user.app.screen.groups.item.standing == "new"
        await user.types("a", "space", "a", "space")
        await user.waits_until(lambda: user.app.screen.groups.item.standing == "regressed")
        await user.types("I")
        await user.sees("1 ↻ regressed", "▇·▄", "regressed in wednesday", "0% 0/4")
        await user.types("enter")
        await user.sees("wednesday › late-parcel #1", "Timeline")
    (escalation,) = cli.json("escalations")
    assert (escalation["status"], escalation["owner"]) == ("regressed", "kim")
    assert escalation["runs"] == ["monday", "wednesday"]
    assert [label["label"] for label in cli.json("labels", "monday")] == ["agent_error"]


async def test_a_trial_is_taken_out_and_each_decision_is_undone(store, cli):
    def escalation():
        (only,) = user.elsewhere(cli.json, "escalations")
        return only["status"], len(only["trials"])

    async with inspecting(store) as user:
        await user.types("Q", "down", "e")
        await user.sees("opened escalation 1", "1 known, 0 regressed", "⚑ all")
        assert user.app.screen.groups.index == 1  # it stays under the cursor
        await user.types("I", "x")
        await user.sees("press x again")
        assert escalation() == ("open", 2)
        await user.types("x", "d")
        await user.sees("1 – dismissed", "took out trial")
        assert escalation() == ("dismissed", 1)
        await user.types("u", "u")
        await user.sees("joined with trial")
        assert escalation() == ("open", 2)
        await user.types("u")
        await user.sees("Took back 2 labels; escalation 1 is dismissed")
        assert user.elsewhere(cli.json, "labels") == []


async def test_the_queue_groups_by_why_and_a_label_goes_to_those_trials(store, cli):
    largest = (await asyncio.to_thread(cli.json, "queue", "--by", "why"))[0]
    async with inspecting(store, size=(80, 24)) as user:
        await user.types("Q", "b")
        await user.sees(
            "By why", largest["words"][:50], f"labels go to the group of {len(largest['trials'])}"
        )
        await user.types("a", "b")
        await user.sees("By path")
    assert {label["trial"] for label in cli.json("labels")} == set(largest["trials"])


def test_the_plot_tells_a_clean_run_from_a_rare_failure_and_from_no_score():
    rates = [Rate(None, ["t"] * failed, scored) for failed, scored in ((50, 100), (1, 100), (0, 100), (0, 0))]
    assert plain(rate_plot(rates)) == "▇▁· "
