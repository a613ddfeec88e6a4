import shlex

from recorder.suite.schema import suite_schema


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_commands_that_init_suggests_work(cli):
    lines = cli("init", "my suite").out.splitlines()
    validate, run, _view = (shlex.split(line)[1:] for line in lines if line.startswith("  "))
    assert "2 tasks: 0 errors, 0 warnings." in cli(*validate).out
    report = cli.json(*run)
    assert (report["passed"], report["silent_failures"]) == (6, 2)


def test_init_never_overwrites(cli):
    assert len(cli.json("init")["files"]) == 4
    assert "nothing was written" in cli("init", code=2).err


def test_validate_exits_1_on_an_error_and_2_on_bad_input_and_makes_no_store(cli, tmp_path):
    cli("init")
    edit(tmp_path / "suite.yaml", "forbid: [/tickets/T-2]", "forbid: [/tikets/T-2]")
    out = cli("validate", "suite.yaml", code=1).out
    assert out.startswith("suite.yaml:25: error: task late-parcel: /tikets/T-2 names nothing")
    edit(tmp_path / "tools.py", "from typing", "from tiping")
    assert "tools.py: line 6" in cli("validate", "suite.yaml", code=2).err
    assert not (tmp_path / "trialscope.db").exists()


def test_a_hole_fails_only_a_strict_validation(cli, tmp_path):
    cli("init")
    edit(tmp_path / "suite.yaml", "[/tickets/T-2/notes]", "[/tickets/T-1]")
    cli("validate", "suite.yaml", code=0)
    cli("validate", "suite.yaml", "--strict", "--no-mutants", code=0)
    result = cli.json("validate", "suite.yaml", "--strict", code=1)
    assert (result["ok"], [found["kind"] for found in result["findings"]]) == (False, ["hole"])


def test_schema_prints_the_schema(cli):
    assert cli.json("schema") == suite_schema()
