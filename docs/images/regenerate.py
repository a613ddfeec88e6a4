"""Records the bundled suites and takes the screenshots in this folder: python docs/images/regenerate.py"""

import asyncio
import os
import re
import tempfile
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from inspector.app import Inspector
from inspector.cli.commands.demo import paced, settings_of
from inspector.messages import Tell
from recorder.review.escalating import Problem, change_escalation, escalate
from recorder.review.queue import queue_by_why
from recorder.runs.progress import Progress
from recorder.runs.recording import record_run
from recorder.store.database import Store
from recorder.store.runs import find_run

SIZE = 140, 36
SIZES = {
    "runs": (140, 17),
    "escalations": (140, 24),
    "calls": (140, 26),
    "queue": (140, 26),
    "trial-small": (80, 24),
}
SHOTS = {
    "run": ("monday", []),
    "trial": ("monday/late-parcel/1", []),
    "calls": ("monday/late-parcel/1", ["c"]),
    "trial-small": ("monday/late-parcel/1", []),
}
LATER_SHOTS = {
    "queue": ("wednesday", ["Q"]),
    "escalations": ("wednesday", ["I"]),
    "runs": ("wednesday", ["C", "enter"]),
}


async def shoot(
    store: str, name: str, target: str | None, keys: list[str], ready: Callable[[str], bool] = bool
) -> None:
    app = Inspector(store, target, "reviewer")
    async with app.run_test(size=SIZES.get(name, SIZE), notifications=True) as pilot:
        while len(app.screen_stack) < 2 + (target or "").count("/") // 2:
            await pilot.pause(0.05)
        await pilot.press(*keys)
        app.post_message(Tell(""))
        await pilot.pause(1.5)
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
    record = record_run(store, settings, "monday", Started(), agent=paced(settings, unwatched))
    recording = asyncio.create_task(asyncio.to_thread(asyncio.run, record))
    await asyncio.to_thread(started.wait)
    await shoot(store, "live", None, [], lambda picture: "Forbidden" in picture or recording.done())
    unwatched.set()
    await recording


async def record_a_regression(store: str) -> None:
    """Monday's first problems are escalated. The corrected agent runs on Tuesday, and the old one again."""
    with Store(store) as opened:
        run = find_run(opened, "monday")
        for group, owner in zip(queue_by_why(opened, run), ("prompts", "tools", None), strict=False):
            problem = Problem(group.cause, by_why=True)
            escalate(opened, run, group.trials, "reviewer", problem=problem, owner=owner, severity="high")
        change_escalation(opened, 1, "reviewer", status="fixed")
    settings = settings_of("helpdesk")
    fixed = replace(settings, model=settings.model.replace("script.yaml", "fixed.yaml"))
    await record_run(store, fixed, "tuesday")
    await record_run(store, settings, "wednesday")


async def main() -> None:
    os.environ.pop("NO_COLOR", None)
    os.environ["TRIALSCOPE_THEME"] = "dark"
    with tempfile.TemporaryDirectory() as folder:
        store = str(Path(folder) / "trialscope.db")
        await shoot_live(store)
        for name, (target, keys) in SHOTS.items():
            await shoot(store, name, target, keys)
        await record_a_regression(store)
        for name, (target, keys) in LATER_SHOTS.items():
            await shoot(store, name, target, keys)


if __name__ == "__main__":
    asyncio.run(main())
