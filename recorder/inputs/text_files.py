"""Reads text as people really save it: with a BOM, as UTF-16, with CRLF."""

import json
from pathlib import Path

from recorder.errors import BadInput
from recorder.limits import MIB
from recorder.state.codec import Json, NotJson, parse


def read_text(file: Path, most_bytes: int) -> str:
    try:
        with file.open("rb") as stream:
            oversize = file.stat().st_size > most_bytes
            data = b"" if oversize else stream.read()
    except OSError as error:
        raise BadInput(f"cannot be read ({error.strerror})", file) from None
    if oversize:
        raise BadInput(f"is larger than the limit of {most_bytes // MIB} MiB", file)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise BadInput("is not UTF-8 or UTF-16 text; save it as UTF-8", file, line) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(file: Path, most_bytes: int) -> Json:
    try:
        return parse(read_text(file, most_bytes))
    except json.JSONDecodeError as error:
        raise BadInput(f"is not JSON: {error.msg} (column {error.colno})", file, error.lineno) from None
    except NotJson as error:
        raise BadInput(error.cause, file, error.path) from None
