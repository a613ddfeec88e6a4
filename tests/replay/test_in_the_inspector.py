"""A replay is marked on every screen, and a divergence shows both requests."""

import asyncio

from tests.inspector.driver import inspecting
from tests.replay.test_own_tools import HOLDS, NEW_STATUS


async def test_a_replay_is_marked_and_its_divergence_is_in_view_on_a_small_screen(studio, tmp_path):
    await asyncio.to_thread(studio.record, HOLDS)
    studio.agent(NEW_STATUS)
    name = (await asyncio.to_thread(studio.replay, "--name", "again", code=1))["run"]
    async with inspecting(tmp_path / "trialscope.db", size=(80, 24)) as user:
        await user.sees(f"replay {name}", "no new sample of the model")
        await user.types("enter")
        await user.sees(f"replay {name} ›", 'recorded {"status": "open"}', 'now {"status": "new"}')
        for keys, shown in (
            (["escape", "Q"], f"replay {name} › queue"),
            (["escape", "C", "enter"], "replay of recorded"),
            (["escape", "r"], f"▌replay {name}"),
        ):
            await user.types(*keys)
            await user.sees(shown)
