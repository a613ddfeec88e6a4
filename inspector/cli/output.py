"""Printing. All text passes through here, so nothing recorded can act on the terminal."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from typing import TextIO
from unicodedata import combining, east_asian_width

from providers.protocol import ProviderSetupError
from recorder.errors import StoreFailure, TrialFault, TrialscopeError, describe
from recorder.inputs.secrets import holds_secret, masked_error, masked_state
from recorder.state.codec import Json
from recorder.text import one_line, visible

_json_stream: ContextVar[TextIO] = ContextVar("json_stream")


def say(text: str = "") -> None:
    _write(sys.stdout, text)


def warn(text: str) -> None:
    """Prints progress or an error on stderr, where it cannot mix with a command's JSON."""
    _write(sys.stderr, text)


def print_json(value: Json) -> None:
    """Prints JSON as ASCII. It is indented only for a person, since that slows a large document."""
    stream = _json_stream.get(sys.stdout)
    with while_read(stream):
        text = json.dumps(value, indent=(indent := 2 if stream.isatty() else None))
        if holds_secret(text.encode()):
            text = json.dumps(masked_state(json.loads(text)), indent=indent)
        stream.write(text + "\n")


@contextmanager
def while_read(stream: TextIO) -> Iterator[None]:
    """When the reader has gone, as `head` does, the rest is dropped and the exit code stays true."""
    try:
        yield
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def stdout_kept_for_json(*, own_process: bool) -> Iterator[None]:
    """Sends all but the JSON to stderr, since a suite's tools and their programs may print."""
    with ExitStack() as stack:
        stream = sys.stdout
        if own_process:  # never undone, since a tool that hangs goes on printing
            stream = open(os.dup(1), "w", encoding="ascii")  # noqa: SIM115
            stack.callback(_close_quietly, stream)
            os.dup2(2, 1)
        stack.callback(_json_stream.reset, _json_stream.set(stream))
        stack.enter_context(redirect_stdout(sys.stderr))
        yield


def _close_quietly(stream: TextIO) -> None:
    with suppress(OSError):  # `print_json` has already raised it
        stream.close()


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]], indent: str = "") -> None:
    say("\n".join(table_lines(header, rows, indent)))


def table_lines(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]], indent: str = ""
) -> list[str]:
    cells = [
        ["" if cell is None else _cell(str(cell)) for cell in row]
        for row in ([header] if header else []) + [*rows]
    ]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    padded = (
        (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        for row in cells
    )
    return [(indent + "  ".join(row)).rstrip() for row in padded]


def _cell(text: str) -> str:
    return text if len(text) <= 200 and text.isprintable() else one_line(text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(letter) else 2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    with while_read(stream):
        stream.write(visible(masked_state(text)).encode(encoding, "backslashreplace").decode(encoding) + "\n")


def explain(error: Exception) -> int:
    """Prints an error as one line, and returns the exit code for it."""
    if os.environ.get("TRIALSCOPE_DEBUG"):
        raise error
    if isinstance(error, TrialscopeError | ProviderSetupError):
        warn(f"error: {masked_error(str(error))}")
        return 1 if isinstance(error, StoreFailure | TrialFault) else 2
    if isinstance(error, OSError):
        warn(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {describe(error)}")
        return 2 if error.filename else 1
    warn(f"internal error: {masked_error(describe(error))}\nSet TRIALSCOPE_DEBUG=1 to see where it happened.")
    return 1
