"""Programs that a suite names. Each gets a process group of its own, which ends with it."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from recorder.errors import TrialFault

_KEPT_BYTES = 64 * 1024
_POLL_SECONDS = 0.01
_GRACE_SECONDS = 1.0


class Program:
    def __init__(self, process: asyncio.subprocess.Process, log: asyncio.StreamReader) -> None:
        self.process = process
        self._tail = b""
        self.log_reader = asyncio.create_task(self._read_log(log))

    async def exits_within(self, seconds: float) -> bool:
        # `Process.wait` also waits for the pipes, which a child of the program may hold open.
        deadline = asyncio.get_running_loop().time() + seconds
        while self.process.returncode is None and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        return self.process.returncode is not None

    async def how_it_ended(self) -> str:
        """How it ended, and the last lines of its log."""
        await self.exits_within(_GRACE_SECONDS)
        await asyncio.wait([self.log_reader], timeout=0.2)
        code = self.process.returncode
        if code is None:
            return "closed its output"
        how = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
        return f"{how}: {self.log_tail}" if self.log_tail else how

    @property
    def log_tail(self) -> str:
        return " | ".join(self._tail.decode(errors="replace").strip().splitlines()[-3:])

    def signal(self, force: bool) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self.process.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL if force else signal.SIGTERM)

    async def _read_log(self, log: asyncio.StreamReader) -> None:
        while chunk := await log.read(_KEPT_BYTES):
            self._tail += chunk
            if len(self._tail) > _KEPT_BYTES:  # whole lines only: half a secret would not be recognised
                self._tail = self._tail[-_KEPT_BYTES:].partition(b"\n")[2]


def locate(name: str, folder: Path, search_path: str | None = None) -> str:
    """Raises ValueError if there is no such program. A name with a slash is relative to `folder`."""
    found = shutil.which(str(folder / name) if os.path.dirname(name) else name, path=search_path)
    if found is None:
        raise ValueError(f"the program {name!r} was not found, or is not executable")
    return os.path.abspath(found)


@contextlib.asynccontextmanager
async def running(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], longest_line: int | None = None
) -> AsyncIterator[Program]:
    """With `longest_line`, stdin and stdout are the caller's to use. Otherwise stdout joins the log."""
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=cwd,
            env=env,
            stdin=pipe if longest_line else asyncio.subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe if longest_line else asyncio.subprocess.STDOUT,
            limit=longest_line or _KEPT_BYTES,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise TrialFault(f"{command[0]} cannot be started ({error})") from None
    log = process.stderr or process.stdout
    assert log
    program = Program(process, log)
    try:
        yield program
    finally:
        try:
            if process.stdin:
                process.stdin.close()
            if not await program.exits_within(_GRACE_SECONDS if process.stdin else 0):
                program.signal(force=False)
                await program.exits_within(_GRACE_SECONDS)
        finally:
            program.signal(force=True)  # awaits nothing first, so a second cancel cannot skip it
            program.log_reader.cancel()
            try:
                await program.exits_within(_GRACE_SECONDS)
            finally:
                process._transport.close()  # type: ignore[attr-defined]  # asyncio has no public way


async def run_command(command: Sequence[str], cwd: Path, env: Mapping[str, str], timeout: float) -> None:
    try:
        located = [locate(command[0], cwd), *command[1:]]
    except ValueError as error:
        raise TrialFault(str(error)) from None
    async with running(located, cwd, env) as program:
        if not await program.exits_within(timeout):
            raise TrialFault(f"{command[0]} did not end within {timeout:g} s")
        if program.process.returncode:
            raise TrialFault(f"{command[0]} {await program.how_it_ended()}")
