"""Three kinds of dialog: a form to fill in, a sheet to read, and a menu to choose from."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeAlias

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Label, Static

from inspector.drawing.lines import Line
from inspector.screens.closing import ClosesOnlyItself
from inspector.widgets.form_parts import Buttons, Choice, TextField
from inspector.widgets.page import Draw, Page
from inspector.widgets.pane import Item, RowList
from recorder.errors import describe
from recorder.text import one_line, visible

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
        Binding("pagedown", "page(1)"),
        Binding("pageup", "page(-1)"),
    ]

    def __init__(
        self,
        title: str,
        fields: Sequence[Field],
        submit: Callable[[Answers], Awaitable[Then]],
        about: str | Draw = "",
        verb: str = "save",
        *,
        quick: bool = False,
    ) -> None:
        """`about` stands below the fields: a few sentences, or a page that scrolls. Keys that are typed
        after enter wait for a `quick` form however long it takes. Another can be left with escape."""
        super().__init__()
        self._heading, self._submit, self._verb, self._quick = title, submit, verb, quick
        self._inputs = {
            field.name: Choice(field.choices, field.value)
            if field.choices
            else TextField(field.value, field.hint)
            for field in fields
        }
        self._about = Static(Content(visible(about))) if isinstance(about, str) else Page(selectable=False)
        if isinstance(self._about, Page) and not isinstance(about, str):
            self._about.can_focus = False
            self._about.show(about)
        self._problem = Static(id="problem")
        self._problem.display = False
        self._work: asyncio.Task[None] | None = None

    def compose(self) -> ComposeResult:
        with Vertical(classes="-paged" if isinstance(self._about, Page) else "") as frame:
            frame.border_title = Content(one_line(self._heading))
            moves = ["←→ choose"] if any(isinstance(each, Choice) for each in self._inputs.values()) else []
            if len(self._inputs) > 1:
                moves.append("tab next field")
            if isinstance(self._about, Page):
                moves.append("page keys scroll")
            frame.border_subtitle = " · ".join(moves)
            for name, each in self._inputs.items():
                yield Horizontal(Label(name), each)
            yield from (self._problem, self._about, Buttons(self._verb))

    def type_text(self, text: str) -> bool:
        """Text that is typed while a choice has the focus is meant for the first line of text."""
        lines = [each for each in self._inputs.values() if isinstance(each, TextField)]
        if not lines or isinstance(self.focused, TextField):
            return False
        lines[0].append(text)
        return True

    def action_page(self, by: int) -> None:
        if isinstance(self._about, Page):
            self._about.action_page(by)

    async def action_submit(self) -> None:
        if self._work is None or self._work.done():
            self._work = asyncio.create_task(self._run_submit())
            if not (await asyncio.wait([self._work], timeout=_QUICK_SECONDS))[0] and self.is_active:
                self._say("Working…")
                if self._quick:
                    await self._work

    async def _run_submit(self) -> None:
        try:
            given = {
                name: each.value if isinstance(each, Choice) else each.text.strip()
                for name, each in self._inputs.items()
            }
            then = await self._submit(given)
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

    def __init__(self, title: str, draw: Draw, verb: str = "", marked: str = "") -> None:
        super().__init__()
        self._page, self._heading, self._draw = Page(), title, draw
        self._buttons = Buttons()
        self.renew(verb)
        self._page.mark(marked)

    def compose(self) -> ComposeResult:
        yield Vertical(self._page, self._buttons)

    def renew(self, verb: str = "") -> None:
        self._buttons.verb = verb
        self._buttons.redraw()
        self._page.entitle(self._heading, "↑↓ move")
        self._page.show(self._draw, keep_place=True)

    def action_open(self) -> None:
        self.dismiss((True if self._page.item is None else self._page.item) if self._buttons.verb else None)

    action_submit = action_open


class Menu(ModalScreen[Item], ClosesOnlyItself[Item], Generic[Item]):
    BINDINGS = [Binding("enter", "open"), Binding("escape,q", "dismiss")]

    def __init__(self, title: str, items: Sequence[Item], draw: Callable[[Item, int], Line]) -> None:
        super().__init__()
        self._rows = RowList(title, draw)
        self._rows.show(items)
        self._rows.styles.height = len(items) + 2

    def compose(self) -> ComposeResult:
        yield Vertical(self._rows, Buttons("choose"))

    def action_open(self) -> None:
        self.dismiss(self._rows.item)

    action_submit = action_open
