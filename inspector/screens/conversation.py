"""A trial read as a conversation, with the policy and the user's hidden instructions at hand."""

import asyncio
from collections.abc import Callable
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal

from inspector.actions import bindings_of
from inspector.drawing.events import conversation_lines, entry_lines, task_lines
from inspector.drawing.lines import Line
from inspector.drawing.marks import trial_name
from inspector.models.live_run import RunFeed, RunUpdate
from inspector.models.places import Place, place_of_cursor
from inspector.models.timeline import Cursor, Entry
from inspector.models.tree import StateTree
from inspector.screens.actions.reviewing import ReviewActions
from inspector.screens.base import BaseScreen, RunScreenBase
from inspector.screens.dialogs import Answers, Field, Form, Sheet
from inspector.widgets.page import Page
from inspector.widgets.pane import Pane
from recorder.errors import BadInput
from recorder.records.runs import TrialSummary
from recorder.text import counted, one_line


class ConversationScreen(RunScreenBase):
    """Shares the trial screen's cursor, so that each screen opens where the other was left."""

    PLACE = "conversation"
    ABOUT = (
        "Every message and call, in order. Long ones are cut, and enter reads one whole. Beside it, or "
        "behind tab on a narrow screen, stand the user's instructions, the system prompt and the tools. "
        "A search covers all of it, and x says that the trial went wrong at the selected line."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, feed: RunFeed, cursor: Cursor) -> None:
        super().__init__(feed)
        self._cursor = cursor
        self.talk, self.task_page = Page("Conversation", "talk"), Page("Task and policy", "task")
        self.talk.entitle("Conversation", "tab: the task and the policy")
        ReviewActions(self, cursor=lambda: cursor)

    def body(self) -> ComposeResult:
        yield Horizontal(self.talk, self.task_page)

    def breadcrumb(self) -> Line:
        return self.below(trial_name(self._cursor.reviewed.trial.summary), "conversation")

    def current(self) -> TrialSummary:
        return self._cursor.reviewed.trial.summary

    def place(self, below: Place | None) -> Place:
        return place_of_cursor(self.run_place, self._cursor)._replace(screen=self.PLACE)

    def on_mount(self) -> None:
        self.task_page.show(partial(task_lines, self._cursor.reviewed.trial.task))
        self._draw()
        self._follow()

    async def show_update(self, update: RunUpdate) -> None:
        if self._cursor.reviewed.id in update.changed:  # the trial screen below has read it again
            self._draw()

    def on_pane_moved(self, moved: Pane.Moved) -> None:
        if moved.pane is self.talk and isinstance(self.talk.item, Entry):
            self._cursor.go_to_entry(self.talk.item)

    def action_next_pane(self) -> None:
        self._show_task(self.focused is not self.task_page)

    def action_open(self) -> None:
        if isinstance(entry := self.talk.item, Entry) and self.focused is self.talk:
            draw = partial(entry_lines, self._cursor.reviewed, entry)
            self.app.push_screen(Sheet("Event", draw, marked=self._cursor.searched))

    def action_find(self) -> None:
        def found() -> None:
            self._draw()
            self._cursor.next_match(1)
            self._follow()

        self.app.push_screen(search_form(self, self._cursor, "conversation", "text", found))

    def action_next(self, by: int) -> None:
        if not self._cursor.matches:
            self.tell("Search first, with /.")
        elif not (self.task_page if self._cursor.index == 0 else self.talk).next_mark(by):
            self._cursor.next_match(by)
            self._follow()

    def action_back(self) -> None:
        if self._cursor.matches:
            self._cursor.search("")
            self._draw()
            self._follow()
        else:
            self.dismiss()

    def _draw(self) -> None:
        cursor = self._cursor
        uncut = {id(cursor.entries[row]) for row in cursor.matches}
        self.talk.show(
            partial(conversation_lines, cursor.reviewed, cursor.entries[1:], uncut), keep_place=True
        )

    def _follow(self) -> None:
        cursor = self._cursor
        self._show_task(cursor.index == 0 and bool(cursor.matches))
        self.talk.select(cursor.entry if cursor.index else None)
        self.talk.mark(cursor.searched)
        self.task_page.mark(cursor.searched)

    def _show_task(self, shown: bool) -> None:
        self.set_class(shown, "-on-task")
        self.set_focus(self.task_page if shown else self.talk)


def search_form(
    screen: BaseScreen, searched: Cursor | StateTree, where: str, hint: str, found: Callable[[], None]
) -> Form:
    async def submit(given: Answers) -> None:
        await asyncio.to_thread(searched.search, given["find"])
        if not searched.matches:
            raise BadInput("Nothing holds that.")
        count = counted(len(searched.matches), "match", "matches")
        screen.tell(f"{count} for {one_line(given['find'], 20)}. n and N move, esc ends the search.")
        found()

    return Form(f"Search the {where}", [Field("find", hint=hint)], submit, verb="search")
