"""Keeps a board up to date, and tells the screens that show it."""

import asyncio
from collections.abc import Awaitable, Callable

from inspector.models.board import Board, News
from inspector.models.case import Case, load_case
from inspector.models.desk import Desk

_LIVE_SECONDS = 1 / 40
_IDLE_SECONDS = 0.5
"""A finished run still changes, when a colleague labels it or it is resumed."""


class Feed:
    def __init__(self, desk: Desk, board: Board) -> None:
        self.desk, self.board = desk, board
        self.listeners: list[Callable[[News], Awaitable[None]]] = []
        self.suite_file = ""
        """The last that the reviewer named for this run."""
        self._one_at_a_time = asyncio.Lock()

    async def catch_up(self) -> None:
        async with self._one_at_a_time:
            if news := self.board.apply(await asyncio.to_thread(self.board.read)):
                for listener in list(self.listeners):
                    await listener(news)

    async def follow(self) -> None:
        """Runs until it is cancelled, or the store fails."""
        while True:
            await asyncio.sleep(_LIVE_SECONDS if self.board.run.live else _IDLE_SECONDS)
            await self.catch_up()

    async def filter(self, query: str) -> None:
        async with self._one_at_a_time:
            self.board.narrow(query, await asyncio.to_thread(self.board.find, query))

    async def case(self, trial: str) -> Case:
        return await asyncio.to_thread(load_case, self.desk.store, self.board.run, trial)
