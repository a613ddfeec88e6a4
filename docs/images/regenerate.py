"""Records the bundled suites and takes the screenshots in this folder: python docs/images/regenerate.py"""

import asyncio
import os
import re
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from inspector.app import Inspector
from inspector.cli.commands.demo import paced, settings_of
from inspector.messages import Tell
from recorder.runs.recording import Progress, record_run

SIZE = (140, 34)
SHOTS = {
    "run": ("helpdesk", []),
    "trial": ("helpdesk/late-parcel/1", ["e"]),
    "calls": ("helpdesk/late-parcel/1", ["c"]),
    "queue": ("helpdesk", ["Q", "down", "a"]),
    "trial-light": ("helpdesk/late-parcel/1", ["T", "4"]),
}


async def shoot(
    store: str, name: str, target: str | None, keys: list[str], ready: Callable[[str], bool] = bool
) -> None:
    app = Inspector(store, target, "reviewer")
    async with app.run_test(size=SIZE, notifications=True) as pilot:
        while len(app.screen_stack) < 2 + (target or "").count("/") // 2:
            await pilot.pause(0.05)
        await pilot.press(*keys)
        app.post_message(Tell(""))
        await pilot.pause(0.5)
        while not ready(picture := app.export_screenshot(simplify=True)):
            await pilot.pause(0.05)
    # The picture would otherwise fetch a font from the internet.
    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code,", "Fira Code, Menlo, Consolas, DejaVu Sans Mono,")
    Path(__file__).with_name(f"{name}.svg").write_text(picture, encoding="utf-8")


async def shoot_live(store: str) -> None:
    started, unwatched = threading.Event(), threading.Event()

    class Started(Progress):
        def started(self, *_: object) -> None:
            started.set()

    settings = settings_of("helpdesk", concurrency=4)
    record = record_run(store, settings, None, Started(), agent=paced(settings, unwatched))
    recording = asyncio.create_task(asyncio.to_thread(asyncio.run, record))
    await asyncio.to_thread(started.wait)
    await shoot(store, "live", None, [], lambda picture: "Forbidden" in picture or recording.done())
    unwatched.set()
    await recording


async def main() -> None:
    os.environ.pop("NO_COLOR", None)
    os.environ["TRIALSCOPE_THEME"] = "dark"
    with tempfile.TemporaryDirectory() as folder:
        store = str(Path(folder) / "trialscope.db")
        await shoot_live(store)
        for name, (target, keys) in SHOTS.items():
            await shoot(store, name, target, keys)


if __name__ == "__main__":
    asyncio.run(main())
