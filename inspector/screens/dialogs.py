"""Three kinds of dialog: a form to fill in, a sheet to read, and a menu to search and choose from."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen, Screen
from textual.widgets import Label, Static

from inspector.drawing.lines import Line, plain
from inspector.widgets.form_parts import Buttons, Choice, TextField
from inspector.widgets.page import Draw, Page
from inspector.widgets.pane import Item, RowList
from recorder.errors import describe
from recorder.text import one_line, visible

Result = TypeVar("Result")
Answers: TypeAlias = dict[str, str]
Then: TypeAlias = Callable[[], object] | None
"""What to do once a dialog has closed, such as opening another."""
_QUICK_SECONDS = 0.5
_SEARCHED_WIDTH = 200
_UNSAVED = "Closing drops what you typed. Do it again to close all the same."


class ClosesOnlyItself(Screen[Result]):
    """Textual's `dismiss` closes whichever screen is on top, so a key typed ahead could close another."""

    def dismiss(self, result: Any = None) -> AwaitComplete:
        return super().dismiss(result) if self.is_active else AwaitComplete()


class Field(NamedTuple):
    name: str
    value: str = ""
    choices: Sequence[str] | Mapping[str, str] = ()
    """A mapping gives each choice's meaning. If `value` is not among them, none is chosen at first."""
    hint: str = ""


class Form(ModalScreen[None], ClosesOnlyItself[None]):
    """Fields to fill in. If `submit` raises an error, the form shows it and stays open with what was
    typed."""

    BINDINGS = [
        Binding("enter", "submit", priority=True),
        Binding("escape", "close"),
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
        """`about` stands above the fields: a few sentences, or a page that scrolls. Keys that are typed
        after enter wait for a `quick` form however long it takes. Another can be left with escape."""
        super().__init__()
        self._submit, self._verb, self._quick = submit, verb, quick
        self.inputs = {
            field.name: Choice(field.choices, field.value)
            if field.choices
            else TextField(field.value, field.hint)
            for field in fields
        }
        self._about = Static(Content(visible(about))) if isinstance(about, str) else Page(selectable=False)
        self._about.display = bool(about)
        if isinstance(self._about, Page) and not isinstance(about, str):
            self._about.can_focus = False
            self._about.show(about)
        self._problem = Static(id="problem")
        self._problem.display = False
        self._work: asyncio.Task[None] | None = None
        self._warned_of: list[str] = []
        self._frame = Vertical(classes="-paged" if isinstance(self._about, Page) else "")
        self.entitle(title)

    @property
    def lines(self) -> list[TextField]:
        return [each for each in self.inputs.values() if isinstance(each, TextField)]

    def compose(self) -> ComposeResult:
        with self._frame as frame:
            moves = ["←→ choose"] if len(self.lines) < len(self.inputs) else []
            if len(self.inputs) > 1:
                moves.append("tab next field")
            if isinstance(self._about, Page):
                moves.append("page keys scroll")
            frame.border_subtitle = " · ".join(moves)
            yield self._about
            for name, each in self.inputs.items():
                yield Horizontal(Label(name), each)
            yield from (self._problem, Buttons(self._verb))

    def entitle(self, title: str) -> None:
        self._frame.border_title = Content(one_line(title))

    def type_text(self, text: str) -> bool:
        """Text that is typed while a choice has the focus is meant for the next line of text."""
        if not self.lines or isinstance(self.focused, TextField):
            return False
        inputs = list(self.inputs.values())
        below = inputs[inputs.index(self.focused) :] if isinstance(self.focused, Choice) else []
        next((each for each in below if isinstance(each, TextField)), self.lines[0]).append(text)
        return True

    def warns_of_loss(self) -> bool:
        """Whether the form must stay open to say, once, that closing it would drop what was typed."""
        typed = [each.text for each in self.lines if each.is_edited]
        if not typed or typed == self._warned_of or (self._work and not self._work.done()):
            return False
        self._warned_of = typed
        self.say(_UNSAVED)
        return True

    def say(self, text: str) -> None:
        self._problem.display = bool(text)
        self._problem.update(Content(one_line(text, 600)))

    async def action_close(self) -> None:
        if not self.warns_of_loss():
            self.dismiss()

    def action_page(self, by: int) -> None:
        if isinstance(self._about, Page):
            self._about.action_page(by)

    async def action_submit(self) -> None:
        if self._work is None or self._work.done():
            self._work = asyncio.create_task(self._run_submit())
            if not (await asyncio.wait([self._work], timeout=_QUICK_SECONDS))[0] and self.is_active:
                self.say("Working…")
                if self._quick:
                    await self._work

    async def _run_submit(self) -> None:
        given = {
            name: each.value if isinstance(each, Choice) else each.text.strip()
            for name, each in self.inputs.items()
        }
        for name, each in self.inputs.items():
            if isinstance(each, Choice) and not each.value:
                self.set_focus(each)
                self.say(f"Choose the {name} first, with ← and →.")
                return
        try:
            then = await self._submit(given)
        except Exception as error:  # a suite's own code runs here, and may raise anything
            self.say(describe(error))
            return
        if self.is_active:
            self.dismiss()
            if then:
                self.app.call_next(then)


class Sheet(ModalScreen[object], ClosesOnlyItself[object]):
    """With a `verb`, enter closes it with the item of the selected block, or with True if it has none."""

    BINDINGS = [Binding("enter", "open"), Binding("escape,question_mark", "close"), Binding("q", "app.quit")]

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
        self._page.entitle(self._heading)
        self._page.show(self._draw, keep_place=True)

    def action_open(self) -> None:
        self.dismiss((True if self._page.item is None else self._page.item) if self._buttons.verb else None)

    action_submit = action_open

    def action_close(self) -> None:
        self.dismiss()


class _MenuRows(RowList[Item], can_focus=False):
    def clicked(self, column: int, row: int) -> None:
        if 0 <= self.top + row < len(self.items):
            self.app.call_next(self.app.run_action, "open", self.screen)


class Menu(ModalScreen[Item], ClosesOnlyItself[Item], Generic[Item]):
    """Typing leaves the rows that hold each typed word. Those that hold the first word soonest lead."""

    BINDINGS = [
        Binding("enter", "open", priority=True),
        Binding("escape", "close"),
        Binding("down", "move(1)"),
        Binding("up", "move(-1)"),
        Binding("pagedown", "move(10)"),
        Binding("pageup", "move(-10)"),
    ]

    def __init__(self, title: str, items: Sequence[Item], draw: Callable[[Item, int], Line]) -> None:
        super().__init__()
        self._heading = title
        self._texts = [(plain(draw(item, _SEARCHED_WIDTH)).casefold(), item) for item in items]
        self._rows = _MenuRows("", draw, empty="Nothing here holds those words.")
        self._rows.show(items)
        self._rows.styles.height = len(items)

    def compose(self) -> ComposeResult:
        search = TextField("", "type to search")
        search.on_edit = self._search
        with Vertical() as frame:
            frame.border_title = Content(one_line(self._heading))
            yield from (search, self._rows, Buttons("choose"))

    def action_move(self, by: int) -> None:
        self._rows.action_move(by)

    def action_open(self) -> None:
        if self._rows.items:
            self.dismiss(self._rows.item)

    action_submit = action_open

    def action_close(self) -> None:
        self.dismiss()

    def _search(self, typed: str) -> None:
        words = typed.casefold().split() or [""]
        found = [each for each in self._texts if all(word in each[0] for word in words)]
        self._rows.show([item for _, item in sorted(found, key=lambda each: each[0].index(words[0]))], 0)
