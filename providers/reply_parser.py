"""Reads the reply to a request that someone else sent, as its bytes pass by."""

from collections.abc import Callable

from providers.endpoint import LAST_EVENTS, Assembler, parse_document, reading_reply
from providers.failures import Failure
from providers.json_text import Document
from providers.protocol import Reply

_STREAM_OPENINGS = (b"data:", b"event:", b":")


class ReplyParser:
    """Both methods raise `Failure` for an error event, or a reply that is cut off or malformed."""

    def __init__(self, assembler: Assembler, read: Callable[[Document], Reply]) -> None:
        self.complete = False
        """Whether a stream's last event has passed."""
        self._assembler, self._read = assembler, read
        self._unread = bytearray()
        self._data: list[bytes] = []
        self._streamed = False

    @property
    def text(self) -> str:
        return self._assembler.text

    def feed(self, chunk: bytes) -> None:
        self._unread += chunk
        self._streamed = self._streamed or self._unread[:100].lstrip().startswith(_STREAM_OPENINGS)
        if self._streamed and b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._add_line(bytes(line).strip())

    def reply(self) -> Reply:
        if self._streamed:
            self.feed(b"\n\n")
        with reading_reply():
            whole = self._unread.decode("utf-8-sig", "replace")
            document = self._assembler.finished() if self._streamed else parse_document(whole)
            if document is None:
                raise Failure("the stream ended before the reply did")
            return self._read(document)

    def _add_line(self, line: bytes) -> None:
        if line.startswith(b"data:"):
            self._data.append(line[5:])
        elif not line:
            data, self._data = b"\n".join(self._data).decode(errors="replace").strip(), []
            if data == "[DONE]":
                self.complete = True
            elif data and not self.complete:
                event = parse_document(data)
                with reading_reply():
                    self._assembler.add(event)
                self.complete = event.get("type") in LAST_EVENTS
