"""Whether the process that records a run is still there."""

import os
import socket
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from recorder.state.codec import digest

HEARTBEAT_SECONDS = 2.0
DEAD_AFTER_SECONDS = 45.0


def this_process() -> str:
    return f"{this_machine()}:{os.getpid()}:{_birth(os.getpid())}"


def is_alive(owner: str | None, heartbeat: float | None) -> bool:
    """On this machine the answer is exact. Elsewhere it rests on the heartbeat."""
    if not owner or heartbeat is None:
        return False
    machine, pid, birth = owner.split(":")
    if machine == this_machine() and birth:
        return _birth(int(pid)) == birth
    if machine == this_machine() and os.name == "posix":
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return time.time() - heartbeat < DEAD_AFTER_SECONDS


@cache
def this_machine() -> str:
    """Containers can share a host name while their process ids mean different things."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts.append(os.readlink("/proc/self/ns/pid"))
    return digest(" ".join(parts).encode())[:12]


def _birth(pid: int) -> str:
    """When a living process started, which tells it from a later one with its id. Linux only."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ""
    return "" if fields[0] in "ZX" else fields[19]
