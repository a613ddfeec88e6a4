"""Runs the user's programs: an agent, an application, an MCP server or a reset command.

Each runs under `reaper.py`, so whatever it starts ends with it, even if trialscope is killed.
"""

import asyncio
import contextlib
import marshal
import os
import re
import shutil
import socket
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from recorder.environments import reaper
from recorder.errors import TrialFault
from recorder.inputs.secrets import masked_error

HOST = "127.0.0.1"
_ports_in_use: set[int] = set()
_LOG_BYTES = 64 * 1024
_SHOWN_LINES, _QUOTED_LINES, _QUOTED_CHARACTERS = 3, 20, 2000
_NAMES_AN_ERROR = re.compile(r"[\w.]*(Error|Exception)\b|\w+(\.\w+){2,}: ")

Streams = tuple[int, int, int]
"""A program's stdin, stdout and stderr, as `subprocess` takes them."""


class Program:
    def __init__(self, process: Process, reports: socket.socket, logs_stdout: bool) -> None:
        self.pid, self.stdin, self.stdout = process.pid, process.stdin, process.stdout
        self.exit_code: int | None = None
        """Negative for a signal."""
        self.start_error: int | None = None
        """The `errno` with which it could not be started."""
        self._process, self._reports = process, reports
        self._tails = bytearray(), bytearray()
        self._log_reader = asyncio.gather(
            _keep_tail(process.stderr, self._tails[0]),
            _keep_tail(process.stdout if logs_stdout else None, self._tails[1]),
        )
        self.ended = asyncio.create_task(self._wait())
        """Done once it has ended, with all that it started. Wait for it with `asyncio.wait`."""

    @property
    def log(self) -> bytearray:
        """The end of its stderr or, if that is empty, of a stdout that the caller does not read."""
        return self._tails[0] or self._tails[1]

    async def exits_within(self, seconds: float) -> bool:
        await asyncio.wait([self.ended], timeout=seconds)
        return self.ended.done()

    async def how_it_ended(self) -> str:
        """Says how the program ended, with the last lines of its log."""
        if not await self.exits_within(reaper.GRACE_SECONDS):
            return "closed its output"
        await asyncio.wait([self._log_reader], timeout=0.2)
        if self.start_error is not None:
            return f"cannot be started ({os.strerror(self.start_error)})"
        if (code := self.exit_code) is None:
            return self.with_log("was lost, with the process that watches over it")
        return self.with_log(f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}")

    def with_log(self, text: str) -> str:
        """A line that names an error comes first, since a list of errors shows only the start of each."""
        printed = masked_error(self.log.decode(errors="replace")).splitlines()
        lines = [line.strip() for line in printed if line.strip(" \t^~")][-_QUOTED_LINES:]
        if named := [line for line in lines[_SHOWN_LINES:] if _NAMES_AN_ERROR.match(line)]:
            lines[:0] = [named[-1], "…"]
        tail = " | ".join(lines)
        if len(tail) > _QUOTED_CHARACTERS:
            tail = f"{tail[: _QUOTED_CHARACTERS // 2]} … {tail[-_QUOTED_CHARACTERS // 2 :]}"
        return f"{text}: {tail}" if tail else text

    async def stop(self) -> None:
        if self.stdin:  # the way to ask an MCP server to end
            self.stdin.close()
            await self.exits_within(reaper.GRACE_SECONDS)
        with contextlib.suppress(OSError):
            self._reports.shutdown(socket.SHUT_WR)
        if sys.platform != "win32" and await self.exits_within(10 * reaper.GRACE_SECONDS):
            with contextlib.suppress(TimeoutError):  # it also waits for the pipes to be read to their end
                await asyncio.wait_for(self._process.wait(), reaper.GRACE_SECONDS)
            await asyncio.wait([self._log_reader], timeout=reaper.GRACE_SECONDS)
        self._process._transport.close()  # type: ignore[attr-defined]  # asyncio has no public way
        self.ended.cancel()
        self._log_reader.cancel()
        await asyncio.gather(self.ended, self._log_reader, return_exceptions=True)

    async def _wait(self) -> None:
        if sys.platform == "win32":
            self.exit_code = await self._process.wait()
            return
        with contextlib.suppress(OSError):
            match (await asyncio.get_running_loop().sock_recv(self._reports, 100)).split():
                case [b"exited", code]:
                    self.exit_code = int(code)
                case [b"unstarted", number]:
                    self.start_error = int(number)


async def _keep_tail(stream: asyncio.StreamReader | None, tail: bytearray) -> None:
    while stream and (chunk := await stream.read(_LOG_BYTES)):
        tail += chunk
        if len(tail) > 2 * _LOG_BYTES:  # whole words only: half a secret would not be recognised
            tail[:] = b"".join(tail[-_LOG_BYTES:].split(None, 1)[1:])


@contextlib.contextmanager
def free_port() -> Iterator[int]:
    """The system may offer a port again until the application has bound it, so we keep a list too."""
    port = 0
    while not port or port in _ports_in_use:
        with socket.socket() as probe:
            probe.bind((HOST, 0))
            port = probe.getsockname()[1]
    _ports_in_use.add(port)
    try:
        yield port
    finally:
        _ports_in_use.remove(port)


def locate(name: str, folder: Path, search_path: str | None = None) -> str:
    """Raises ValueError if there is no such program. A name with a slash is relative to `folder`."""
    found = shutil.which(str(folder / name) if os.path.dirname(name) else name, path=search_path)
    if found is None:
        raise ValueError(f"the program {name!r} was not found, or is not executable")
    return os.path.abspath(found)


@contextlib.asynccontextmanager
async def running(
    command: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    streams: Streams | None = None,
    longest_line: int = _LOG_BYTES,
) -> AsyncIterator[Program]:
    """Starts a program, and on leaving stops it and all that it started. By default its output is logged."""
    options: dict[str, Any] = dict(
        zip(("stdin", "stdout", "stderr"), streams or (DEVNULL, PIPE, PIPE), strict=True)
    )
    options |= {"cwd": cwd, "limit": longest_line}
    ours, theirs = socket.socketpair()
    with ours, theirs:
        try:
            argv = [locate(command[0], cwd, env.get("PATH")), *command[1:]]
            if any("\0" in text for text in (*argv, *env, *env.values())):
                raise ValueError("an argument or a variable holds a null character")
            if sys.platform == "win32":
                process = await asyncio.create_subprocess_exec(*argv, env=env, **options)
            else:
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-I", "-S", reaper.__file__, str(theirs.fileno())),
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C must reach us alone, or the program would look crashed
                    **options,
                )
        except (OSError, ValueError) as error:
            raise TrialFault(f"{command[0]} cannot be started ({error})") from None
        theirs.close()
        ours.setblocking(False)
        program = Program(process, ours, logs_stdout=streams is None)
        try:
            with contextlib.suppress(ConnectionError):  # then `ended` tells
                await asyncio.get_running_loop().sock_sendall(ours, marshal.dumps((argv, dict(env))))
            yield program
        finally:
            await despite_cancels(program.stop())


async def run_command(command: Sequence[str], cwd: Path, env: Mapping[str, str], timeout: float) -> None:
    async with running(command, cwd, env) as program:
        if not await program.exits_within(timeout):
            raise TrialFault(program.with_log(f"{command[0]} did not end within {timeout:g} s"))
        if program.exit_code != 0:
            raise TrialFault(f"{command[0]} {await program.how_it_ended()}")


async def despite_cancels(clean_up: Coroutine[Any, Any, None]) -> None:
    """The trial's folder and database are removed next, so its programs must be gone first."""
    stopping, cancelled = asyncio.create_task(clean_up), None
    while not stopping.done():
        try:
            await asyncio.wait([stopping])
        except asyncio.CancelledError as cancel:
            cancelled = cancel
    if cancelled:
        raise cancelled
    stopping.result()
