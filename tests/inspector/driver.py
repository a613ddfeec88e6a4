"""Uses the inspector as a person does: by its keys, and by reading the screen."""

import asyncio
import sys
import time
from contextlib import asynccontextmanager, redirect_stderr, redirect_stdout

from textual import events
from textual.keys import _character_to_key

from inspector.app import Inspector
from inspector.launching import ViewOptions

PATIENCE_SECONDS = 60
KEY_NAMES = {"enter", "escape", "tab", "space", "up", "down", "left", "right"}


class User:
    def __init__(self, app, pilot, stdout, stderr):
        self.app, self.pilot, self._stdout, self._stderr = app, pilot, stdout, stderr

    def elsewhere(self, command, *arguments):
        """As in another terminal: Textual has taken over this one's output."""
        with redirect_stdout(self._stdout), redirect_stderr(self._stderr):
            return command(*arguments)

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def beneath(self):
        """The screen that shows around a dialog."""
        return "\n".join(strip.text for strip in self.app.screen_stack[-2]._compositor.render_strips())

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def types(self, *keys):
        """In one burst, as over a slow line. A key that has no name stands for its letters."""
        for key in keys:
            named = key in KEY_NAMES
            for each in [key] if named else key:
                name = each if named else _character_to_key(each)
                self.app.post_message(events.Key(name, " " if name == "space" else None if named else each))
        await self.pilot.pause()

    async def enter(self, text):
        """Replaces what the focused field holds, and submits its form."""
        self.app.focused.value = text
        await self.press("enter")

    async def command(self, words):
        """Chooses from the palette."""
        await self.types(":", words, "enter")

    async def click_on(self, text, times=1):
        await self.sees(text)
        row = next(row for row, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(self.lines[row].index(text), row), times=times)

    async def sees(self, *texts, gone=()):
        """Runs of spaces count as one."""

        def shown():
            words = " ".join(self.screen.split())
            return all(text in words for text in texts) and not any(text in words for text in gone)

        await self.waits_until(shown, f"wanted {texts} and not {gone}")

    async def waits_until(self, holds, why=""):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds():
            assert self.app.is_running and time.monotonic() < deadline, f"{why}\n{self.screen}"
            await asyncio.sleep(0.02)


@asynccontextmanager
async def inspecting(store, target=None, size=(140, 40), reviewer="first", **options):
    app, streams = Inspector(str(store), target, reviewer, ViewOptions(**options)), (sys.stdout, sys.stderr)
    async with app.run_test(size=size, notifications=True) as pilot:
        user = User(app, pilot, *streams)
        await user.sees("? help", gone=["Reading each failure"])
        yield user
