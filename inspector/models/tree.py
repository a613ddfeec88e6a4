"""A state as a tree in which only the unfolded nodes exist."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from recorder.state.codec import Json, to_text
from recorder.state.keys import Keys
from recorder.state.paths import Path, parse_path, starts_with
from recorder.state.rows import baseline_of
from recorder.state.values import ABSENT, same

_MOST_MATCHES = 1000
_MOST_ROWS, _FIRST_ROWS = 5000, 200


class Node(NamedTuple):
    path: Path
    value: Json


class StateTree:
    def __init__(self, keys: Keys) -> None:
        self.unfolded: set[Path] = set()
        self.nodes: list[Node] = []
        self.index = 0
        self.matches: list[Path] = []
        self._keys = keys
        self._wanted: Path = ()
        self._state: Json = ABSENT
        self._initial: Json = ABSENT

    @property
    def node(self) -> Node | None:
        return self.nodes[self.index] if self.nodes else None

    def show(self, state: Json, initial: Json) -> None:
        """Shows another step's state. What was unfolded and selected stays so."""
        if state is not self._state:
            self._state, self._initial = state, initial
            self._rebuild(self.node.path if self.node else ())

    def changed(self, node: Node) -> bool:
        return self._initial is not None and not same(node.value, self._keys.get(self._initial, node.path))

    def reveal(self, path: Path) -> None:
        self.unfolded |= {path[:depth] for depth in range(1, len(path))}
        self._rebuild(path)

    def fold(self, opened: bool | None = None) -> None:
        """Unfolds or folds the selected node, or for None toggles it. Folding a closed node folds its
        parent."""
        if self.node is None:
            return
        path = self.node.path
        if opened or (opened is None and path not in self.unfolded):
            self.unfolded |= {path} if isinstance(self.node.value, dict | list) else set()
        else:
            path = path if path in self.unfolded else path[:-1] or path
            self.unfolded.discard(path)
        self._rebuild(path)

    def search(self, text: str) -> None:
        """Finds a path that exists, or else the text in any name or value."""
        try:
            path = parse_path(text)
        except ValueError:
            path = ()
        if path and self._keys.get(self._state, path) is not ABSENT:
            self.matches = [path]
        else:
            found = self._holding(text.casefold(), self._state, ())
            self.matches = list(islice(found, _MOST_MATCHES if text else 0))

    def next_match(self, by: int) -> None:
        here = self.node and self.node.path
        place = self.matches.index(here) + by if here in self.matches else 0
        self.reveal(self.matches[place % len(self.matches)])

    def _rebuild(self, wanted: Path) -> None:
        self._wanted = wanted
        self.nodes = list(self._visible(self._state, ()))
        above = [row for row, node in enumerate(self.nodes) if node.path == wanted[: len(node.path)]]
        self.index = above[-1] if above else 0

    def members(self, value: Json, path: Path) -> dict[str, Json]:
        """The members to list. A large table lists its first rows, and those written, checked or asked
        for."""
        base = baseline_of(value)
        if base is None or (base.stored_whole and len(value) <= _MOST_ROWS):
            return self._keys.members(value, path) or {}
        rows = dict(islice(value.items(), _FIRST_ROWS)) if base.stored_whole else {}
        asked = [
            each[len(path)] for each in self.unfolded if len(each) > len(path) and starts_with(each, path)
        ]
        asked += self._wanted[len(path) : len(path) + 1] if starts_with(self._wanted, path) else ()
        known = [*islice(value.written(), _MOST_ROWS), *islice(base.kept(), _MOST_ROWS), *asked]
        return rows | {key: value[key] for key in known if key in value}

    def _visible(self, value: Json, path: Path) -> Iterator[Node]:
        for name, member in self.members(value, path).items():
            yield (node := Node((*path, name), member))
            if node.path in self.unfolded:
                yield from self._visible(member, node.path)

    def _holding(self, text: str, value: Json, path: Path) -> Iterator[Path]:
        is_whole = (base := baseline_of(value)) is not None and base.stored_whole
        for name, member in (value if is_whole else self.members(value, path)).items():
            holds = isinstance(member, dict | list)
            shown = "" if holds else member if isinstance(member, str) else to_text(member)
            if text in name.casefold() or text in shown.casefold():
                yield (*path, name)
            if holds:
                yield from self._holding(text, member, (*path, name))
