"""A process that outlives a killed run just long enough to remove its copies."""

import json
import subprocess
import sys

from sqlalchemy import make_url

from recorder.databases.copies import Copies
from recorder.databases.dialects import copies_of

# Its input ends when the run does, however that happens. Until then it imports nothing of weight.
_PROGRAM = f"""
import json, sys
sys.path[:], url, owner = json.loads(sys.stdin.read())
from {__name__} import clean_up
clean_up(url, owner)
"""


class CleanupProcess:
    def __init__(self, copies: Copies) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that a signal to the run's whole group spares it
        )
        assert self._process.stdin
        self._stdin = self._process.stdin
        url = copies.original.render_as_string(hide_password=False)
        self._stdin.write(json.dumps([list(map(str, sys.path)), url, copies.owner]).encode())
        self._stdin.flush()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._stdin.close()


def clean_up(url: str, owner: str) -> None:
    copies_of(make_url(url), owner).remove_all()
