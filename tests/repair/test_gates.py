"""Gates and spending limits."""

import pytest

from tests.model_server import Answer, ByTurn, Fault, ModelServer
from tests.repair.scripts import adding, served, verdicts

SOLVES = ByTurn([adding(3), Answer("Done.")])
"""Two replies, of 110 tokens each."""


def test_each_gate_holds_at_its_bound_and_fails_past_it(cli, helpdesk):
    report = cli.json("report")
    assert (report["pass_at_1_floor"], report["solved_always"], report["forbidden"]) == (0.55, 1, 1)
    for gate, met, unmet in (
        ("--fail-under", 0.55, 0.56),
        ("--always-under", 0.2, 0.21),
        ("--max-forbidden", 1, 0),
    ):
        cli("report", gate, met)
        assert "Gate not met" in cli("report", gate, unmet, code=1).err
    for bad in ("55", "nan", "-0.1"):
        cli("report", "--fail-under", bad, code=2)


def test_rerunning_an_error_does_not_lift_a_run_over_the_gate(cli, counter):
    with ModelServer([Fault(500), *SOLVES.answers * 2]) as server:
        cli("run", counter, *served(server), "--repeats", 2, "--concurrency", 1, "--retries", 0, code=1)
        assert cli.json("resume", "counter", "--fail-under", 0.9, code=1)["pass_at"]["1"] == 1


@pytest.mark.parametrize("limit", [("--max-tokens", 500), ("--max-cost", 0.45, "--price", "1000,0")])
def test_a_limit_stops_the_run_cleanly_and_resume_completes_it(cli, counter, limit):
    with ModelServer(SOLVES) as server:
        ran = cli("run", counter, *served(server), "--repeats", 4, "--concurrency", 1, *limit, code=1)
        assert "stopped early" in ran.err and len(server.requests) == 5
        assert list(verdicts(cli, "counter").values()) == ["pass", "pass", "interrupted"]
        assert "the run is stopped" in cli("report", "--fail-under", 0, code=1).err
        report = cli.json("resume", "counter")
    assert (report["status"], report["passed"], report["trials"]) == ("finished", 4, 4)


def test_a_limit_is_passed_by_at_most_one_reply_for_each_running_trial(cli, counter):
    with ModelServer(SOLVES) as server:
        cli(
            "run", counter, *served(server), "--repeats", 50, "--concurrency", 4, "--max-tokens", 1100, code=1
        )
    assert 10 <= len(server.requests) <= 13
    assert "fail" not in verdicts(cli, "counter").values()


def test_a_cost_limit_without_prices_is_refused(cli, counter):
    with ModelServer(SOLVES) as server:
        assert "--price" in cli("run", counter, *served(server), "--max-cost", 1, code=2).err
    assert not server.requests
