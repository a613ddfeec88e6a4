"""Starts the agent program from the text of `--agent`, and collects its output."""

import asyncio
import contextlib
import errno
import os
import re
import shlex
import subprocess
import sys
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from recorder.environments.processes import Program, Streams, locate, running
from recorder.errors import BadInput, TrialFault
from recorder.limits import MIB, TOOL_RESULT_BYTES
from recorder.trial.hooks import TrialEnded

_IDLE_CPU_SECONDS = 0.5
_SHELL = "/bin/sh"
_ASSIGNMENT = re.compile(r"\s*[A-Za-z_]\w*=")
_SHELL_SYNTAX = re.compile(r"[$`|&;<>()*?~#\n]")
_BUILT_IN = re.compile(r"\s*(exec|exit|eval|command|\.|:)(\s|$)")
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


class Output:
    def __init__(self) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.overflowed = False
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done when there is no reason to wait for the program any longer."""

    async def read(self, stdout: asyncio.StreamReader | None) -> None:
        while stdout and (data := await stdout.read(MIB)):
            if self.overflowed or len(self.stdout) + len(data) > TOOL_RESULT_BYTES:
                self.overflowed, self.stdout = True, bytearray()
                self.stop_waiting()
            else:
                self.stdout += data

    def stop_waiting(self, *_: object) -> None:
        if not self.over.done():
            self.over.set_result(None)


class Process:
    _program: Program

    def __init__(self, argv: Sequence[str], folder: Path, streams: Streams = (DEVNULL, PIPE, PIPE)) -> None:
        """`output` gets what the program writes to a pipe."""
        self.output = Output()
        self._argv, self._folder, self._streams = argv, folder, streams
        self._cpu_seconds = 0.0

    @contextlib.asynccontextmanager
    async def running(self, env: Mapping[str, str]) -> AsyncIterator[None]:
        """Leaving stops the program and all that it started."""
        reading = None
        try:
            async with running(self._argv, self._folder, env, self._streams) as self._program:
                reading = asyncio.create_task(self.output.read(self._program.stdout))
                self._program.ended.add_done_callback(self.output.stop_waiting)
                yield
        finally:
            if reading:
                self.output.stderr += self._program.log
                await reading  # its pipe is closed by now

    def idle_port(self, database_port: str | None) -> int | None:
        """Gives the port that the program listens on, if it is not working and waits for no other server."""
        import psutil  # Only a program that is silent for a while needs it.

        try:
            members = psutil.Process(self._program.pid).children(recursive=True)
            sockets = [each for member in members for each in member.net_connections("tcp")]
            before, self._cpu_seconds = self._cpu_seconds, sum(sum(each.cpu_times()[:2]) for each in members)
        except psutil.Error:
            return None
        if any(each.raddr and str(each.raddr.port) != database_port for each in sockets):
            return None
        ports = [each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN and each.laddr]
        return min(ports) if ports and self._cpu_seconds - before < _IDLE_CPU_SECONDS else None

    def exit_code(self) -> int:
        """Negative for a signal. Raises if the program did not run to an end of its own."""
        if self.output.overflowed:
            raise TrialEnded("truncated", f"the agent printed more than {TOOL_RESULT_BYTES // MIB} MiB")
        if self._program.exit_code is not None:
            return self._program.exit_code
        if (number := self._program.start_error) is None:
            raise TrialFault("the process that watches over the agent was lost")
        if number in _NEVER_STARTS:
            raise cannot_start(f"{self._argv[0]}: {_NEVER_STARTS[number]}")
        if number == errno.E2BIG:
            raise TrialFault("the prompt or the system prompt is too long for an environment variable")
        raise TrialFault(f"the agent could not be started: {os.strerror(number)}")
