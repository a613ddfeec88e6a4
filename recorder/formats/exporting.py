"""Writes a run in one of the export formats. A file appears whole or not at all."""

import gzip
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from recorder.errors import BadInput
from recorder.formats.exporters import csv, escalations, html, jsonl, junit
from recorder.records.runs import RunRecord, new_id
from recorder.store.database import Store

WRITERS: dict[str, Callable[[Store, RunRecord], Iterator[str]]] = {
    "jsonl": jsonl.write,
    "csv": csv.write,
    "junit": junit.write,
    "html": html.write,
    "escalations": escalations.write,
}
_BY_SUFFIX = {".jsonl": "jsonl", ".csv": "csv", ".xml": "junit", ".html": "html", ".md": "escalations"}
_OF_A_STORE = ("", "-wal", "-shm")


def format_for(file: Path) -> str | None:
    return _BY_SUFFIX.get(Path(file.name.lower().removesuffix(".gz")).suffix)


def export_run(store: Store, run: RunRecord, format_name: str, file: Path) -> None:
    """A name that ends in `.gz` is compressed."""
    target = file.resolve()
    if store.file and str(target) in (f"{store.file.resolve()}{ending}" for ending in _OF_A_STORE):
        raise BadInput("is the store itself; choose another file", file)
    zipped = file.suffix.lower() == ".gz"
    try:
        with (
            file.open("wb") if file.exists() and not file.is_file() else _replacing(target) as raw,
            gzip.GzipFile("", "wb", 6, raw, mtime=0) if zipped else nullcontext(raw) as stream,
        ):
            stream.writelines(encoded(store, run, format_name))
    except OSError as error:
        raise BadInput(f"cannot be written ({error.strerror})", file) from None


def encoded(store: Store, run: RunRecord, format_name: str) -> Iterator[bytes]:
    return (text.encode() for text in WRITERS[format_name](store, run))


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{new_id()}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
