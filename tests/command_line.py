"""Runs commands as a user would type them."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from inspector.cli import main

SUITES = Path(__file__).resolve().parents[1] / "sample_runs" / "suites"


@dataclass
class Ran:
    code: int
    out: str
    err: str


class CommandLine:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *args, code=0):
        """Fails unless the command exits with `code`. None takes any."""
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as exited:
            main([str(arg) for arg in args])
        ran = Ran(exited.value.code, *self._capsys.readouterr())
        assert code in (None, ran.code), f"exit {ran.code}\n{ran.out}\n{ran.err}"
        assert "internal error" not in ran.err and "Traceback" not in ran.err, ran.err
        return ran

    def json(self, *args, code=0):
        return json.loads(self(*args, "--json", code=code).out)

    def record_sample(self, suite, *args):
        """A bundled suite with its scripted agent. Returns the report."""
        return self.json("run", SUITES / suite, "--model", "scripted/script.yaml", "--repeats", 4, *args)
