"""The APIs take up to 64 letters, digits, `_` and `-` as a tool's name. MCP and OpenAPI allow more."""

import re
from collections.abc import Iterable
from itertools import count
from zlib import crc32

_LONGEST = 64
_ACCEPTED = re.compile(rf"[A-Za-z0-9_-]{{1,{_LONGEST}}}")
_REFUSED_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")


class ToolNames:
    """The same tools always get the same names, so a request's prefix stays cached."""

    def __init__(self, names: Iterable[str]) -> None:
        names = sorted(names)
        self._wire = {name: name for name in names if _ACCEPTED.fullmatch(name)}
        self._own = dict(self._wire)
        for name in names:
            if name not in self._wire:
                self._wire[name] = self._free_name(name)
                self._own[self._wire[name]] = name

    def to_wire(self, name: str) -> str:
        """Also takes the name of a tool that the model made up."""
        return self._wire.get(name) or self._free_name(name)

    def from_wire(self, name: str) -> str:
        return self._own.get(name, name)

    def _free_name(self, name: str) -> str:
        plain = _REFUSED_CHARACTER.sub("_", name)
        if _ACCEPTED.fullmatch(plain) and plain not in self._own:
            return plain
        encoded = name.encode(errors="surrogatepass")
        marked = (f"{plain[: _LONGEST - 9]}_{crc32(encoded, seed):08x}" for seed in count())
        return next(candidate for candidate in marked if candidate not in self._own)
