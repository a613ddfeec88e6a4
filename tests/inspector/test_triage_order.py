"""Many failures take few decisions."""

import asyncio
import random
import re

import pytest

from inspector.models.triage_order import triage_order, undecided
from recorder.judging.causes import Cause
from recorder.records.verdicts import RANKS
from recorder.review.queue import Group
from tests.inspector.driver import inspecting


@pytest.mark.parametrize("seed", range(20))
def test_the_order_holds_every_trial_and_each_group_adds_the_most_that_it_can(seed):
    chance = random.Random(seed)
    groups = [
        Group(
            Cause(chance.choice(["wrong", "missing"]), f"/{n}"), chance.sample("abcdefghijklmnopqrst", size)
        )
        for n, size in enumerate(chance.choices(range(1, 8), k=15))
    ]
    left = {trial for group in groups for trial in group.trials}

    def worth(group):
        return -RANKS[group.cause.kind], len(left & set(group.trials))

    ordered = triage_order(groups)
    for group in ordered:
        assert worth(group) == max(worth(each) for each in groups if left & set(each.trials))
        left -= set(group.trials)
    assert not left
    assert undecided(ordered) == ordered


async def test_a_label_and_space_settle_the_queue_in_as_many_decisions_as_it_says(store, cli):
    groups = await asyncio.to_thread(cli.json, "queue")
    async with inspecting(store, size=(80, 24)) as user:
        await user.press("Q")
        await user.sees("0 of 9 reviewed", "decisions left")
        promised = int(re.search(r"(\d+) decisions left", user.screen)[1])
        assert promised < len(groups)
        for left in range(promised, 0, -1):
            await user.sees(f"─ {left} decision")
            await user.press("a", "space")
        await user.sees("9 of 9 reviewed", "Every failure has been reviewed", gone=["decision"])
        await user.press("u")
        await user.sees("1 decision left")
