import re
import shlex
from pathlib import Path

TUTORIAL = Path(__file__).resolve().parents[1] / "docs" / "tutorial.md"


def test_the_tutorial_runs_and_prints_what_it_shows(cli, monkeypatch):
    printed, shown = "", 0
    for kind, block in re.findall(r"```(sh|text)\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        if kind == "text":
            assert block in printed
            shown += 1
            continue
        for program, *args in map(shlex.split, block.splitlines()):
            if program == "cd":
                monkeypatch.chdir(*args)
            else:
                printed = cli(*args).out
    assert shown == 2
    assert "late-parcel" in printed
    assert "Told the customer" in Path("escalations.md").read_text()
