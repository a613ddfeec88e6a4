"""The form that searches a trial's events or its state."""

import asyncio
from collections.abc import Callable

from inspector.models.timeline import Cursor
from inspector.models.tree import StateTree
from inspector.screens.base import BaseScreen
from inspector.screens.dialogs import Answers, Field, Form
from inspector.text import counted, one_line
from recorder.errors import BadInput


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
