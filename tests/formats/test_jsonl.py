import gzip
import json
from pathlib import Path

import pytest

from recorder.formats.exporters.jsonl import VERSION
from tests.formats.desk import BAD, GOOD, LOGS, lines, record, tau_trial, write, write_suite

OTHER = ("--store", "other.db")


def exported(cli, *options):
    return cli("export", "--format", "jsonl", "-o", "-", *options).out


def records_of(text):
    return [json.loads(line) for line in text.splitlines()]


def holds(new, old):
    """Equal, but for the fields that a later format added."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_format_1_is_read_and_written_back_whole(cli, store_location):
    """It has two attempts at one repeat, two gradings, a label that was replaced, and a ruling."""
    store = "--store", store_location
    cli("import", LOGS / "export-1.jsonl", *store)
    written = [each for each in records_of(exported(cli, *store)) if each["type"] != "escalation"]
    first, *rest = records_of((LOGS / "export-1.jsonl").read_text())
    assert holds(written, [first | {"trialscope": VERSION}, *rest])
    report = cli.json("report", *store)
    assert (report["trials"], report["retried"], report["passed"], report["ruled"]["passed"]) == (2, 1, 2, 1)
    assert cli.json("show", "desk/0/1", "--grading", 1, *store)["verdict"] == "fail"
    assert cli.json("state", "desk/0/1", *store)["tickets"]["T-1"] == {"status": "closed"}
    assert [len(cli.json("labels", *options, *store)) for options in ([], ["--history"])] == [1, 2]
    assert "nothing added" in cli("import", LOGS / "export-1.jsonl", *store).out


def test_a_round_trip_is_equal(cli):
    cli.record_sample("helpdesk")
    failed = cli.json("trials", "--verdict", "fail")[0]["id"]
    cli("label", failed, "--as", "check_wrong", "--note", "ü\n\x1b")
    cli("export", "-o", "run.jsonl.gz")
    cli("import", "run.jsonl.gz", *OTHER)
    assert exported(cli, *OTHER) == gzip.decompress(Path("run.jsonl.gz").read_bytes()).decode()
    for command in (["report"], ["trials"], ["queue"], ["labels"], ["show", failed], ["state", failed]):
        assert cli.json(*command) == cli.json(*command, *OTHER)


def test_values_that_json_libraries_get_wrong_survive(cli):
    odd = [{"tool": "set_status", "args": {"id": "T-1", "status": "\ud800\x00\u2028", "n": 2**70}}]
    cli("import", write("log.json", [tau_trial(odd)]))
    cli("import", write("run.jsonl", exported(cli)), *OTHER)
    assert cli.json("show", "log/0/1", *OTHER)["steps"][0]["args"] == odd[0]["args"]


@pytest.mark.parametrize("shared_as", ["an export", "the same log"])
def test_a_colleagues_copy_merges_labels(cli, shared_as):
    cli("import", write("log.json", [tau_trial(BAD)]))
    cli("import", write("run.jsonl", exported(cli)) if shared_as == "an export" else "log.json", *OTHER)
    cli("label", "log/0/1", "--as", "agent_error", "--reviewer", "one")
    cli("label", "log/0/1", "--as", "environment_fault", "--reviewer", "two", *OTHER)
    (merged,) = cli.json("import", write("theirs.jsonl", exported(cli, *OTHER)))
    assert (merged["run"], merged["added"], merged["reviews"]) == ("log", 0, 1)
    assert [label["reviewer"] for label in cli.json("labels")] == ["one", "two"]
    assert cli.json("trials")[0]["disputed"]


def test_a_later_grading_is_taken_over_and_a_rival_one_is_not(cli):
    record(cli, BAD)
    cli("import", write("first.jsonl", exported(cli)), *OTHER)
    cli("label", "desk/0/1", "--as", "escalate")
    cli("regrade", "desk", "--suite", write_suite(allow=["/tickets"]), *OTHER)
    assert cli.json("import", write("second.jsonl", exported(cli, *OTHER)))[0]["updated"] == 1
    assert cli.json("report")["passed"] == 1 and len(cli.json("labels")) == 1
    cli("regrade", "desk", "--suite", write_suite())
    cli("regrade", "desk", "--suite", write_suite(allow=["/**"]), *OTHER)
    assert "judged differently" in cli("import", write("third.jsonl", exported(cli, *OTHER))).err
    assert cli.json("report")["passed"] == 0


def test_a_cut_off_export_says_so_and_can_be_completed(cli):
    record(cli, GOOD, "--repeats", 3)
    whole = exported(cli)
    assert "cut off" in cli("import", write("part.jsonl", lines(records_of(whole)[:-2])), *OTHER).err
    assert cli.json("import", write("whole.jsonl", whole), *OTHER)[0]["added"] == 1
    assert exported(cli, *OTHER) == whole


def test_a_newer_version_is_refused(cli):
    newer = lines([{"type": "run", "trialscope": VERSION + 1}])
    assert "upgrade" in cli("import", write("run.jsonl", newer), code=2).err
    assert not Path("trialscope.db").exists()


def test_nothing_that_an_export_names_is_run(cli):
    record(cli, GOOD, "--repeats", 2)
    cli("import", write("run.jsonl", lines(records_of(exported(cli))[:-2])), *OTHER)
    write("tools.py", "open('ran', 'w')")
    cli("resume", "desk", *OTHER, code=2)
    cli("fork", "desk/0/1", "--step", 1, "--model", "scripted/noop", *OTHER, code=2)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"type": "SAID"}, "'SAID' is not a type of event"),
        ({"type": "outside", "after_step": 9, "patch": []}, "after step 9, which has not been taken"),
    ],
)
def test_an_event_that_cannot_be_placed_is_refused(cli, event, cause):
    records = records_of((LOGS / "export-1.jsonl").read_text())
    next(each for each in records if each["type"] == "trial")["events"].append(event)
    assert cause in cli("import", write("run.jsonl", lines(records)), code=2).err
