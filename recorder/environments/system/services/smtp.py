"""An `smtp` service: it accepts any login and any mail, and sends none."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Iterator
from email import message_from_bytes, policy
from email.message import MIMEPart
from email.utils import parseaddr
from typing import AnyStr
from weakref import WeakSet

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, Session

from providers.json_text import well_formed
from recorder.environments.loopback import listening
from recorder.environments.system.services.stand_in import StandIn, content_of, file_record
from recorder.limits import STAND_IN_BYTES
from recorder.state.codec import Json

_IDLE_SECONDS = 24 * 3600
logging.getLogger("mail.log").disabled = True  # aiosmtpd's log, which quotes what clients send


class SmtpStandIn(StandIn):
    @contextlib.asynccontextmanager
    async def _listening(self, port: int) -> AsyncIterator[None]:
        connections: WeakSet[SMTP] = WeakSet()

        def connect() -> SMTP:
            connections.add(connection := _SmtpConnection(self))
            return connection

        try:
            async with listening(port, connect):
                yield
        finally:
            for connection in connections:
                if connection.transport:
                    connection.transport.close()

    async def handle_DATA(self, connection: SMTP, session: Session, envelope: Envelope) -> str:
        faults = self._next_faults()
        if "error" not in faults:
            self._record(mail_record(envelope))
        await self._delay(faults)
        if "lost_reply" in faults and connection.transport:
            connection.transport.close()
        return "451 The service is unavailable. The mail was not sent." if "error" in faults else "250 OK"

    async def handle_exception(self, error: Exception) -> str:
        self._report_unread("a mail", error)
        return "554 The mail could not be read."

    def on_status(self, status: str) -> None:
        if status.startswith(("552", "500 Line too long")):
            self._report_too_large("a mail")


class _SmtpConnection(SMTP):
    line_length_limit = STAND_IN_BYTES  # real servers take lines longer than the standard allows

    def __init__(self, stand_in: SmtpStandIn) -> None:
        super().__init__(
            stand_in,
            data_size_limit=STAND_IN_BYTES,
            enable_SMTPUTF8=True,
            hostname="localhost",  # or it asks DNS for the machine's name
            timeout=_IDLE_SECONDS,
            auth_require_tls=False,
            authenticator=lambda *_: AuthResult(success=True),
            loop=asyncio.get_running_loop(),
        )
        self._stand_in = stand_in

    async def push(self, status: AnyStr) -> None:
        if isinstance(status, str):
            self._stand_in.on_status(status)  # aiosmtpd refuses a large mail without calling its handler
        await super().push(status)


def mail_record(envelope: Envelope) -> dict[str, Json]:
    """Reads a mail as a record. It leaves out the date and the message id, which differ each time."""
    message = message_from_bytes(envelope.original_content or b"", policy=policy.default)
    text, html = message.get_body(("plain",)), message.get_body(("html",))
    return {
        "from": well_formed(parseaddr(str(message.get("from", "")))[1] or envelope.mail_from or ""),
        "to": [well_formed(address) for address in envelope.rcpt_tos],
        "subject": well_formed(str(message.get("subject", ""))),
        "text": _text_of(text),
        "html": _text_of(html),
        "attachments": [
            file_record(part) for part in _parts(message) if part is not text and part is not html
        ],
    }


def _parts(part: MIMEPart) -> Iterator[MIMEPart]:
    """Gives the parts of a mail. Unlike `walk`, this keeps an attached mail in one piece."""
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for inner in part.iter_parts():
            yield from _parts(inner)
    else:
        yield part


def _text_of(part: MIMEPart | None) -> str | None:
    """Decodes a text without its last line break, which SMTP adds to a text that has none."""
    if part is None:
        return None
    try:
        text = content_of(part).decode(part.get_content_charset("utf-8"), errors="replace")
    except LookupError:  # a charset that Python does not know
        text = content_of(part).decode(errors="replace")
    return text.replace("\r\n", "\n").removesuffix("\n")
