"""Values as the store's columns hold them: text that both databases accept, and compressed JSON."""

import re
import threading
from collections.abc import Sequence

import zstandard
from sqlalchemy import JSON, Dialect, Text, TypeDecorator

from recorder.errors import StoreError
from recorder.inputs import secrets
from recorder.inputs.secrets import masked, masked_state
from recorder.records.events import Event, event_to_json
from recorder.state.codec import Json, dumps, loads
from recorder.state.patches import Patch

_FRAME = b"\x28\xb5\x2f\xfd"
_WORTH_COMPRESSING = 256
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=3, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


def compress(data: bytes) -> bytes:
    return _codecs.compressor.compress(data) if len(data) > _WORTH_COMPRESSING else data


def decompress(data: bytes) -> bytes:
    try:
        return _codecs.decompressor.decompress(data) if data.startswith(_FRAME) else data
    except zstandard.ZstdError as error:
        raise StoreError(f"the store holds a damaged record ({error})") from None


def pack(value: Json) -> bytes:
    """Serialises and compresses a value, with its secrets masked."""
    return compress(secrets.masked_json(dumps(value)))


def unpack(data: bytes) -> Json:
    try:
        return loads(decompress(data))
    except ValueError as error:
        raise StoreError(f"the store holds a damaged record ({error})") from None


def transcript_json(events: Sequence[Event], start: Patch, closing: Patch) -> dict[str, Json]:
    """The shape of a transcript, and of each chunk of one, without its secrets."""
    return serialised_transcript(events, start, closing)[0]


def serialised_transcript(
    events: Sequence[Event], start: Patch, closing: Patch
) -> tuple[dict[str, Json], bytes]:
    """A transcript without its secrets, and its bytes, which the search for secrets has made anyway."""
    whole: Json = {"events": list(map(event_to_json, events)), "start": start, "closing": closing}
    if not secrets.may_be_in(data := dumps(whole)):
        return whole, data
    whole = secrets.masked_state(whole)
    for event in whole["events"]:
        event.update(secrets.masked({name: part for name, part in event.items() if name != "patch"}))
    return whole, dumps(whole)


def storable(text: str) -> str:
    """Masks secrets, and replaces NUL and lone surrogates, which a database would refuse."""
    text = masked(text)
    return text if text.isprintable() else _UNSTORABLE.sub("\ufffd", text)


class FreeText(TypeDecorator[str]):
    """A column of text from outside. What was recorded stays exact in the packed columns."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


class FreeJson(TypeDecorator[Json]):
    """A column of JSON from outside, without its secrets."""

    impl = JSON
    cache_ok = True

    def process_bind_param(self, value: Json, dialect: Dialect) -> Json:
        return masked_state(value)
