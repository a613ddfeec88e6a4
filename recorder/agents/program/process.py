"""Starts the agent program from the text of `--agent`, and collects its output."""

import asyncio
import contextlib
import errno
import marshal
import os
import re
import shlex
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from recorder.agents.program import reaper
from recorder.environments.servers.processes import locate
from recorder.errors import BadInput, TrialFault
from recorder.limits import MIB, TOOL_RESULT_BYTES
from recorder.trial.hooks import TrialEnded

_SHELL = "/bin/sh"
_ASSIGNMENT = re.compile(r"\s*[A-Za-z_]\w*=")
_SHELL_SYNTAX = re.compile(r"[$`|&;<>()*?~#\n]")
_BUILT_IN = re.compile(r"\s*(exec|exit|eval|command|\.|:)(\s|$)")
_LOG_BYTES = 64 * 1024
_NEVER_STARTS = {
    errno.ENOENT: "it, or the interpreter on its first line, does not exist",
    errno.EACCES: "it is not executable",
    errno.ENOEXEC: "it is not a program; a script needs a first line such as #!/bin/sh",
}


def argv_for(command: str, folder: Path) -> list[str]:
    """Only a command that needs a shell gets one, since a shell hides why a program could not start."""
    if sys.platform == "win32":
        raise BadInput("--agent needs Linux, macOS or WSL; the Python API works on Windows")
    if not folder.is_dir():
        raise BadInput("the folder in which the agent's command was given is gone", folder)
    try:
        if _SHELL_SYNTAX.search(command) or _ASSIGNMENT.match(command) or _BUILT_IN.match(command):
            _check_for_shell(command, folder)
            return [_SHELL, "-c", command]
        if not (words := shlex.split(command)):
            raise ValueError("the command is empty")
        return [locate(words[0], folder), *words[1:]]
    except ValueError as error:
        raise cannot_start(str(error)) from None


def cannot_start(cause: str) -> BadInput:
    return BadInput(f"the agent cannot be started: {cause}")


def _check_for_shell(command: str, folder: Path) -> None:
    if _shell(folder, "-n", "-c", command).returncode:
        raise ValueError(f"{_SHELL} cannot read the command; check its quotes and brackets")
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    for word in words:
        if _SHELL_SYNTAX.search(word) or word.startswith("PATH="):
            return  # only running it would tell
        if not _ASSIGNMENT.match(word):
            if os.path.dirname(word) or _shell(folder, "-c", f"command -v {shlex.quote(word)}").returncode:
                locate(word, folder)
            return


def _shell(folder: Path, *args: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([_SHELL, *args], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)


class Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.overflowed = False
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done when there is no reason to wait for the program any longer."""
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr += data
            if len(self.stderr) > 2 * _LOG_BYTES:  # whole words only: half a key would not be recognised
                self.stderr = bytearray(b"".join(self.stderr[-_LOG_BYTES:].split(None, 1)[1:]))
        elif self.overflowed or len(self.stdout) + len(data) > TOOL_RESULT_BYTES:
            self.overflowed, self.stdout = True, bytearray()
            self._stop_waiting()
        else:
            self.stdout += data

    def process_exited(self) -> None:
        self.exited.set()
        self._stop_waiting()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    def _stop_waiting(self) -> None:
        if not self.over.done():
            self.over.set_result(None)


class Process:
    def __init__(self, argv: Sequence[str], folder: Path) -> None:
        self.output = Output()
        self._argv, self._folder = list(argv), folder
        self._outcome = b""

    @contextlib.asynccontextmanager
    async def running(self, env: Mapping[str, str]) -> AsyncIterator[None]:
        """Leaving stops the program and all that it started."""
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        with ours:
            ours.setblocking(False)
            with theirs:
                transport = await self._start_reaper(theirs)
            try:
                await loop.sock_sendall(ours, marshal.dumps((self._argv, dict(env))))
                yield
            finally:
                with contextlib.suppress(OSError):
                    ours.shutdown(socket.SHUT_WR)
                await self._wait_for_exit(transport)
                with contextlib.suppress(OSError):
                    self._outcome = ours.recv(100)

    def exit_code(self) -> int:
        """Negative for a signal. Raises if the program did not run to an end of its own."""
        if self.output.overflowed:
            raise TrialEnded("truncated", f"the agent printed more than {TOOL_RESULT_BYTES // MIB} MiB")
        how, _, number = self._outcome.decode().partition(" ")
        if how == "exited":
            return int(number)
        if how != "unstarted":
            raise TrialFault("the process that watches over the agent was lost")
        if int(number) in _NEVER_STARTS:
            raise cannot_start(f"{self._argv[0]}: {_NEVER_STARTS[int(number)]}")
        if int(number) == errno.E2BIG:
            raise TrialFault("the prompt or the system prompt is too long for an environment variable")
        raise TrialFault(f"the agent could not be started: {os.strerror(int(number))}")

    async def _start_reaper(self, channel: socket.socket) -> asyncio.SubprocessTransport:
        try:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self.output,
                *(sys.executable, "-I", "-S", reaper.__file__),
                stdin=channel.fileno(),
                cwd=self._folder,
                start_new_session=True,  # Ctrl-C must reach us alone, or the trial would look crashed
            )
        except OSError as error:
            raise TrialFault(f"the agent could not be started: {error}") from None
        return transport

    async def _wait_for_exit(self, transport: asyncio.SubprocessTransport) -> None:
        """Outlasts a cancel, since closing the transport would kill the reaper before its work is done."""

        async def wait() -> None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.output.exited.wait(), 10 * reaper.GRACE_SECONDS)
                await asyncio.wait_for(self.output.drained.wait(), reaper.GRACE_SECONDS)
            transport.close()

        waiting = asyncio.create_task(wait())
        try:
            await asyncio.shield(waiting)
        except asyncio.CancelledError:
            await asyncio.wait([waiting])
            raise
