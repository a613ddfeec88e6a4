"""The APIs take names of up to 64 letters, digits, `_` and `-`. MCP and OpenAPI allow more."""

import re
from collections.abc import Iterable
from itertools import count
from zlib import crc32

_LONGEST = 64
_REFUSED_IN_A_TOOLS_NAME = re.compile(r"[^A-Za-z0-9_-]")


class WireNames:
    """The same names always get the same replacements, so a request's prefix stays cached."""

    def __init__(self, names: Iterable[str], refused: re.Pattern[str] = _REFUSED_IN_A_TOOLS_NAME) -> None:
        self._refused = refused
        names = sorted(names)
        self._own = {name: name for name in names if self._is_accepted(name)}
        self.renamed: dict[str, str] = {}
        for name in names:
            if self._own.get(name) != name:
                self.renamed[name] = self._free_name(name)
                self._own[self.renamed[name]] = name

    def to_wire(self, name: str) -> str:
        """Also takes the name of a tool that the model made up."""
        return name if self._own.get(name) == name else self.renamed.get(name) or self._free_name(name)

    def from_wire(self, name: str) -> str:
        return self._own.get(name, name)

    def _is_accepted(self, name: str) -> bool:
        return 0 < len(name) <= _LONGEST and not self._refused.search(name)

    def _free_name(self, name: str) -> str:
        plain = self._refused.sub("_", name)
        if self._is_accepted(plain) and plain not in self._own:
            return plain
        encoded = name.encode(errors="surrogatepass")
        marked = (f"{plain[: _LONGEST - 9]}_{crc32(encoded, seed):08x}" for seed in count())
        return next(candidate for candidate in marked if candidate not in self._own)
