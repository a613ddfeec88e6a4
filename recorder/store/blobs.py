"""Large values that many tasks share, such as an initial state. Each is stored once, under its digest."""

import threading
from collections import OrderedDict, deque

from sqlalchemy import Connection, select

from recorder.errors import StoreError
from recorder.inputs.secrets import masked_json
from recorder.state.codec import Json, digest, dumps
from recorder.state.tables import with_pages_changed
from recorder.store.packing import compress, unpack
from recorder.store.tables import blobs

_KEPT = 16


class BlobCache:
    """Keeps the last few values, so that trials share one copy of a state and it is hashed once."""

    def __init__(self) -> None:
        self._values: OrderedDict[str, Json] = OrderedDict()
        self._written: deque[tuple[Json, str]] = deque(maxlen=_KEPT)
        self._lock = threading.Lock()

    def get(self, connection: Connection, key: str) -> Json:
        with self._lock:
            if key not in self._values:
                data = connection.scalar(select(blobs.c.data).where(blobs.c.digest == key))
                if data is None:
                    raise StoreError(f"the store lacks the record {key}")
                self._values[key] = unpack(data)
            return self._keep(key, self._values[key])

    def row_for(self, connection: Connection, value: Json) -> tuple[str, list[dict[str, Json]]]:
        """A value's digest, and the row to insert if it is not stored yet."""
        with self._lock:
            data = None
            known = (*self._written, *((each, key) for key, each in self._values.items()))
            if (key := next((key for each, key in known if each is value), None)) is None:
                key = digest(data := _masked(value))
            # Last again, or a state that task after task shares would drop out and be hashed anew.
            others = (pair for pair in self._written if pair[0] is not value)
            self._written = deque([*others, (value, key)], maxlen=_KEPT)
        if connection.scalar(select(blobs.c.digest).where(blobs.c.digest == key)):
            return key, []
        return key, [{"digest": key, "data": compress(data or _masked(value))}]

    def _keep(self, key: str, value: Json) -> Json:
        self._values[key] = value
        self._values.move_to_end(key)
        while len(self._values) > _KEPT:
            self._values.popitem(last=False)
        return value


def _masked(value: Json) -> bytes:
    return masked_json(dumps(with_pages_changed(value, masked_json)))
