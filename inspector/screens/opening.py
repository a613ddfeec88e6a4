"""The first frame, shown while the store is opened."""

from textual.app import ComposeResult
from textual.screen import Screen

from inspector.widgets.canvas import Banner

BRAND = (" trialscope ", "accent badge")


class OpeningScreen(Screen[None]):
    BINDINGS = [("q,ctrl+c", "app.quit")]

    def compose(self) -> ComposeResult:
        yield Banner(lambda *_: [[BRAND, (" opening…", "muted")]], "top")
