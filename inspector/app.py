"""Wires the screens together. It paints first, and only then loads the store's libraries and the screens."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from textual.app import App, ComposeResult, SystemCommand
from textual.message import Message
from textual.screen import Screen
from textual.timer import Timer

from inspector.messages import Alert, Navigate, Tell
from inspector.screens.palette import Palette
from inspector.text import one_line
from inspector.themes import DARK, LIGHT, first_theme
from inspector.widgets.top_bar import TopBar
from recorder.errors import TrialscopeError

if TYPE_CHECKING:
    from inspector.navigator import Navigator

_TELL_SECONDS = 3


class OpeningScreen(Screen[None]):
    """The first frame, shown while the store is opened."""

    BINDINGS = [("q,ctrl+c", "app.quit")]

    def compose(self) -> ComposeResult:
        yield TopBar(lambda: [("opening…", "muted")])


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
        self._clearing: Timer | None = None
        self.animation_level = "none"
        for theme in (DARK, LIGHT):
            self.register_theme(theme)
        self.theme = first_theme().name

    def get_default_screen(self) -> Screen[None]:
        return OpeningScreen()

    def on_ready(self) -> None:
        self.run_worker(self._open())

    async def _open(self) -> None:
        module = await asyncio.to_thread(import_module, "inspector.navigator")
        location, target, reviewer = self._wanted
        self.navigator = module.Navigator(self, location, reviewer)
        try:
            await self.navigator.start(target)
        except TrialscopeError as error:
            self.exit(error)

    def on_unmount(self) -> None:
        if hasattr(self, "navigator"):
            self.navigator.close()

    def post_message(self, message: Message) -> bool:
        """A move goes ahead of keys that were typed after it, since they are meant for the next screen."""
        if not isinstance(message, Navigate):
            return super().post_message(message)
        self.call_next(self._navigate, message)
        return True

    async def _navigate(self, move: Navigate) -> None:
        try:
            await self.navigator.go(move)
        except TrialscopeError as error:
            self.post_message(Alert(str(error)))

    def on_tell(self, told: Tell) -> None:
        self._show_in_top_bar(one_line(told.text))
        if self._clearing:
            self._clearing.stop()
        self._clearing = self.set_timer(_TELL_SECONDS, lambda: self._show_in_top_bar(""))

    def on_alert(self, alert: Alert) -> None:
        text = one_line(alert.text, 600)
        self.notify(text, title=alert.title, severity=alert.severity, timeout=6, markup=False)

    def _show_in_top_bar(self, text: str) -> None:
        for screen in self.screen_stack:
            for bar in screen.query(TopBar):
                bar.tell(text)

    async def run_action(
        self, action: Any, default_namespace: Any = None, namespaces: Mapping[str, Any] | None = None
    ) -> bool:
        try:
            shared = getattr(default_namespace, "shared_actions", namespaces)
            return await super().run_action(action, default_namespace, shared)
        except TrialscopeError as error:
            self.post_message(Alert(str(error)))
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
