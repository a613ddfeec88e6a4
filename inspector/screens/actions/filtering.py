"""The run's one filter, which every screen of that run obeys and shows."""

from collections.abc import Callable

from inspector.screens.base import RunScreenBase, SharedActions
from inspector.screens.dialogs import Answers, Field, Form

_HELP = """\
word, "some words"  in a message, a call or a result
verdict:fail        or pass, error, ungraded, running, interrupted
tool:NAME  task:ID  called this tool; is of this task
path:/orders/*      has a discrepancy there
label:escalate      or another label, any, none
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
        self.app.push_screen(Form("Filter trials", fields, submit, _HELP, "filter"))

    async def apply(self, query: str) -> None:
        await self.feed.filter(query)
        self._filtered()
