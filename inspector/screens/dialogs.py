"""Three kinds of dialog: a form to fill in, a sheet to read, and a menu to choose from."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeAlias

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label, Static

from inspector.drawing.lines import Line
from inspector.screens.closing import ClosesOnlyItself
from inspector.text import one_line, visible
from inspector.widgets.choice import Choice
from inspector.widgets.page import Draw, Page
from inspector.widgets.rows import Item, Rows
from recorder.errors import describe

Answers: TypeAlias = dict[str, str]
Then: TypeAlias = Callable[[], object] | None
"""What to do once a dialog has closed, such as opening another."""
_QUICK_SECONDS = 0.5


class Field(NamedTuple):
    name: str
    value: str = ""
    choices: Sequence[str] = ()
    hint: str = ""


class Form(ModalScreen[None], ClosesOnlyItself[None]):
    """It stays open, with what was typed, and shows the error if `submit` raises one."""

    BINDINGS = [
        Binding("enter", "submit", priority=True),
        Binding("escape", "dismiss"),
        Binding("down", "app.focus_next"),
        Binding("up", "app.focus_previous"),
    ]

    def __init__(
        self,
        title: str,
        fields: Sequence[Field],
        submit: Callable[[Answers], Awaitable[Then]],
        about: str = "",
        verb: str = "save",
    ) -> None:
        super().__init__()
        self._heading, self._fields, self._submit, self._about, self._verb = (
            title,
            fields,
            submit,
            about,
            verb,
        )
        self._inputs: dict[str, Input | Choice] = {}
        self._problem = Static(id="problem")
        self._problem.display = False
        self._work: asyncio.Task[None] | None = None

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title = Content(one_line(self._heading))
            moves = ["←→ choose"] if any(field.choices for field in self._fields) else []
            if len(self._fields) > 1:
                moves.append("tab next field")
            frame.border_subtitle = " · ".join([*moves, f"enter {self._verb}", "esc close"])
            for field in self._fields:
                self._inputs[field.name] = (
                    Choice(field.choices, field.value)
                    if field.choices
                    else Input(visible(field.value).replace("\n", " "), field.hint, compact=True)
                )
                yield Horizontal(Label(field.name), self._inputs[field.name])
            yield self._problem
            yield Static(Content(visible(self._about)))

    async def action_submit(self) -> None:
        if self._work is None or self._work.done():
            self._work = asyncio.create_task(self._run_submit())
            # Keys that were typed ahead wait for a quick answer. A slow one can be left with escape.
            if not (await asyncio.wait([self._work], timeout=_QUICK_SECONDS))[0] and self.is_active:
                self._say("Working…")

    async def _run_submit(self) -> None:
        try:
            then = await self._submit({name: each.value.strip() for name, each in self._inputs.items()})
        except Exception as error:  # a suite's own code runs here, and may raise anything
            self._say(describe(error))
            return
        if self.is_active:
            self.dismiss()
            if then:
                self.app.call_next(then)

    def _say(self, text: str) -> None:
        self._problem.display = True
        self._problem.update(Content(one_line(text, 600)))


class Sheet(ModalScreen[object], ClosesOnlyItself[object]):
    """With a `verb`, enter closes it with the item of the selected block, or with True if it has none."""

    BINDINGS = [Binding("enter", "open"), Binding("escape,q,question_mark", "dismiss")]

    def __init__(self, title: str, draw: Draw, verb: str = "") -> None:
        super().__init__()
        self._page, self._heading, self._draw = Page(), title, draw
        self.renew(verb)

    def compose(self) -> ComposeResult:
        yield self._page

    def renew(self, verb: str = "") -> None:
        self._verb = verb
        self._page.entitle(
            self._heading, f"↑↓ move · enter {verb} · esc close" if verb else "↑↓ move · esc close"
        )
        self._page.show(self._draw, keep_place=True)

    def action_open(self) -> None:
        self.dismiss((True if self._page.item is None else self._page.item) if self._verb else None)


class Menu(ModalScreen[Item], ClosesOnlyItself[Item], Generic[Item]):
    BINDINGS = [Binding("enter", "open"), Binding("escape,q", "dismiss")]

    def __init__(self, title: str, items: Sequence[Item], draw: Callable[[Item, int], Line]) -> None:
        super().__init__()
        self._rows = Rows(title, draw)
        self._rows.entitle(title, "enter choose · esc close")
        self._rows.show(items)
        self._rows.styles.height = len(items) + 2

    def compose(self) -> ComposeResult:
        yield self._rows

    def action_open(self) -> None:
        self.dismiss(self._rows.item)
