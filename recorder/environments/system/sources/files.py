"""Files as state: a folder is a mapping by name, and a file is its JSON or its text."""

import hashlib
import json
import os
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from recorder.errors import BadInput, TrialFault
from recorder.limits import MIB, NESTING, STATE_BYTES
from recorder.state.codec import Json, parse, to_text
from recorder.suite.yaml_reader import parse_yaml

SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")
_A_VALUE_A_LINE = (".jsonl", ".ndjson")


def read_files(root: Path, exclude: Sequence[str], as_text: bool, skipped: Collection[str]) -> Json:
    """Reads a file or a folder. Nothing at `root` gives null, since the agent may remove it or make it."""
    bytes_left = STATE_BYTES

    def read(path: Path, depth: int) -> Json:
        nonlocal bytes_left
        if depth and path.is_symlink():
            return {"link": os.readlink(path)}
        if path.is_dir():
            if depth > NESTING // 2:
                raise TrialFault(f"{root} is nested deeper than the limit of {NESTING // 2} folders")
            return {_name(child): read(child, depth + 1) for child in sorted(path.iterdir()) if wanted(child)}
        if not path.is_file():
            return None
        bytes_left -= path.stat().st_size
        if bytes_left < 0:
            raise TrialFault(f"{root} holds more than the limit of {STATE_BYTES // MIB} MiB")
        return _content(path, path.read_bytes(), as_text)

    def wanted(path: Path) -> bool:
        names = (path.name, path.relative_to(root).as_posix())
        is_excluded = any(fnmatchcase(name, pattern) for name in names for pattern in exclude)
        return not is_excluded and os.path.abspath(path) not in skipped

    try:
        try:
            return read(root, 0)
        except FileNotFoundError:  # a server's temporary file, gone since it was listed
            bytes_left = STATE_BYTES
            return read(root, 0)
    except OSError as error:
        raise TrialFault(f"{error.filename} cannot be read ({error.strerror})") from None


def is_parsed(name: str) -> bool:
    """Whether a file of this name stands in the state as the value that it holds."""
    return name.lower().endswith((".json", ".yaml", ".yml", *_A_VALUE_A_LINE))


def text_of_file(suffix: str, value: Json, as_text: bool) -> str | None:
    """What a file must hold to be read as this value. None for a folder or a binary file."""
    if isinstance(value, str):
        return value
    if as_text or not is_parsed(suffix):
        return None
    return "".join(f"{to_text(each)}\n" for each in (value if suffix.lower() in _A_VALUE_A_LINE else [value]))


def fingerprint(data: bytes) -> dict[str, Json]:
    """What stands in a state for bytes that are not text."""
    return {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def _name(path: Path) -> str:
    return os.fsencode(path.name).decode(errors="backslashreplace")


def _content(file: Path, data: bytes, as_text: bool) -> Json:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        return fingerprint(data)
    try:
        match "" if as_text else file.suffix.lower():
            case ".json":
                return parse(text)
            case suffix if suffix in _A_VALUE_A_LINE:
                return [parse(line) for line in text.split("\n") if line.strip()]
            case ".yaml" | ".yml":
                return parse_yaml(text, file).value
    except (ValueError, BadInput):
        pass  # the agent may be the one that broke it, and that must show as a change
    return text
