"""Runs a program on a pseudo-terminal, and times what a person would see."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from pathlib import Path
from typing import Self

FIRST_FRAME, FIRST_DATA = "trialscope", "attempts that pass"
"""Texts that the inspector draws."""

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$ ]*[A-Za-z]")
_QUIET_SECONDS = 0.15
_GIVE_UP_SECONDS = 60


class Terminal:
    def __init__(self, *command: object) -> None:
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 48, 160, 0, 0))
        self._seen = b""
        self._started = time.perf_counter()
        variables = {**os.environ, "TERM": "xterm-256color"}
        self._process = subprocess.Popen(
            [str(part) for part in command], stdin=theirs, stdout=theirs, stderr=theirs, env=variables
        )
        os.close(theirs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._ours)

    def until(self, text: str) -> float:
        """Milliseconds from the launch until the text has been drawn."""
        while text.encode() not in _ESCAPES.sub(b"", self._seen):
            if not self._read(_GIVE_UP_SECONDS):
                raise RuntimeError(f"{text!r} never appeared")
        return (time.perf_counter() - self._started) * 1000

    def settle(self, quiet: float = _QUIET_SECONDS) -> float:
        """Waits until nothing more is drawn, and returns the time of the last drawing."""
        last = 0.0
        while self._read(quiet):
            last = time.perf_counter()
        return last

    def press(self, key: str) -> float:
        """Milliseconds from the key to the last of the drawing that it causes."""
        pressed = time.perf_counter()
        os.write(self._ours, key.encode())
        if not self._read(_GIVE_UP_SECONDS):
            raise RuntimeError(f"the key {key!r} drew nothing")
        first = time.perf_counter()
        return (max(first, self.settle()) - pressed) * 1000

    def peak_memory(self) -> float:
        """In MB. Linux only."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1000

    def _read(self, wait: float) -> bool:
        if ready := bool(select.select([self._ours], [], [], wait)[0]):
            self._seen += os.read(self._ours, 1 << 20)
        return ready
