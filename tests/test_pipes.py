import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["trials"], 0),
        (["trials", "--json"], 0),
        (["state", "shop/reorder/1"], 0),
        (["export", "--format", "csv", "-o", "-"], 0),
        (["report", "--fail-under", "1"], 1),
    ],
)
def test_a_reader_that_has_gone_changes_no_exit_code(cli, args, code):
    cli.record_sample("shop")
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "inspector", *args], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.returncode == code
    assert b"rror:" not in done.stderr and b"Exception" not in done.stderr


def test_another_broken_pipe_is_reported(cli, monkeypatch):
    def broken(*_):
        raise BrokenPipeError(32, "Broken pipe")

    monkeypatch.setattr("inspector.cli.commands.runs.Store", broken)
    assert "Broken pipe" in cli("runs", code=1).err
