"""Takes JSON values one at a time from text that arrives in pieces, and counts its lines."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from recorder import limits
from recorder.errors import BadInput
from recorder.state.codec import Json, NotJson, check

# Python writes NaN and Infinity, which JSON lacks. They are kept as text.
_DECODER = json.JSONDecoder(parse_constant=str)
_SPACE = re.compile("[ \t\r\n\ufeff\x1a]*")  # files joined with `cat` or `copy` hold these marks
_LONGEST_TOKEN = 12
_WRAPPING = 10
"""Levels that a log may put around a state that is itself at the limit."""


class CutOff(BadInput):
    """The text ends inside a value."""


class JsonStream:
    def __init__(self, pieces: Iterator[str], file: Path, deepest: int = limits.NESTING) -> None:
        self._pieces, self._file, self._deepest = pieces, file, deepest
        self._text, self._at, self._ended = "", 0, False
        self.line = 1

    def peek(self) -> str:
        """The next character that is not a space. Empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move_to(space.end() if space else self._at)
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._read_more()

    def take(self, allowed: str) -> str:
        if not (found := self.peek()):
            raise CutOff("is cut off: the file ends before its JSON does", self._file, self.line)
        if found not in allowed:
            wanted = " or ".join(map(repr, allowed))
            raise BadInput(f"is not JSON: expected {wanted}, and found {found!r}", self._file, self.line)
        self._at += 1
        return found

    def value(self, *, one_line: bool = False) -> Json:
        self.peek()
        try:
            value, end = self._decode(one_line)
            check(value, deepest=self._deepest + _WRAPPING)
        except RecursionError:
            cause = f"is nested deeper than the limit of {limits.NESTING} levels"
            raise BadInput(cause, self._file, self.line) from None
        except ValueError as error:
            cause = str(error) if isinstance(error, NotJson) else str(error).partition(";")[0]
            raise BadInput(cause, self._file, self.line) from None
        self._move_to(end)
        return value

    def members(self, brackets: str) -> Iterator[None]:
        """Stops before each member of a list or an object, which the caller then takes."""
        self.take(brackets[0])
        if self.peek() == brackets[1]:
            self.take(brackets[1])
            return
        while True:
            self.peek()
            yield
            if self.take("," + brackets[1]) != ",":
                return

    def beginning(self, depth: int = 3) -> tuple[Json, bool]:
        """The next value as far as it is sound, and whether that is all of it. A broken part is None."""
        with suppress(BadInput):
            return self.value(), True
        if not depth or (opening := self.peek()) not in ("{", "["):
            return None, False
        found: dict[str, Json] = {}
        with suppress(BadInput):
            for _ in self.members("{}" if opening == "{" else "[]"):
                name = str(self.value() if opening == "{" else len(found))
                if opening == "{":
                    self.take(":")
                found[name], whole = self.beginning(depth - 1)
                if not whole:
                    break
        return found if opening == "{" else list(found.values()), False

    def _decode(self, one_line: bool) -> tuple[Json, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                if self._ended or len(self._text) - end > _LONGEST_TOKEN:  # or a number may go on
                    return value, end
            except json.JSONDecodeError as error:
                rest = self._text[error.pos :].rstrip()
                lines = self._text.count("\n", self._at, error.pos)
                near_end = len(rest) < _LONGEST_TOKEN and not rest.endswith(("}", "]"))
                if self._ended or len(self._text) - error.pos > _LONGEST_TOKEN:
                    open_text = error.msg.startswith("Unterminated")
                    if self._ended and (open_text or near_end) and not self._spills(one_line):
                        cause = "is cut off: the file ends before its JSON does"
                        raise CutOff(cause, self._file, self.line + lines * (not one_line)) from None
                    if self._ended or not (open_text or near_end):
                        cause = f"is not JSON: {error.msg.removesuffix(' at')}"
                        raise BadInput(cause, self._file, self.line + lines * (not one_line)) from None
            self._read_more()

    def _spills(self, one_line: bool) -> bool:
        return one_line and "\n" in self._text[self._at :].rstrip()

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> None:
        """Doubles what is held, so that a long value is decoded only a few times."""
        parts = [self._text[self._at :]]
        if (held := len(parts[0])) > limits.IMPORT_RECORD_BYTES:
            most = limits.IMPORT_RECORD_BYTES // limits.MIB
            raise BadInput(f"holds a record larger than the limit of {most} MiB", self._file, self.line)
        wanted = min(held, limits.IMPORT_RECORD_BYTES - held)
        for piece in self._pieces:
            parts.append(piece)
            if (wanted := wanted - len(piece)) < 0:
                break
        else:
            self._ended = True
        self._text, self._at = "".join(parts), 0
