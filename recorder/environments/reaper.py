"""Stands between trialscope and a program of the user's, and ends all that the program started.

Run as a script, with the number of a socket. The command comes over it and the outcome goes back. When
the other end closes, even because trialscope was killed, the program is stopped.
"""

import _thread
import marshal
import os
import sys
import time

# Every program waits for this one to start, and `signal` and `threading` would double that wait.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

GRACE_SECONDS = 1.0
_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    line = int(sys.argv[1])
    os.set_inheritable(line, False)
    with open(line, "rb", closefd=False) as orders:
        argv, env = marshal.load(orders)
    if sys.platform == "linux":
        import ctypes

        # A descendant that leaves the process group still becomes our child when its parent ends.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        # Python ignores these two signals, and a child would inherit that.
        program = os.posix_spawn(argv[0], argv, env, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except OSError as error:
        _report(line, f"unstarted {error.errno}")
        return
    os.closerange(0, 2)  # or nobody would see the program close them
    signal.signal(signal.SIGTERM, lambda *_: _stop(program, signal.SIGKILL))
    _thread.start_new_thread(_stop_when_abandoned, (program, line))
    ended, status = os.wait()
    while ended != program:
        ended, status = os.wait()
    _stop(program, signal.SIGKILL)
    _end_orphans()
    _report(line, f"exited {os.waitstatus_to_exitcode(status)}")


def _report(line: int, outcome: str) -> None:
    try:
        os.write(line, outcome.encode())
    except OSError:  # trialscope was killed
        return


def _stop_when_abandoned(program: int, line: int) -> None:
    try:
        os.read(line, 1)
    finally:
        _stop(program, signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        _stop(program, signal.SIGKILL)


def _stop(group: int, how: int) -> None:
    try:
        os.killpg(group, how)
    except OSError:
        return


def _end_orphans() -> None:
    give_up = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < give_up:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for child in _children():
                os.kill(child, signal.SIGKILL)
        except OSError:  # no child is left
            return
        time.sleep(0.002)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


if __name__ == "__main__":
    main()
    os._exit(0)  # There is nothing to flush, and the trial waits for this end too.
