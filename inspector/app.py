"""Wires the screens together. It paints first, and only then loads the store's libraries and the screens."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from textual.app import App, SystemCommand
from textual.screen import Screen
from textual.timer import Timer

from inspector.screens.opening import OpeningScreen
from inspector.screens.palette import Palette
from inspector.text import one_line
from inspector.themes import DARK, LIGHT, first_theme
from inspector.widgets.canvas import Banner
from recorder.errors import TrialscopeError

if TYPE_CHECKING:
    from textual.notifications import SeverityLevel

    from inspector.screens.navigator import Navigator

_SAYING_SECONDS = 3


class Inspector(App[TrialscopeError | None]):
    """Exits with the error, if what it was asked to open cannot be opened."""

    TITLE = "trialscope"
    CSS_PATH = "app.tcss"
    navigator: "Navigator"

    def __init__(
        self, location: str | None = None, target: str | None = None, reviewer: str | None = None
    ) -> None:
        # With ANSI colours Textual drops them all for NO_COLOR. Otherwise it would paint in greys.
        super().__init__(ansi_color="NO_COLOR" in os.environ or None)
        self._wanted = location, target, reviewer
        self.saying = ""
        self._silence: Timer | None = None
        self.animation_level = "none"
        for theme in (DARK, LIGHT):
            self.register_theme(theme)
        self.theme = first_theme().name

    def get_default_screen(self) -> Screen[None]:
        return OpeningScreen()

    def on_ready(self) -> None:
        self.run_worker(self._open())

    async def _open(self) -> None:
        module = await asyncio.to_thread(import_module, "inspector.screens.navigator")
        location, target, reviewer = self._wanted
        self.navigator = module.Navigator(self, location, reviewer)
        try:
            await self.navigator.start(target)
        except TrialscopeError as error:
            self.exit(error)

    def on_unmount(self) -> None:
        if hasattr(self, "navigator"):
            self.navigator.close()

    def tell(self, text: str) -> None:
        """A passing word in the top bar, where it covers nothing that is being read."""
        self._say(one_line(text))
        if self._silence:
            self._silence.stop()
        self._silence = self.set_timer(_SAYING_SECONDS, lambda: self._say(""))

    def alert(self, text: str, severity: "SeverityLevel" = "error", title: str = "") -> None:
        """A notice that must be seen. It may hold recorded text."""
        self.notify(one_line(text, 600), title=title, severity=severity, timeout=6, markup=False)

    def _say(self, text: str) -> None:
        self.saying = text
        for screen in self.screen_stack:
            for bar in screen.query("#top").results(Banner):
                bar.redraw()

    async def run_action(
        self, action: Any, default_namespace: Any = None, namespaces: Mapping[str, Any] | None = None
    ) -> bool:
        try:
            return await super().run_action(action, default_namespace, namespaces)
        except TrialscopeError as error:
            self.alert(str(error))
            return True

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        chosen = False
        for action in getattr(screen, "available_actions", list)():
            if action.name != "app.command_palette":

                async def run(name: str = action.name) -> None:
                    nonlocal chosen
                    if not chosen:  # the palette calls again for an enter that was typed ahead
                        chosen = True
                        await self.run_action(name, screen)

                yield SystemCommand(action.help, "key: " + " or ".join(action.shown_keys), run)

    def action_command_palette(self) -> None:
        if not isinstance(self.screen, Palette):
            self.push_screen(Palette(id="--command-palette"))

    def action_switch_theme(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name
