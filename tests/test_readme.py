"""The README's first screen is run as it is written."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def test_record_see_why_fix_and_replay_with_no_key(cli, monkeypatch):
    Path("sample_runs").symlink_to(ROOT / "sample_runs")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    lines = re.findall(r"(?m)^(FIXED=1 )?uv run trialscope (.*)", (ROOT / "README.md").read_text())
    printed = []
    for fixed, command in lines:
        monkeypatch.setenv("FIXED", "1" if fixed else "")
        printed.append(cli(*shlex.split(command, comments=True)).out)
    demo, why, replay = printed
    assert "refunds · scripted/reference" in demo and "--replay refunds" in demo
    assert "refund_order" in why and "/payments/2" in why
    assert "4 passed, 0 failed" in replay
    assert cli.json("report")["replay_of"] == "refunds"
    failed = cli.json("show", "refunds/lost-reply/1")["discrepancies"]
    assert [(each["kind"], each["path"], each["step"]) for each in failed] == [
        ("duplicate", "/payments/2", 2)
    ]
