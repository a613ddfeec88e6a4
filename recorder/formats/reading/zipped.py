"""Reads the JSON files inside a zip archive, within the limits on size."""

import copy
import zipfile
import zlib
from typing import Self

import zstandard

from recorder import limits
from recorder.errors import BadInput
from recorder.formats.reading.json_stream import JsonStream
from recorder.formats.reading.source import Source
from recorder.state.codec import Json

ZIP_MAGIC = b"PK\x03\x04"
_ZSTANDARD = 93
_DAMAGE = (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, EOFError, OSError, RuntimeError)


class ZippedJson:
    def __init__(self, source: Source) -> None:
        self._source = source
        try:
            self._zip = zipfile.ZipFile(source.file)
        except _DAMAGE as error:
            raise source.error(f"is a zip file that is damaged or cut off ({error})") from None
        self.names = list(dict.fromkeys(self._zip.namelist()))
        self._allowance = max(source.file.stat().st_size * limits.COMPRESSION_RATIO, limits.MIB)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def read(self, name: str) -> Json:
        source, entry = self._source, self._zip.getinfo(name)
        source.place = name
        self._allowance -= entry.file_size
        if entry.file_size > limits.IMPORT_RECORD_BYTES:
            raise source.error(f"is larger than the limit of {limits.IMPORT_RECORD_BYTES // limits.MIB} MiB")
        if self._allowance < 0:
            raise source.error(
                f"unpacks to over {limits.COMPRESSION_RATIO} times its size, which is the limit"
            )
        try:
            return JsonStream(iter([self._unpacked(entry).decode("utf-8-sig")]), source.file).value()
        except _DAMAGE as error:
            raise source.error(f"is damaged ({error})") from None
        except BadInput as error:
            raise source.error(error.cause) from None

    def _unpacked(self, entry: zipfile.ZipInfo) -> bytes:
        if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self._zip.open(entry) as stream:
                return stream.read(entry.file_size)
        if entry.compress_type != _ZSTANDARD:
            raise zipfile.BadZipFile(f"unknown compression method {entry.compress_type}")
        # `zipfile` knows zstd only from Python 3.14, so it is asked for the bytes as they lie.
        raw = copy.copy(entry)
        raw.compress_type, raw.file_size = zipfile.ZIP_STORED, entry.compress_size
        del raw.CRC
        with self._zip.open(raw) as stream:
            data = (
                zstandard.ZstdDecompressor()
                .stream_reader(stream, read_across_frames=True)
                .read(entry.file_size)
            )
        if zlib.crc32(data) != entry.CRC:
            raise zipfile.BadZipFile("its checksum is wrong")
        return data
