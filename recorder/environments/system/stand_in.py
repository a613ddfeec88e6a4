"""A stand-in takes the place of a mail server or an outside API in one trial. What it receives is state."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from email.message import Message

from providers.json_text import well_formed
from recorder.environments.system.files import fingerprint
from recorder.limits import MIB, STAND_IN_BYTES
from recorder.records.coverage import BlindSpot
from recorder.state.codec import Json
from recorder.suite.model import Fault


class StandIn(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self._faults: Sequence[Fault] = ()
        self._on_fault: Callable[[str], None] = lambda _: None
        self.clear()

    @abstractmethod
    def serving(self, port: int) -> AbstractAsyncContextManager[None]: ...

    def clear(self) -> None:
        """Forgets what came while the system was being set up, which is no part of the trial."""
        self.blind_spots: dict[BlindSpot, None] = {}
        self.generated: set[str] = set()
        """The values that it made up for its replies, which may differ in another trial."""
        self._records: dict[str, Json] = {}
        self._writes = 0

    def inject(self, faults: Sequence[Fault], on_fault: Callable[[str], None]) -> None:
        self._faults, self._on_fault = [fault for fault in faults if fault.service == self.name], on_fault

    async def read(self) -> Json:
        return self._records

    def _record(self, record: dict[str, Json]) -> None:
        self._records = {**self._records, str(len(self._records) + 1): record}  # earlier states stay as read

    def _next_faults(self) -> dict[str, Fault]:
        """Counts one mail or write, and gives the faults that hit it by their kinds."""
        self._writes += 1
        hits: dict[str, Fault] = {fault.kind: fault for fault in self._faults if fault.call == self._writes}
        for kind in hits:
            self._on_fault(f"injected fault: {kind} at the service {self.name}")
        return hits

    async def _delay(self, faults: dict[str, Fault]) -> None:
        """Only the reply is late. A record that waited too might come after the trial had been judged."""
        if "delay" in faults:
            await asyncio.sleep(faults["delay"].seconds)

    def _report(self, spot: BlindSpot) -> None:
        self.blind_spots[spot] = None

    def _report_too_large(self, what: str) -> None:
        cause = f"the service {self.name} refused {what} larger than the limit of {STAND_IN_BYTES // MIB} MiB"
        self._report(BlindSpot(cause, hides="changes"))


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
