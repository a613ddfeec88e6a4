"""The command line in a process of its own, forked from one that has done the slow imports."""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from inspector.cli import main

_CONTEXT = multiprocessing.get_context("forkserver")
_PRELOADED = [
    "pytest",
    __name__,
    "inspector.cli.commands.run",
    "inspector.cli.commands.resume",
    "inspector.cli.commands.label",
]
_PRELOADED += [
    "recorder.environments.python.environment",
    "sqlalchemy.dialects.postgresql",
    "psycopg",
    "deepdiff",
]


class Command:
    def __init__(self, process, output):
        self._process, self._output = process, output

    @property
    def output(self):
        return self._output.read_text()

    def alive(self):
        return self._process.is_alive()

    def signal(self, number):
        """To its whole group, as a terminal does."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def wait(self):
        """Returns the exit code."""
        self._process.join(120)
        assert "Traceback" not in self.output and "internal error" not in self.output, self.output
        return self._process.exitcode


@contextmanager
def spawned(*args, largest_file=None):
    _CONTEXT.set_forkserver_preload(_PRELOADED)
    with tempfile.NamedTemporaryFile() as output:
        process = _CONTEXT.Process(target=_main, args=(args, dict(os.environ), output.name, largest_file))
        process.start()
        command = Command(process, Path(output.name))
        try:
            yield command
        finally:
            if process.is_alive():
                command.signal(signal.SIGKILL)
                process.kill()
            process.join()


def _main(args, environment, output, largest_file):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.clear()
    os.environ.update(environment)
    with open(output, "a") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    main([str(arg) for arg in args])
