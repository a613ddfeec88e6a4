"""Wires the screens together. It paints first, and only then loads the store's libraries and the screens."""

import asyncio
import contextlib
import os
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import App, ComposeResult
from textual.message import Message
from textual.message_pump import MessagePump
from textual.screen import Screen
from textual.timer import Timer

from inspector.launching import ViewOptions
from inspector.messages import Alert, Navigate, Tell
from inspector.themes import DARK, LIGHT, first_theme
from inspector.widgets.bars import TopBar
from recorder.errors import TrialscopeError
from recorder.text import one_line

if TYPE_CHECKING:
    from inspector.navigator import Navigator

_TELL_SECONDS = 4
_CATCH_UP_SECONDS = 1


class OpeningScreen(Screen[None]):
    """The first frame, shown while the store is opened."""

    BINDINGS = [("q", "app.quit"), ("ctrl+c", "app.interrupt")]

    def compose(self) -> ComposeResult:
        yield TopBar(lambda: [("opening…", "muted")])


class Inspector(App[TrialscopeError | None]):
    """Exits with the error, if what it was asked to open cannot be opened."""

    TITLE = "trialscope"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    """Our palette is a menu that needs each typed word to match, and takes keys typed ahead in order."""
    navigator: "Navigator"

    def __init__(
        self,
        location: str | None = None,
        target: str | None = None,
        reviewer: str | None = None,
        options: ViewOptions | None = None,
    ) -> None:
        # With ANSI colours Textual drops them all for NO_COLOR. Otherwise it would paint in greys.
        super().__init__(ansi_color="NO_COLOR" in os.environ or None)
        self._wanted = location, target, reviewer
        self._options = options or ViewOptions()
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
        self.navigator = module.Navigator(self, location, reviewer, self._options)
        try:
            await self.navigator.start(target)
        except TrialscopeError as error:
            self.exit(error)

    def on_unmount(self) -> None:
        if hasattr(self, "navigator"):
            self.navigator.close()

    async def on_event(self, event: events.Event) -> None:
        """Keys take effect in the order typed. Textual would hand a burst of them to the widget that has the
        focus now, and only then run the action of the first, which may open a form for the rest."""
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            await _caught_up(self.focused)
            await _caught_up(self.screen)
            if isinstance(event, events.Key) and not (event.key == "escape" and self.screen.maximized):
                for priority in (True, False):
                    if await self._check_bindings(event.key, priority):
                        return
            text = event.text if isinstance(event, events.Paste) else event.is_printable and event.character
            if text and hasattr(self.screen, "type_text") and self.screen.type_text(text):
                return
        await super().on_event(event)

    def on_app_blur(self, event: events.AppBlur) -> None:
        """Textual would take the focus from the pane, and the focus decides what a label goes to."""
        event.prevent_default()

    def post_message(self, message: Message) -> bool:
        """A move goes ahead of keys that were typed after it, since they are meant for the next screen.
        What an action tells does too, or it would be shown after the actions of those keys."""
        if not isinstance(message, Navigate | Tell):
            return super().post_message(message)
        self.call_next(self._navigate if isinstance(message, Navigate) else self._tell, message)
        return True

    async def _navigate(self, move: Navigate) -> None:
        try:
            await self.navigator.go(move)
        except TrialscopeError as error:
            self.post_message(Alert(str(error)))

    def _tell(self, told: Tell) -> None:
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
            self.navigator.report(error, retry=partial(self.run_action, action, default_namespace))
            return True

    async def action_quit(self) -> None:
        if not hasattr(self, "navigator") or self.navigator.may_quit():
            self.exit()

    async def action_interrupt(self) -> None:
        """Ctrl-C quits in a terminal, and copies in a browser."""
        if not self._options.address:
            await self.action_quit()
        elif not await self.run_action("copy_value", self.screen):
            await self.run_action("copy_id", self.screen)

    def action_help_quit(self) -> None:
        """Does nothing. Textual's own answer to Ctrl-C in a dialog would name a key that we do not offer."""

    def action_copy_link(self) -> None:
        self.navigator.copy_link()

    def action_rename(self) -> None:
        self.navigator.ask_for_name()

    def action_switch_theme(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name


async def _caught_up(node: MessagePump | None) -> None:
    """Waits until a widget or screen has handled the messages that it holds."""
    done = asyncio.Event()
    if node and node.message_queue_size and node.call_later(done.set):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(done.wait(), _CATCH_UP_SECONDS)
