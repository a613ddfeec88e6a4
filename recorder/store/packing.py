"""JSON as the store's binary columns hold it: exact, and compressed with zstd."""

import threading
from collections.abc import Sequence

import zstandard

from recorder.errors import StoreError
from recorder.inputs import secrets
from recorder.records.events import Event, event_to_json
from recorder.state.codec import Json, dumps, loads
from recorder.state.patches import Patch

_FRAME = b"\x28\xb5\x2f\xfd"
_WORTH_COMPRESSING = 256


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
    """Without its secrets."""
    return compress(secrets.masked_json(dumps(value)))


def unpack(data: bytes) -> Json:
    try:
        return loads(decompress(data))
    except ValueError as error:
        raise StoreError(f"the store holds a damaged record ({error})") from None


def transcript_json(events: Sequence[Event], start: Patch, closing: Patch) -> dict[str, Json]:
    """The shape of a transcript, and of each chunk of one, without its secrets."""
    whole: Json = {"events": [event_to_json(event) for event in events], "start": start, "closing": closing}
    if secrets.may_be_in(dumps(whole)):
        whole = secrets.masked_state(whole)
        for event in whole["events"]:
            event.update(secrets.masked({name: part for name, part in event.items() if name != "patch"}))
    return dict(whole)
