"""Temporary folders that do not outlive their process, even if it is killed."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_PREFIX = "trialscope-scratch-"
# Its input ends when we do. A program that was writing to the folder may take a second more to end.
_REMOVE_WHEN_ABANDONED = 'read _; rm -rf "$0"; sleep 2; chmod -R u+rwX "$0"; rm -rf "$0"'


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new, empty folder that only this user can enter. Its path holds no link."""
    with contextlib.ExitStack() as stack:
        holder = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
        root = Path(os.path.realpath(holder.name))
        try:
            if sys.platform != "win32":
                _remove_orphans(root.parent)
                stack.enter_context(_locked(root))
                janitor = subprocess.Popen(
                    ["/bin/sh", "-c", _REMOVE_WHEN_ABANDONED, root],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    start_new_session=True,  # so that a signal to the run's whole group spares it
                )
                stack.enter_context(janitor)
                stack.callback(janitor.kill)
            (root / "files").mkdir()
            yield root / "files"
        finally:
            holder.cleanup()


@cache
def _remove_orphans(parent: Path) -> None:
    """Removes folders whose janitor was killed too. An owner takes its lock before it makes `files`."""
    for files in parent.glob(f"{_PREFIX}*/files"):
        with contextlib.suppress(OSError), _locked(files.parent):
            shutil.rmtree(files.parent, ignore_errors=True)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises OSError if it is locked already. The lock ends with the process."""
    import fcntl  # not on Windows

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
