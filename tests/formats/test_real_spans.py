"""What real frameworks and instrumentations write: as saved, and afresh where they are installed."""

import gzip
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.formats.desk import LOGS, write
from tests.formats.refunds import refund, replayed, steps, talk, trials_in, unread

PYTHON = os.environ.get("SPANS_PYTHON")
SAVED = sorted((LOGS / "spans").glob("*.json.gz"))
SETUPS = [
    "pydantic_ai",
    "pydantic_ai+openinference-openai",
    "pydantic_ai+openllmetry-openai",
    "pydantic_ai+otel-openai",
    "openai_agents+openinference-agents",
    "openai_agents+openinference-agents+openinference-openai",
    "openai_agents+openllmetry-agents",
    "openai_agents+openllmetry-agents+openllmetry-openai",
    "openai_agents+openllmetry-openai",
    "openai_agents+otel-agents+otel-openai",
    "langgraph+openinference-langchain",
    "langgraph+openinference-langchain+openinference-openai",
    "langgraph+openinference-langchain+openllmetry-openai",
    "langgraph+openinference-openai",
    "langgraph+openllmetry-langchain",
    "langgraph+openllmetry-langchain+openllmetry-openai",
    "langgraph+otel-langchain",
    "langgraph+otel-langchain+otel-openai",
]


def assert_read_rightly(file):
    plain, delegating, *handing_over = trials = trials_in(file)
    assert steps(plain) == [refund(1), refund(99), refund(1)]
    assert talk(plain) == ["Refund 1 twice, and 99.", "Refunded.", "Thanks.", "Goodbye."]
    assert steps(delegating) == [
        ("", "clerk", {"input": "Refund 7."}, "The clerk refunded it."),
        refund(7, "clerk"),
    ]
    assert talk(delegating) == ["Have order 7 refunded.", "It is done."]
    assert len(handing_over) == ("openai_agents" in str(file))
    for trial in handing_over:
        assert steps(trial)[1:] == [refund(7)] and talk(trial) == ["Put me through.", "It is done."]
    assert not any(map(unread, trials))


@pytest.mark.parametrize("file", SAVED, ids=lambda file: file.name)
def test_saved_spans(file):
    assert_read_rightly(file)


@pytest.mark.skipif(not PYTHON, reason="SPANS_PYTHON names no interpreter with the agent frameworks")
@pytest.mark.parametrize("setup", SETUPS)
def test_fresh_spans(setup, tmp_path):
    command = [PYTHON, "-m", "tests.formats.traced_agents", tmp_path, *setup.split("+")]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    texts = (file.read_text() for file in tmp_path.glob("*.json"))
    assert_read_rightly(write(tmp_path / setup, "\n".join(texts)))


def test_a_trace_may_be_split_over_files_that_overlap(cli):
    spans = gzip.decompress((LOGS / "spans" / "pydantic_ai.json.gz").read_bytes()).decode()
    spans = re.findall(r"(?ms)^{$.*?^}$", spans)
    cli("import", write("a.json", "".join(spans[:5])), write("b.json", "".join(spans[3:])))
    assert [len(cli.json("show", trial["id"])["steps"]) for trial in cli.json("trials")] == [3, 2]


@pytest.mark.parametrize(
    "name", ["real-spans/openinference.json", "real-spans/openllmetry.json", "real-spans/pydantic-mcp.json"]
)
def test_shared_spans(cli, name):
    if not (file := Path(__file__).parents[3] / "shared" / "cases" / name).exists():
        pytest.skip("../shared is absent")
    assert replayed(cli, file, refunds=[1, 99])["verdict"] == "pass"
