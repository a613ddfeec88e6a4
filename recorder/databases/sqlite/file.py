"""Finds, from the pages that SQLite has written, which rows may have changed. It never reads a row's values.

A table is a tree of pages (https://www.sqlite.org/fileformat2.html). Rows sit in cells, and a long one goes
on in a chain of overflow pages. Knowing each page's parent, we go down only into the parts that were written.
"""

import hashlib
import os
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple, TypeAlias

_INDEX_BRANCH, _TABLE_BRANCH, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_FILE_HEADER = 100
CHUNK_BYTES = 65536
"""Files are copied and compared in parts of this size, which is that of the largest page."""
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8)
_ENCODINGS = {1: "utf-8", 2: "utf-16-le", 3: "utf-16-be"}

Read: TypeAlias = Callable[[int], bytes]
"""Gives a page by its number, as it was at one moment."""


class RowCell(NamedTuple):
    rowid: int | None
    """None in a table WITHOUT ROWID, whose key is the first columns of the payload."""
    payload: bytes


class TreePage:
    def __init__(self, number: int, read: Read) -> None:
        self.number, self.data, self._read = number, read(number), read
        start = _FILE_HEADER if number == 1 else 0
        self.kind, _, count = struct.unpack_from(">BHH", self.data, start)
        if self.kind not in (_INDEX_BRANCH, _TABLE_BRANCH, _INDEX_LEAF, _TABLE_LEAF):
            raise ValueError(f"page {number} is not part of a table")
        self._is_branch = self.kind in (_INDEX_BRANCH, _TABLE_BRANCH)
        self._last_child = start + 8
        self._starts = struct.unpack_from(f">{count}H", self.data, start + (12 if self._is_branch else 8))

    def children(self) -> list[int]:
        if not self._is_branch:
            return []
        places = (*self._starts, self._last_child)
        return list(struct.unpack(f">{len(places)}I", b"".join([self.data[at : at + 4] for at in places])))

    def cell_bytes(self) -> set[bytes]:
        """Each cell that holds a row, with any free space after it. Cutting is much quicker than parsing."""
        if self.kind == _TABLE_BRANCH:
            return set()
        starts = sorted(self._starts)
        return set(map(self.data.__getitem__, map(slice, starts, [*starts[1:], None])))

    def overflow_pages(self) -> list[int]:
        if self.kind == _TABLE_BRANCH or not self._starts:
            return []
        # A cell starts with its size, and one that fits in a byte fits in a table's page.
        if self.kind == _TABLE_LEAF and max(itemgetter(self._starts[0], *self._starts)(self.data)) < 0x80:
            return []
        skip, most = 4 * self._is_branch, self._most_local()
        long = (at for at in self._starts if _varint(self.data, at + skip)[0] > most)
        return [number for at in long for number in self.parse(self.data[at:])[1]]

    def parse(self, data: bytes) -> tuple[RowCell, list[int]]:
        """A cell, and the overflow pages that it goes on in."""
        size, at = _varint(data, 4 * self._is_branch)
        rowid = None
        if self.kind == _TABLE_LEAF:
            rowid, at = _varint(data, at)
            rowid -= (rowid >> 63) << 64
        if size <= (most := self._most_local()):
            return RowCell(rowid, data[at : at + size]), []
        usable = len(self.data)
        least = (usable - 12) * 32 // 255 - 23
        local = least + (size - least) % (usable - 4)
        local = local if local <= most else least
        parts, chain, following = [data[at : at + local]], [], data[at + local : at + local + 4]
        for _ in range(local, size, usable - 4):
            chain.append(int.from_bytes(following))
            page = self._read(chain[-1])
            following = page[:4]
            parts.append(page[4:])
        return RowCell(rowid, b"".join(parts)[:size]), chain

    def _most_local(self) -> int:
        usable = len(self.data)
        return usable - 35 if self.kind == _TABLE_LEAF else (usable - 12) * 64 // 255 - 23


class DatabaseFile:
    """A file that nothing writes any more. Closing it drops this process's locks on it, so it has none."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        header = os.pread(self.descriptor, _FILE_HEADER, 0)
        size = int.from_bytes(header[16:18])
        self.page_size = 65536 if size == 1 else size
        self.usable = self.page_size - header[20]
        self.encoding = _ENCODINGS.get(int.from_bytes(header[56:60]), "utf-8")
        self.layout = self.page_size, self.usable, self.encoding

    def pages_unlike(self, other: "DatabaseFile") -> Iterator[int]:
        """The pages at which a file of the same layout differs. The file's own header does not count."""
        size = max(os.fstat(file.descriptor).st_size for file in (self, other))
        for start in range(0, size, CHUNK_BYTES):
            mine, theirs = (os.pread(file.descriptor, CHUNK_BYTES, start) for file in (self, other))
            for at in range(0, CHUNK_BYTES, self.page_size) if mine != theirs else ():
                page = slice(at if start + at else _FILE_HEADER, at + self.page_size)
                if mine[page] != theirs[page]:
                    yield (start + at) // self.page_size + 1

    def read(self, number: int) -> bytes:
        return os.pread(self.descriptor, self.usable, (number - 1) * self.page_size)

    def parents(self, roots: Iterable[int]) -> "array[int]":
        """For each page of these tables, the page that points to it. The rest have 0."""
        found = array("I", [0]) * (os.fstat(self.descriptor).st_size // self.page_size + 1)
        for root in roots:
            for page in descend(root, self.read):
                for number in (*page.children(), *page.overflow_pages()):
                    found[number] = page.number
        return found

    def digest(self, root: int, salt: str) -> str:
        found = hashlib.sha256(salt.encode())
        for page in descend(root, self.read):
            for data in (page.data, *map(self.read, page.overflow_pages())):
                found.update(data)
        return found.hexdigest()[:32]

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
            self.descriptor = -1


class Trees:
    """The tables of one copy, followed from one moment to the next."""

    def __init__(self, parents: "array[int]") -> None:
        self._first_parents, self._parents = parents, dict[int, int]()
        self._affected: set[int] = set()
        self._above_written: set[int] = set()

    def advance(self, written: Iterable[int]) -> None:
        """Take the pages written since the last moment. Then each table must be compared or adopted."""
        self._affected, self._above_written = set(), set()
        for number in written:
            self._above_written.add(self._parent(number))
            while number and number not in self._affected:
                self._affected.add(number)
                number = self._parent(number)

    def is_affected(self, root: int) -> bool:
        return root in self._affected

    def adopt(self, root: int, read: Read) -> None:
        """Start to follow a table."""
        for page in descend(root, read):
            self._parents |= dict.fromkeys((*page.children(), *page.overflow_pages()), page.number)

    def changed_cells(self, old_root: int, old: Read, new_root: int, new: Read) -> set[RowCell]:
        """The cells that a table holds at only one of two moments."""
        untouched: set[int] = set()
        old_pages, waiting = set(), [old_root]
        while waiting:
            if (number := waiting.pop()) in self._affected:
                old_pages.add(number)
                children = set(TreePage(number, old).children())
                untouched |= children - self._affected
                waiting += children & self._affected
            else:
                untouched.add(number)
        cells: set[RowCell] = set()
        waiting = [] if new_root in untouched else [new_root]
        untouched.discard(new_root)
        while waiting:
            page = TreePage(waiting.pop(), new)
            children = set(page.children())
            self._parents |= dict.fromkeys(children, page.number)
            waiting += children - untouched
            untouched -= children
            before = TreePage(page.number, old) if page.number in old_pages else None
            old_pages.discard(page.number)
            cells ^= self._differing(before, page)
        unlinked = (page for number in untouched for page in descend(number, old))
        for pages in (unlinked, (TreePage(number, old) for number in old_pages)):
            for page in pages:
                cells ^= {page.parse(data)[0] for data in page.cell_bytes()}
        return cells

    def _differing(self, before: TreePage | None, after: TreePage) -> set[RowCell]:
        was, now = before.cell_bytes() if before else set(), after.cell_bytes()
        # An overflow page can be rewritten in place, with no change to the cell that points to it.
        if before and before.kind == after.kind and after.number not in self._above_written:
            was, now = was - now, now - was
        cells = {before.parse(data)[0] for data in was} if before else set()
        for data in now:
            cell, chain = after.parse(data)
            self._parents |= dict.fromkeys(chain, after.number)
            cells ^= {cell}
        return cells

    def _parent(self, number: int) -> int:
        """The page that points to this one. It is out of date for a freed page, which only costs time."""
        first = self._first_parents[number] if number < len(self._first_parents) else 0
        return self._parents.get(number, first)


def descend(root: int, read: Read) -> Iterator[TreePage]:
    waiting = [root]
    while waiting:
        page = TreePage(waiting.pop(), read)
        waiting += page.children()[::-1]
        yield page


def first_columns(payload: bytes, count: int, encoding: str) -> tuple[object, ...]:
    """Raises ValueError for text that is not in the database's encoding."""
    body, at = _varint(payload, 0)
    values: list[object] = []
    for _ in range(count):
        serial, at = _varint(payload, at)
        size = (
            (serial - 12) // 2
            if serial >= 12
            else _INTEGER_BYTES[serial]
            if serial < 7
            else 8 * (serial == 7)
        )
        data, body = payload[body : body + size], body + size
        if serial >= 12:
            values.append(data.decode(encoding) if serial % 2 else data)
        elif serial == 7:
            values += struct.unpack(">d", data)
        else:
            values.append(serial - 8 if serial >= 8 else int.from_bytes(data, signed=True))
    return tuple(values)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    return value << 8 | data[at + 8], at + 9
