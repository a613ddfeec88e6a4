"""How a state with large tables is stored, and which of its rows a run keeps.

Under `keep: all` a table is stored as compressed pages, which are opened only when a row is asked for.
Under `keep: touched` only its size and digest are. Either way, a patch carries the earlier value of each
row that it changes, so reading a trial opens no page.
"""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice

import zstandard

from recorder.errors import StoreError
from recorder.limits import STATE_BYTES
from recorder.state.codec import Json, dumps, loads
from recorder.state.patches import LARGE, Patch, apply_patch, kept_rows, plain_bytes
from recorder.state.paths import Path, parse_path
from recorder.state.rows import Baseline, NotKept, Rows, baseline_of
from recorder.state.values import ABSENT

_TABLES = "$trialscope:tables"
_SEARCHES_BEFORE_INDEX = 200
_SAMPLE = 100
_MOST_NAMED_AT_ONCE = 10_000


class Pages:
    """All the rows of a table. A page is a list of keys and a list of columns, each compressed as text."""

    def __init__(self, columns: Sequence[str], pages: Iterable[Sequence[str]] = ()) -> None:
        self.columns, self.pages = list(columns), list(pages)
        self._open: tuple[int, dict[str, Json]] = (-1, {})
        self._keys: list[bytes] = []
        self._index: dict[str, int] = {}
        self._searches = 0

    def add(self, keys: Sequence[str], columns: Sequence[Sequence[Json]]) -> int:
        """Add a page of rows. Returns about how many bytes they would take as JSON."""
        parts = dumps(keys), dumps(columns)
        self.pages.append([_packed(part) for part in parts])
        return sum(map(len, parts)) + len(keys) * (len(dumps(self.columns)) + 1)

    def digest(self) -> str:
        found = hashlib.sha256(dumps(self.columns))
        for page in self.pages:
            found.update("".join(page).encode())
        return found.hexdigest()[:32]

    def row(self, key: str) -> Json:
        if key in (rows := self._open[1]):
            return rows[key]
        return next((rows[key] for rows in map(self._page, self._pages_with(key)) if key in rows), ABSENT)

    def rows(self) -> Iterator[tuple[str, Json]]:
        for number in range(len(self.pages)):
            yield from self._page(number).items()

    def _pages_with(self, key: str) -> Iterable[int]:
        """Searching the keys' bytes takes milliseconds and no memory. An index pays only after many."""
        self._keys = self._keys or [_unpacked(keys) for keys, _ in self.pages]
        self._searches += 1
        if self._searches < _SEARCHES_BEFORE_INDEX and key.isascii() and key.isprintable():
            return (number for number, keys in enumerate(self._keys) if dumps(key) in keys)
        self._index = self._index or {key: n for n, keys in enumerate(self._keys) for key in loads(keys)}
        return [self._index[key]] if key in self._index else []

    def _page(self, number: int) -> dict[str, Json]:
        if (opened := self._open)[0] != number:
            keys, columns = (loads(_unpacked(part)) for part in self.pages[number])
            rows = (dict(zip(self.columns, row, strict=True)) for row in zip(*columns, strict=True))
            opened = self._open = number, dict(zip(keys, rows, strict=True))
        return opened[1]


def tables_in(state: Json) -> dict[Path, Rows]:
    """The tables that stand on a baseline."""

    def below(value: Json, path: Path) -> Iterator[tuple[Path, Rows]]:
        if baseline_of(value) is not None:
            yield path, value
        elif type(value) is dict and plain_bytes(value) is None:
            for name, member in value.items():
                yield from below(member, (*path, name))

    return dict(below(state, ())) if Baseline.alive else {}


def stored_form(state: Json) -> tuple[Json, Patch]:
    """A state as plain JSON: the part that tasks share, and the rows that are this state's own."""
    tables = tables_in(state)
    if not tables and not (type(state) is dict and _TABLES in state):
        return state, []
    own: Patch = []
    for path, rows in tables.items():
        keys = dict.fromkeys(rows.written())
        own += kept_rows(rows, keys, list(path))
        own += [["set", [*path, key], rows[key]] if key in rows else ["del", [*path, key]] for key in keys]
    rest = dumps(_replaced(state, tables, lambda rows: None))
    return _shared_form(rest, tuple((path, _base(rows)) for path, rows in tables.items())), own


@lru_cache(maxsize=1)  # given the same object again, the store does not serialise it again
def _shared_form(rest: bytes, baselines: tuple[tuple[Path, Baseline], ...]) -> Json:
    tables = [
        {"path": list(path), "name": base.name, "digest": base.digest, "count": base.count} | _pages_of(base)
        for path, base in baselines
    ]
    return {_TABLES: tables, "state": loads(rest)}


def _pages_of(base: Baseline) -> dict[str, Json]:
    if base.stored_whole and isinstance(base.source, Pages):
        return {"columns": base.source.columns, "pages": base.source.pages}
    return {}


def from_stored_form(shared: Json, own: Patch) -> Json:
    if not (type(shared) is dict and _TABLES in shared):
        return shared
    placed: Patch = []
    for table in shared[_TABLES]:
        base = Baseline(table["name"], table["digest"], table["count"], None)
        if "pages" in table:
            base.source, base.stored_whole = Pages(table["columns"], table["pages"]), True
        placed.append(["set", table["path"], Rows(base)])
    return apply_patch(shared["state"], placed + own)


def with_pages_changed(shared: Json, change: Callable[[bytes], bytes]) -> Json:
    """A shared form whose pages, as JSON text, have been through `change`. Any other value is left alone."""
    if not (type(shared) is dict and _TABLES in shared):
        return shared

    def changed(part: str) -> str:
        return part if (new := change(old := _unpacked(part))) == old else _packed(new)

    tables = [
        table | ({"pages": [list(map(changed, page)) for page in table["pages"]]} if "pages" in table else {})
        for table in shared[_TABLES]
    ]
    return shared if tables == shared[_TABLES] else shared | {_TABLES: tables}


def with_bytes_changed(state: Json, change: Callable[[bytes], bytes]) -> Json:
    """A state whose JSON text has been through `change`, part by part. `change` may give its input back."""
    shared, own = stored_form(state)
    parts = [with_pages_changed(shared, change), own]
    changed = change(data := dumps(parts))
    return state if parts[0] is shared and changed is data else from_stored_form(*loads(changed))


def with_named_rows(state: Json, checks: Json) -> Json:
    """An equal state, stored with the rows that a path anywhere in `checks` names. Raises `NotKept`."""
    if not (tables := tables_in(state)):
        return state
    named = {path: rows.copy() for path, rows in tables.items()}
    for path, expected in _paths_in(checks):
        for place, rows in named.items():
            if len(path) > len(place) and path[: len(place)] == place:
                if (key := path[len(place)]) not in ("*", "**"):
                    rows[key] = rows.get(key, ABSENT)
            elif place[: len(path)] == path and _needs_every_row(expected, rows):
                for name, row in list(rows.items()):
                    rows.note(name, row)
                    rows[name] = row
    return apply_patch(state, [["set", list(path), rows] for path, rows in named.items()])


def kept_part(state: Json) -> tuple[Json, str | None]:
    """A state without the rows that were not kept, and a sentence that says so if there are any."""
    partial = {path: rows for path, rows in tables_in(state).items() if not _base(rows).stored_whole}
    if not partial:
        return state, None

    def kept(rows: Rows) -> Json:
        return {key: rows[key] for key in [*_base(rows).kept(), *rows.written()] if key in rows}

    shown, total = sum(len(kept(rows)) for rows in partial.values()), sum(map(len, partial.values()))
    note = f"This run kept only touched rows (keep: touched), so {shown:,} of {total:,} rows are shown."
    return _replaced(state, partial, kept), note


def abridged(value: Json) -> Json:
    """A value to quote in a discrepancy. A table that is large, or not kept, is `{"$count": N}`."""

    def quoted(rows: Rows) -> Json:
        return (
            dict(rows.items()) if _base(rows).stored_whole and len(rows) <= LARGE else {"$count": len(rows)}
        )

    tables = tables_in(value) if isinstance(value, dict) else None
    return _replaced(value, tables, quoted) if tables else value


def sample_of(rows: Rows, key: str) -> dict[str, Json]:
    """A few rows of a table that show its shape: the first, those that were written, and the one named."""
    found = {
        name: rows[name] for name in (key, *islice(rows.written(), _SAMPLE)) if name != "*" and name in rows
    }
    with suppress(NotKept):
        found |= islice(rows.items(), _SAMPLE)
    return found


def private_copy(state: Json) -> Json:
    """A state that its holder may change. A table's rows are copied as they are asked for."""
    if not (tables := tables_in(state)):
        return loads(dumps(state))
    copy = loads(dumps(_replaced(state, tables, lambda rows: None)))
    copied = {
        path: Rows(Baseline("", f"{id(rows)}", len(rows), _Copied(rows))) for path, rows in tables.items()
    }
    return apply_patch(copy, [["set", list(path), rows] for path, rows in copied.items()])


class _Copied:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def row(self, key: str) -> Json:
        return loads(dumps(self._rows[key])) if key in self._rows else ABSENT

    def rows(self) -> Iterator[tuple[str, Json]]:
        return ((key, loads(dumps(row))) for key, row in self._rows.items())


def _base(rows: Rows) -> Baseline:
    assert isinstance(rows.base, Baseline)
    return rows.base


def _replaced(state: Json, tables: dict[Path, Rows], change: Callable[[Rows], Json]) -> Json:
    return apply_patch(state, [["set", list(path), change(rows)] for path, rows in tables.items()])


def _paths_in(value: Json, expected: Json = ABSENT) -> Iterator[tuple[Path, Json]]:
    """The paths that some checks name, each with what is expected there if it is a mapping's key."""
    if isinstance(value, str) and value.startswith("/"):
        with suppress(ValueError):
            yield parse_path(value), expected
    elif isinstance(value, dict):
        for name, member in value.items():
            if name == "reference_patch":
                kept = (operation for operation in member or () if operation[0] == "kept")
                yield from (((*route, key), ABSENT) for _, route, _, rows in kept for key in rows)
            elif name not in ("keys", "reference", "says", "types"):
                yield from _paths_in(name, member)
                yield from _paths_in(member)
    elif isinstance(value, list):
        for member in value:
            yield from _paths_in(member)


def _needs_every_row(expected: Json, rows: Rows) -> bool:
    """A larger table is searched in the database, so such a check cannot be judged again later."""
    if expected is ABSENT or _base(rows).stored_whole or len(rows) > _MOST_NAMED_AT_ONCE:
        return False
    return not (
        isinstance(expected, dict) and expected and expected.keys() <= {"$added", "$count", "$absent"}
    )


def _packed(data: bytes) -> str:
    return base64.b64encode(zstandard.compress(data, 1)).decode()


def _unpacked(text: str) -> bytes:
    try:
        data = base64.b64decode(text)
        if zstandard.frame_content_size(data) > STATE_BYTES:
            raise ValueError("a page is larger than a whole state may be")
        return zstandard.decompress(data)
    except (ValueError, zstandard.ZstdError) as error:
        raise StoreError(f"the store holds a damaged record ({error})") from None
