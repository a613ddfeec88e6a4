"""Decides when a trial waits for another's copy of the database, rather than have one more made."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress


class CopyQueue:
    def __init__(self) -> None:
        self.most = sys.maxsize
        """How many copies the disk has room for."""
        self.patience = 0.0
        """How long making a copy takes, where that is long enough to matter."""
        self._made = self._in_use = 0
        self._queue, self._returned = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._queue:
            if self._in_use == self._made > 0 and (self.patience or self._made >= self.most):
                self._returned.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self.patience if self._made < self.most else None):
                        await self._returned.wait()
            self._in_use += 1
            self._made = max(self._made, self._in_use)
        try:
            yield
        finally:
            self._in_use -= 1
            self._returned.set()
