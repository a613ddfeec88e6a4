"""A log on disk, read as people really save one: compressed, with a BOM, as UTF-16, with CRLF, cut off."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import zstandard

from recorder import limits
from recorder.errors import BadInput, describe
from recorder.formats.reading.json_stream import CutOff, JsonStream
from recorder.inputs.fields import Malformed
from recorder.state.codec import Json

_PIECE = limits.MIB
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_SUFFIXES = (".gz", ".zst", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".eval")


class Source:
    """Each way of reading starts from the top of the file, and raises `BadInput` with the line."""

    def __init__(self, file: Path) -> None:
        if not file.is_file():
            cause = "is a folder; name the files in it" if file.is_dir() else "is not a regular file"
            raise BadInput(cause if file.exists() else "there is no such file", file)
        self.file = file
        self.place: int | str | None = None
        """Where the record that was last handed out starts."""
        self.warnings: list[str] = []
        self.joined: list[Source] = []
        """Other files of this import that are part of the same log."""
        self.copied_from: Source | None = None
        """Another log of this import, whose first records this one repeats."""
        self._cut = False

    @property
    def stem(self) -> str:
        """The file's name without `.jsonl.gz` and the like."""
        name = Path(self.file.name)
        while name.suffix.lower() in _SUFFIXES:
            name = Path(name.stem)
        return name.name

    @cached_property
    def magic(self) -> bytes:
        """The file's first four bytes."""
        try:
            with self.file.open("rb") as stream:
                return stream.read(4)
        except OSError as error:
            raise BadInput(f"cannot be read ({error.strerror})", self.file) from None

    @cached_property
    def head(self) -> str:
        """About the first megabyte of text, without leading blanks."""
        return next(filter(None, (piece.lstrip() for piece in self._pieces("replace"))), "")

    @cached_property
    def first(self) -> dict[str, Json]:
        """The first JSON object, in a list or not, as far as `head` holds it. Empty if there is none."""
        start = self.head.lstrip("[ \t\n\ufeff")
        return JsonStream(iter([start]), self.file).beginning()[0] if start.startswith("{") else {}

    def forget_head(self) -> None:
        """An import may name thousands of files, and need not hold a megabyte of each."""
        for name in ("head", "first"):
            vars(self).pop(name, None)

    def error(self, cause: str) -> BadInput:
        return BadInput(cause, self.file, self.place)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """A log is anyone's JSON. Whatever shape trips its reader, the user is told the file and the line."""
        try:
            yield
        except Malformed as error:
            raise self.error(str(error)) from None
        except BadInput as error:
            raise error if error.file else self.error(error.cause) from None
        except KeyError as error:
            raise self.error(f"{str(error)[:80]} is missing") from None
        except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError, RecursionError) as error:
            raise self.error(f"a record is not as its format says ({describe(error)[:200]})") from None

    def beside(self, name: str | Path) -> "Source | None":
        """Another file of this log, if it is there. A log cannot name a file outside its own folder."""
        folder = self.file.parent
        with suppress(OSError, ValueError):
            if (file := folder / name).resolve().is_relative_to(folder.resolve()) and file.is_file():
                return self.join(Source(file))
        return None

    def join(self, other: "Source") -> "Source":
        """Take another file as a part of this log, and tell its warnings with ours."""
        other.warnings = self.warnings
        self.joined.append(other)
        return other

    def warn(self, text: str) -> None:
        """Tell the user of something that was left out. The import goes on."""
        if (warning := f"{self.file}: {text}") not in self.warnings:
            self.warnings.append(warning)

    def records(self, *, open_lists: bool = True, deepest: int = limits.NESTING) -> Iterator[Json]:
        """Each line of JSONL, or each item of a JSON list. A cut-off last line is left out with a warning."""
        stream, whole, one_line = JsonStream(self._pieces(), self.file, deepest), 0, False
        while start := stream.peek():
            self.place = line = stream.line
            if start == "[" and open_lists:
                yield from self._items(stream)
                continue
            try:
                record = stream.value(one_line=one_line)
            except CutOff:
                if not whole:
                    raise
                self.warn(f"line {line} is cut off, and was left out; all before it was read")
                return
            whole, one_line = whole + 1, stream.line == line and (one_line or not whole)
            yield record
        if self._cut:
            self.warn("is cut off; all before the cut was read")

    def members(self, streamed: str) -> Iterator[tuple[str, Json]]:
        """The names and values of one large object. The list called `streamed` comes item by item."""
        stream = JsonStream(self._pieces(), self.file)
        for _ in stream.members("{}"):
            self.place, name = stream.line, str(stream.value())
            stream.take(":")
            if name == streamed and stream.peek() == "[":
                yield from ((name, item) for item in self._items(stream))
            elif (value := stream.value()) is not None:
                yield name, value
        if stream.peek():
            raise BadInput("holds more after the end of its JSON", self.file, stream.line)

    def text(self) -> str:
        """All of it, for a format that cannot be streamed."""
        pieces, size = [], 0
        for piece in self._pieces():
            pieces.append(piece)
            if (size := size + len(piece)) > limits.IMPORT_RECORD_BYTES:
                raise self.error(
                    f"is larger than the limit of {limits.IMPORT_RECORD_BYTES // limits.MIB} MiB"
                )
        if self._cut:
            raise self.error("is cut off")
        return "".join(pieces)

    def _items(self, stream: JsonStream) -> Iterator[Json]:
        for _ in stream.members("[]"):
            self.place = stream.line
            yield stream.value()

    def _pieces(self, errors: str = "strict") -> Iterator[str]:
        decoder, line = None, 1
        for data in self._bytes():
            if decoder is None:
                encoding = json.detect_encoding(data)
                decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
            try:
                piece = decoder.decode(data)
            except UnicodeDecodeError as error:
                line += data[: error.start].count(b"\n")
                raise BadInput("is not UTF-8 or UTF-16 text; save it as UTF-8", self.file, line) from None
            line += piece.count("\n")
            yield piece

    def _bytes(self) -> Iterator[bytes]:
        size, piece = 0, b""
        try:
            most = max(self.file.stat().st_size * limits.COMPRESSION_RATIO, _PIECE)
            with self._unpacked() as stream:
                # `read` would drop all that it has unpacked when it meets a cut.
                while data := stream.read1(_PIECE):
                    if (size := size + len(data)) > most:
                        cause = (
                            f"unpacks to over {limits.COMPRESSION_RATIO} times its size, which is the limit"
                        )
                        raise BadInput(cause, self.file)
                    if len(piece := piece + data) >= _PIECE:
                        yield piece
                        piece = b""
        except EOFError:
            self._cut = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise BadInput(f"is a damaged gzip file ({error})", self.file) from None
        except zstandard.ZstdError as error:
            raise BadInput(f"is a damaged Zstandard file ({error})", self.file) from None
        except OSError as error:
            raise BadInput(f"cannot be read ({error.strerror})", self.file) from None
        if piece:
            yield piece

    def _unpacked(self) -> gzip.GzipFile | zstandard.ZstdDecompressionReader | io.BufferedReader:
        if self.magic == _ZSTD:
            return zstandard.ZstdDecompressor().stream_reader(self.file.open("rb"), read_across_frames=True)
        return gzip.open(self.file) if self.magic.startswith(_GZIP) else self.file.open("rb")
