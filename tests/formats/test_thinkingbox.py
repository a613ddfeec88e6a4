"""Importing ThinkingBox results: files that it wrote, and small ones in its format for the rarer cases."""

import gzip
import json

import pytest
import yaml

from tests.thinkingbox_answers import answered, found_differences, true_differences
from tests.thinkingbox_proxy import serving, write_dataset


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("bench-scripted-flaky.jsonl", "scripted-flaky"),
        ("bench-scripted-wrong.yaml", "scripted-wrong"),
        ("bench-scripted-reference-no-context.jsonl", "scripted-reference"),
    ],
)
def test_real_results_open_with_exactly_the_true_differences(cli, shared_data, name, model):
    log = shared_data / "thinkingbox" / name
    cli("import", log)
    assert cli.json("report")["model"] == model
    assert not cli.json("trials", "--disputed")
    for answer, shown in answered(cli, log):
        assert (shown["verdict"], len(shown["steps"])) == (answer["verdict"], answer["calls"])
        assert shown["states"] == ("final" if answer["has_state"] else "none")
        unblamed = {path: (*values[:2], None) for path, values in true_differences(answer).items()}
        assert found_differences(shown) == unblamed


def test_one_deleted_ticket_is_one_difference(cli, shared_data):
    cli("import", shared_data / "thinkingbox" / "bench-scripted-flaky.jsonl", "--name", "run")
    assert list(
        found_differences(cli.json("show", "run/sandbox_auto_insurance_group1.py:test_bil_006/3"))
    ) == ["/zendesk_tickets/1"]


def test_without_states_the_differences_come_from_the_traceback(cli, shared_data):
    log = shared_data / "thinkingbox" / "bench-scripted-wrong-no-context.jsonl"
    cli("import", log)
    ((_, shown),) = answered(cli, log)
    assert (shown["verdict"], shown["states"]) == ("fail", "none")
    assert found_differences(shown) == {
        "/external_retail_toolset_stripe_models_refunds/1/amount": (44.78, 45.78, None)
    }


def test_without_a_golden_state_the_logs_verdict_stands(cli, shared_data):
    log = shared_data / "thinkingbox" / "cloud-drive-scripted-flaky.jsonl"
    cli("import", log)
    pairs = answered(cli, log)
    for answer, shown in pairs:
        assert (shown["verdict"], len(shown["steps"])) == (answer["verdict"], answer["calls"])
        assert shown["states"] == ("final" if answer["has_state"] else "none")
    assert found_differences(pairs[1][1]) == {None: ("pass", "assert Notfound", None)}
    files = cli.json("state", pairs[1][1]["id"])["cloud_drive"]["files"]
    assert [file["path"] for file in files] == ["Documents/file.txt"]


def said(role, content, **metadata):
    return {"T": "Text", "role": role, "content": content, "metadata": metadata}


def call(name, arguments, **metadata):
    return {"T": "ToolCall", "name": name, "arguments": arguments, "id": name, "metadata": metadata}


def tables(status):
    return {"tickets": [{"id": "1", "status": "open"}, {"id": "2", "status": status}]}


def result(status="closed", golden="hold", passed=False, tb="AssertionError: wrong", **fields):
    states = {"initial": tables("open"), "result": tables(status), "golden": tables(golden)}
    report = {f"{which}_db_state": state for which, state in states.items()}
    return {
        "uid": "desk.py:test_hold",
        "messages": [
            said("system", "Be brief."),
            said("user", "My parcel is late."),
            said("assistant", "Let me see.", tag="think"),
            {"T": "ParallelToolCall", "tool_calls": [call("set_status", {"id": "2", "status": status})]},
            {"T": "ToolResponse", "name": "set_status", "id": "set_status", "content": "{}"},
            said("assistant", "Done. <DONE>"),
        ],
        "test_result": {"result": passed, "tb": f"Traceback:\n{tb}\n"},
        "test_context": {"effects": {"desk": {**report, "result_db_hash": status, "golden_db_hash": golden}}},
        "is_system_error": False,
        **fields,
    }


@pytest.fixture
def imported(cli, tmp_path):
    def shown(record, *options):
        (tmp_path / "out.jsonl").write_text(json.dumps(record))
        cli("import", "out.jsonl", *options, code=None)
        (trial,) = cli.json("trials")
        return cli.json("show", trial["id"])

    return shown


def test_a_right_state_that_failed_a_rubric_is_a_failure(imported):
    shown = imported(result("hold", tb="AssertionError: Rubric yesno failed: Polite?"))
    assert (shown["verdict"], shown["disputed"]) == ("fail", False)
    assert [(d["kind"], d["actual"]) for d in shown["discrepancies"]] == [
        ("check", "Rubric yesno failed: Polite?")
    ]


def test_a_golden_state_that_the_test_never_used_is_not_required(imported):
    assert imported(result(golden="open", passed=True))["verdict"] == "pass"


@pytest.mark.parametrize(
    ("fields", "verdict", "end"),
    [
        ({"is_system_error": True, "test_result": None, "test_context": None}, "error", "error"),
        ({"test_result": {"result": False, "is_system_error": True, "tb": "KeyError"}}, "error", "error"),
        ({"test_result": None, "test_context": None}, "ungraded", "done"),
        ({"test_result": None}, "fail", "done"),
        ({"finish_reason": "agent_limit"}, "fail", "max_steps"),
    ],
)
def test_how_a_trial_ended(imported, fields, verdict, end):
    shown = imported(result(**fields))
    assert (shown["verdict"], shown["end"]) == (verdict, end)


def test_a_failed_read_of_the_effects_is_not_a_state(imported):
    assert imported(result(test_context={"effects": {"desk": {"status": "error"}}}))["states"] == "none"


def test_records_that_shifted_in_a_traceback_are_one_difference(imported):
    entries = [("tickets", "length mismatch", 1, 2), ("tickets[0].id", "value mismatch", '"2"', '"1"')]
    text = "".join("\n1. Path: {}\n   Type: {}\n   Result:  {}\n   Golden:  {}\n".format(*e) for e in entries)
    shown = imported(result(tb=f"AssertionError: differs\n{text}", test_context=None))
    assert found_differences(shown) == {"/tickets": ("2 items", "1 items", None)}


def test_no_call_of_a_reply_that_ends_the_conversation_was_run(imported):
    calls = [call("set_status", {}), call("ReportInjection", {}, is_end_turn_tool=True)]
    shown = imported(result(messages=[said("user", "Hi."), {"T": "ParallelToolCall", "tool_calls": calls}]))
    assert [step["tool"] for step in shown["steps"]] == ["ReportInjection"]


@pytest.mark.parametrize(
    ("settings", "model"),
    [
        ("orchestrator: {agent_model: {deployment: small, key: sesame-123}}", "small"),
        ("key: *sesame-123", None),
    ],
)
def test_only_the_models_name_is_taken_from_the_settings(cli, tmp_path, settings, model):
    (tmp_path / "out.jsonl").write_text(json.dumps(result()))
    (tmp_path / "out_run_metadata.yaml").write_text(f"setup_config:\n  {settings}\n")
    ran = cli("import", "out.jsonl")
    assert cli.json("report")["model"] == model if model else "could not be read" in ran.out + ran.err
    assert "sesame" not in ran.out + ran.err + cli("runs", "--json").out
    assert b"sesame" not in b"".join(file.read_bytes() for file in tmp_path.glob("trialscope.db*"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_yaml_saved_on_windows_and_gzipped(cli, tmp_path, encoding):
    text = yaml.dump(result(), sort_keys=False).replace("\n", "\r\n")
    (tmp_path / "out.yaml.gz").write_bytes(gzip.compress(text.encode(encoding)))
    cli("import", "out.yaml.gz", "--name", "run")
    shown = cli.json("show", "run/desk.py:test_hold/1")
    assert found_differences(shown) == {"/tickets/2/status": ("hold", "closed", None)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (yaml.dump(result(), sort_keys=False).partition("      golden_db_state")[0], "is cut off"),
        ("uid: a\nmessages: [\n", "is not YAML"),
        ("setup_config: {}\n", "holds a run's settings"),
        (json.dumps(result(messages=[{"T": "Odd"}])), "line 1: a message is of the unknown kind 'Odd'"),
        (json.dumps(result(messages=[3])), "line 1: expected an object"),
        (json.dumps(result(uid=None)), "line 1: 'uid' is missing"),
    ],
    ids=range(6),
)
def test_a_broken_file_is_refused(cli, tmp_path, text, cause):
    (tmp_path / "out.yaml").write_text(text)
    assert cause in cli("import", "out.yaml", code=2).err


def test_a_suite_adds_the_call_that_wrote_each_difference(imported, tmp_path):
    write_dataset(tmp_path / "dataset")
    with serving() as proxy:
        settings = f"kind: thinkingbox, url: '{proxy.url}', dataset: dataset, tests: [desk.py]"
        (tmp_path / "suite.yaml").write_text(f"environment: {{{settings}}}")
        shown = imported(result(test_context=None), "--suite", "suite.yaml")
    assert found_differences(shown) == {"/tickets/2/status": ("hold", "closed", 1)}
    assert not proxy.sessions
