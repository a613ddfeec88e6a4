import json
import shlex

import pytest

from inspector.cli import main
from recorder.suite.schema import suite_schema


@pytest.fixture
def trialscope(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRIALSCOPE_STORE", raising=False)

    def trialscope(*args):
        with pytest.raises(SystemExit) as ended:
            main(list(args))
        return ended.value.code, *capsys.readouterr()

    return trialscope


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_commands_that_init_suggests_work(trialscope):
    code, out, _ = trialscope("init", "my suite")
    validate, run, _view = (shlex.split(line)[1:] for line in out.splitlines() if line.startswith("  "))
    assert code == 0 and "2 tasks: 0 errors, 0 warnings." in trialscope(*validate)[1]
    code, out, _ = trialscope(*run, "--json")
    assert (code, json.loads(out)["passed"], json.loads(out)["silent_failures"]) == (0, 6, 2)


def test_init_never_overwrites(trialscope):
    assert len(json.loads(trialscope("init", "--json")[1])["files"]) == 4
    code, _, error = trialscope("init")
    assert code == 2 and "nothing was written" in error


def test_validate_exits_1_on_an_error_and_2_on_bad_input_and_makes_no_store(trialscope, tmp_path):
    trialscope("init")
    edit(tmp_path / "suite.yaml", "forbid: [/tickets/T-2]", "forbid: [/tikets/T-2]")
    code, out, _ = trialscope("validate", "suite.yaml")
    assert code == 1 and out.startswith("suite.yaml:25: error: task late-parcel: /tikets/T-2 names nothing")
    edit(tmp_path / "tools.py", "from typing", "from tiping")
    code, _, error = trialscope("validate", "suite.yaml")
    assert code == 2 and "tools.py: line 6" in error
    assert not (tmp_path / "trialscope.db").exists()


def test_a_hole_fails_only_a_strict_validation(trialscope, tmp_path):
    trialscope("init")
    edit(tmp_path / "suite.yaml", "[/tickets/T-2/notes]", "[/tickets/T-1]")
    assert trialscope("validate", "suite.yaml")[0] == 0
    assert trialscope("validate", "suite.yaml", "--strict", "--no-mutants")[0] == 0
    code, out, _ = trialscope("validate", "suite.yaml", "--strict", "--json")
    result = json.loads(out)
    assert (code, result["ok"], [found["kind"] for found in result["findings"]]) == (1, False, ["hole"])


def test_schema_prints_the_schema(trialscope):
    assert json.loads(trialscope("schema")[1]) == suite_schema()
