"""The run's one filter, which every screen of that run obeys and shows."""

from collections.abc import Callable

from inspector.models.run_queue import NOT_MINE
from inspector.screens.base import RunScreenBase, SharedActions
from inspector.screens.dialogs import Answers, Field, Form

_HELP = """\
word, "some words"  in a message, a call or a result
verdict:fail        or pass, error, ungraded, running, interrupted
tool:NAME  task:ID  called this tool; is of this task
tag:TAG             its task has this tag
path:/orders/*      has a discrepancy there
why:never_looked    failed for this kind of reason
label:escalate      or another label, agent_error/WORD, any, none
unreviewed:me       a failure that you, or NAME, have not labelled
escalation:3        belongs to this escalation
is:silent           or disputed, ruled, steered"""


class FilterActions(SharedActions):
    NAME = "filter"

    def __init__(self, screen: RunScreenBase, filtered: Callable[[], object] = object) -> None:
        """`filtered` is called once the screen shows the new filter."""
        super().__init__(screen)
        self._filtered = filtered

    def action_edit(self) -> None:
        async def submit(given: Answers) -> None:
            await self.apply(given["filter"])

        fields = [Field("filter", self.live_run.query, hint="such as: refund verdict:fail is:silent")]
        self.app.push_screen(Form("Filter trials", fields, submit, _HELP, "filter", quick=True))

    async def action_not_mine(self) -> None:
        query = self.live_run.query
        await self.apply(
            (query.replace(NOT_MINE, "") if NOT_MINE in query else f"{NOT_MINE} {query}").strip()
        )

    async def apply(self, query: str) -> None:
        await self.feed.filter(query)
        self._filtered()
