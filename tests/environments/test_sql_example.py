"""The recipe in the manual is the example, and the example runs."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "sql"


def test_the_recipe_quotes_the_example():
    page = (ROOT / "docs" / "environments" / "sql.md").read_text()
    for language, file in (("python", "tools.py"), ("yaml", "suite.yaml")):
        [block] = re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)
        assert block in (EXAMPLE / file).read_text()


@pytest.mark.parametrize(
    ("database", "agent", "passed"), [("sqlite", "noop", 0), ("postgres", "reference", 2)]
)
def test_the_example_runs(request, tmp_path, database, agent, passed):
    url = request.getfixturevalue("postgres_server").url("") if database == "postgres" else ""
    command = [Path(sys.executable).with_name("trialscope"), "run", EXAMPLE / "suite.yaml", "--json"]
    command += ["--model", f"scripted/{agent}", "--repeats", "1", "--store", tmp_path / "store.db"]
    done = subprocess.run(command, env=os.environ | {"SHOP_DATABASE": url}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["passed"], report["failed"], report["errors"]) == (passed, 2 - passed, 0)
