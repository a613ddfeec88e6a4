"""Checks a recording that came from a file, which anyone may have edited."""

from providers.protocol import Reply
from recorder.inputs.fields import Malformed, conforming
from recorder.records.recordings import OWN_ROUTE, RecordedExchange, Recording
from recorder.replay.deltas import whole_requests
from recorder.replay.models import reply_from
from recorder.replay.replies import body_bytes


def check_recording(recording: Recording) -> None:
    """Raises `Malformed` for what would otherwise fail in the middle of a replay."""
    if "" in recording.places.values():
        raise Malformed("a place of the recording is empty")
    whole_requests(recording.exchanges)
    for number, exchange in enumerate(recording.exchanges, 1):
        try:
            _sendable(exchange)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Malformed(f"reply {number} of the recording is damaged") from None


def _sendable(exchange: RecordedExchange) -> Reply | bytes | None:
    reply = exchange.reply
    if reply.status == 0 and (reply.ending != "whole" or exchange.route == OWN_ROUTE):
        return None
    if not (200 <= reply.status < 600 and reply.content_type.isascii() and reply.content_type.isprintable()):
        raise ValueError("not the head of an HTTP response")
    return conforming(reply_from(reply)) if exchange.route == OWN_ROUTE else body_bytes(reply)
