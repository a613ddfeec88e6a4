"""At 80x24, a real failure opens with what a reviewer needs in view."""

import asyncio

import pytest

from inspector.drawing.lines import plain
from inspector.drawing.values import inline
from inspector.widgets.pane import Pane
from recorder.diagnosis.evidence import KIND_IN_WORDS
from recorder.state.values import ABSENT, same
from tests.diagnosis import library
from tests.diagnosis.test_causes import tau_bench_suite
from tests.inspector.driver import inspecting


def first_difference(one, other):
    """The innermost values at the first place where two values differ."""
    if type(one) is not type(other) or not isinstance(one, dict | list):
        return one, other
    one, other = (each if isinstance(each, dict) else dict(enumerate(each)) for each in (one, other))
    pairs = ((one.get(name, ABSENT), other.get(name, ABSENT)) for name in {**one, **other})
    return first_difference(*next(pair for pair in pairs if not same(*pair)))


def wanted_in_view(reviewed, found):
    cause = reviewed.why.cause
    now, expected = (plain(inline(value))[:40] for value in first_difference(found.actual, found.expected))
    values = {"unsaid": [f"must say {expected}"], "unfinished": [f"ended {now}"]}
    surplus = found.was is found.expected is ABSENT and isinstance(found.actual, dict)
    return [
        *values.get(found.kind, [f"{'surplus' if surplus else 'now'} {now}", f"expected {expected}"]),
        f"step {found.step}, {found.tool}" if found.step else "left undone",
        KIND_IN_WORDS[cause.kind],
        cause.text[:60],
    ]


async def test_every_airline_failure_shows_the_wrong_value_the_expected_one_the_call_and_the_cause(
    cli, tmp_path, shared_data
):
    log, suite = shared_data / "tau-bench" / "gpt-4o-airline.json", tau_bench_suite(tmp_path, "airline")
    await asyncio.to_thread(cli, "import", log, "--name", "air", *suite)
    seen = set()
    async with inspecting(tmp_path / "trialscope.db", size=(80, 24)) as user:
        await user.types("/", "verdict:fail", "enter", "enter")
        await user.sees("Timeline")
        panes = user.app.screen.panes
        while panes.reviewed.id not in seen:
            seen.add(panes.reviewed.id)
            # A value may be wrapped anywhere, so the frame and all spaces are left out.
            shown = "".join("".join(line[2:-2].split()) for line in user.lines[3:16])
            wanted = wanted_in_view(panes.reviewed, panes.cursor.discrepancy)
            assert [text for text in wanted if "".join(text.split()) not in shown] == [], user.screen
            last = panes.reviewed.id
            await user.types("]")
            await user.waits_until(lambda last=last: last not in user.lines[0])

        await user.types("c")
        await user.sees(
            "task 0 #1 › calls", "…/nonfree_baggages here 1 there 0", "55 1 ≠ 1 book_reservation 5 0"
        )
        await user.types("up", "up", "up")
        await user.sees("This call to book_reservation failed", "here 1 there 0", gone=["Only this trial"])
    assert len(seen) == 116


async def test_no_screen_has_more_than_three_panes_and_each_lies_wholly_in_view(store):
    async with inspecting(store, size=(80, 24)) as user:
        for keys in (
            "",
            "enter",
            "4",
            "m",
            "escape c",
            "escape escape Q",
            "e enter I",
            "escape escape C enter",
        ):
            await user.press(*keys.split())
            await user.pilot.pause()
            screen = user.app.screen
            frames = [pane.region for pane in screen.query(Pane) if pane.region]
            assert 0 < len(frames) <= (3 if screen.PLACE == "escalations" else 2), user.screen
            assert all(screen.region.contains_region(frame) for frame in frames), user.screen


async def test_each_wrong_call_is_named_and_its_discrepancies_stand_under_it(cli, tmp_path):
    script = [library.RENEW, library.DROP_OFF]
    await library.record_async(cli, tmp_path, script, expect={})
    first, second = (move["tool"] for move in script)
    async with inspecting(tmp_path / "trialscope.db", "library/t/1", (80, 24)) as user:
        await user.sees(f"by {first}, {second}", f"step 1, {first}")
    calls = [line.split()[:3] for line in cli("show", "library/t/1").out.splitlines() if line[:5] == "step "]
    assert calls == [["step", "1,", first], ["step", "2,", second]]


@pytest.mark.parametrize("size", [(80, 24), (140, 30)])
async def test_much_review_does_not_push_the_values_out_of_view(store, cli, size):
    trial, note = "helpdesk/late-parcel/1", "A long remark. " * 20
    for reviewer, label in (("ann", "acceptable"), ("bob", "agent_error"), ("kim", "escalate")):
        await asyncio.to_thread(cli, "label", trial, "--as", label, "--note", note, "--reviewer", reviewer)
    await asyncio.to_thread(cli, "rule", trial, "--verdict", "fail", "--note", note)
    async with inspecting(store, trial, size) as user:
        await user.sees(
            "§ ruled fail", "Why: ", "step 9, set_status", 'was "open" now "closed" expected "on_hold"'
        )
