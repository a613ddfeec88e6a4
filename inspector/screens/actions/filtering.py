"""The run's one filter, which every screen of that run obeys and shows."""

import asyncio
from collections.abc import Callable

from inspector.models.run_queue import NOT_MINE
from inspector.screens.base import RunScreenBase, SharedActions
from inspector.screens.dialogs import Answers, Field, Form
from recorder.errors import TrialscopeError
from recorder.text import counted, one_line

_PAUSE_SECONDS = 0.1
_HELP = """\
words  verdict:fail  task:ID  tag:TAG  tool:NAME  path:/orders/*  is:silent
why:KIND  party:user  label:agent_error  unreviewed:me  escalation:3"""


class FilterActions(SharedActions):
    NAME = "filter"

    def __init__(self, screen: RunScreenBase, filtered: Callable[[], object] = object) -> None:
        """`filtered` is called once the screen shows the new filter."""
        super().__init__(screen)
        self._filtered = filtered

    async def action_not_mine(self) -> None:
        query = self.live_run.query
        await self.apply(
            (query.replace(NOT_MINE, "") if NOT_MINE in query else f"{NOT_MINE} {query}").strip()
        )

    async def apply(self, query: str) -> None:
        await self.feed.filter(query)
        self._filtered()


class FilterForm(Form):
    """Lies along the foot of the screen, which follows each letter. Escape puts the earlier filter back."""

    def __init__(self, actions: FilterActions) -> None:
        self._actions, self._before = actions, actions.live_run.query
        self._following: asyncio.Task[None] | None = None
        self._wanted: str | None = None
        """What was typed and is not applied yet."""
        super().__init__("Filter", [Field("/", self._before)], self._keep, _HELP, "keep", quick=True)
        self.lines[0].on_edit = self._edited
        self.lines[0].select_on_focus = False

    async def action_close(self) -> None:
        typed = self.lines[0].text.strip()
        await self._settle_on(self._before)
        self.dismiss()
        if typed != self._before:
            self._actions.screen.tell(f"Dropped the filter {one_line(typed, 60)}" if typed else "")

    async def _keep(self, given: Answers) -> None:
        await self._settle_on(given["/"])

    async def _settle_on(self, query: str) -> None:
        self._wanted = None
        if self._following:
            await self._following
        await self._actions.apply(query)

    def _edited(self, text: str) -> None:
        self._wanted = text.strip()
        if self._following is None or self._following.done():
            self._following = asyncio.create_task(self._follow())

    async def _follow(self) -> None:
        """A reading is never cancelled, since the store gives each change only once."""
        while self._wanted is not None:
            await asyncio.sleep(_PAUSE_SECONDS)
            query, self._wanted = self._wanted, None
            if query is None or not self.is_attached:
                return
            try:
                await self._actions.apply(query)
            except TrialscopeError as error:
                self.say(str(error))
            else:
                matching = self._actions.live_run.queue.matching
                self.say("")
                self.entitle("Filter" if matching is None else f"Filter: {counted(len(matching), 'trial')}")
