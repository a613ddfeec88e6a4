"""A stand-in takes the place of a mail server or an outside API in one trial. What it receives is state."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from email.message import Message
from functools import cache
from typing import Any

from providers.json_text import well_formed
from recorder.environments.processes import despite_cancels
from recorder.environments.system.sources.files import fingerprint
from recorder.errors import describe
from recorder.limits import MIB, STAND_IN_BYTES
from recorder.records.coverage import BlindSpot
from recorder.state.codec import Json
from recorder.suite.model import Fault

_MOST_BLIND_SPOTS = 10


class StandIn(ABC):
    """A stand-in answers on another thread, so what the trial reads of it is replaced and never changed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._faults: Sequence[Fault] = ()
        self._on_fault: Callable[[str], object] = lambda _: None
        self.clear()

    @abstractmethod
    def _listening(self, port: int) -> AbstractAsyncContextManager[None]: ...

    @asynccontextmanager
    async def serving(self, port: int) -> AsyncIterator[None]:
        stack = AsyncExitStack()
        try:
            await _on_own_loop(stack.enter_async_context(self._listening(port)))
            yield
        finally:
            await despite_cancels(_on_own_loop(stack.aclose()))

    def clear(self) -> None:
        """Forgets what came while the system was being set up, which is no part of the trial."""
        self.blind_spots: Counter[BlindSpot] = Counter()
        """With how often each was met, since under `watch` each time may be another conversation's."""
        self.generated: frozenset[str] = frozenset()
        """The values that it made up for its replies, which may differ in another trial."""
        self._records: dict[str, Json] = {}
        self._writes = 0

    def inject(self, faults: Sequence[Fault], on_fault: Callable[[str], None]) -> None:
        loop = asyncio.get_running_loop()
        self._on_fault = lambda text: loop.call_soon_threadsafe(on_fault, text)
        self._faults = [fault for fault in faults if fault.service == self.name]

    async def read(self) -> Json:
        return self._records

    def _record(self, record: dict[str, Json]) -> None:
        self._records = {**self._records, str(len(self._records) + 1): record}

    def _next_faults(self) -> dict[str, Fault]:
        """Counts one mail or write, and gives the faults that hit it by their kinds."""
        self._writes += 1
        hits: dict[str, Fault] = {fault.kind: fault for fault in self._faults if fault.call == self._writes}
        for kind in hits:
            self._on_fault(f"injected fault: {kind} at the service {self.name}")
        return hits

    async def _delay(self, faults: dict[str, Fault]) -> None:
        """Holds back only the reply, since a record that waited might come after the trial was judged."""
        if "delay" in faults:
            await asyncio.sleep(faults["delay"].seconds)

    def _report(self, spot: BlindSpot) -> None:
        if spot in self.blind_spots or len(self.blind_spots) < _MOST_BLIND_SPOTS:
            self.blind_spots = self.blind_spots + Counter([spot])

    def _report_unread(self, what: str, error: Exception) -> None:
        self._report(
            BlindSpot(f"the service {self.name} failed on {what} ({describe(error)})", hides="ending")
        )

    def _report_too_large(self, what: str) -> None:
        cause = f"the service {self.name} refused {what} larger than the limit of {STAND_IN_BYTES // MIB} MiB"
        self._report(BlindSpot(cause, hides="changes"))


async def _on_own_loop(work: Coroutine[Any, Any, None]) -> None:
    await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _own_loop()))


@cache
def _own_loop() -> asyncio.AbstractEventLoop:
    """An async agent in this process blocks the trial's loop while it waits for a client such as smtplib."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="trialscope-stand-ins", daemon=True).start()
    return loop


def content_of(part: Message) -> bytes:
    """The bytes of one part of a mail or a form, without its transfer encoding."""
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else part.as_bytes()  # an attached mail has parts of its own


def file_record(part: Message) -> dict[str, Json]:
    name = part.get_filename()
    return {
        "filename": name and well_formed(name),
        "type": part.get_content_type(),
        **fingerprint(content_of(part)),
    }
