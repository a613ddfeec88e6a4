import pytest

from tests.command_line import SUITES


@pytest.mark.parametrize("suite", ["helpdesk", "shop", "cms"])
def test_a_kept_run_is_what_its_suite_and_script_give(cli, suite):
    def outcomes(run):
        found = (cli.json("show", trial["id"]) for trial in cli.json("trials", run))
        return [(trial["task"], trial["repeat"], trial["verdict"], trial["discrepancies"]) for trial in found]

    cli("import", SUITES.parent / f"{suite}.jsonl")
    assert cli.json("report", suite)["model"].startswith("scripted/")
    cli.record_sample(suite, "--name", "again")
    assert outcomes(suite) == outcomes("again")


def test_the_real_models_run_opens_under_its_own_name(cli):
    cli("import", SUITES.parent / "helpdesk-smollm2.jsonl")
    report = cli.json("report")
    assert (report["model"], report["trials"], report["errors"]) == ("openai/SmolLM2-135M-Instruct", 20, 0)
    assert any(cli.json("show", trial["id"])["steps"] for trial in cli.json("trials"))
