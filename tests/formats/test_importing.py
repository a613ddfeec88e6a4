import gzip
import json
from pathlib import Path

import pytest

from recorder import limits
from recorder.formats import importing as known
from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.importing import import_files
from recorder.formats.reading import source
from recorder.store.database import Store
from tests.formats.desk import BAD, GOOD, call, lines, record, tau_trial, write, write_suite

LOG = [tau_trial(GOOD), tau_trial(BAD, 1)]
TEXT = json.dumps(LOG, indent=1, ensure_ascii=False)


def test_a_log_without_state_keeps_its_verdicts_and_says_so(cli):
    assert "no state for 2 of 2" in cli("import", write("log.json", LOG)).err
    trials = cli.json("trials", "log")
    assert [(t["repeat"], t["verdict"], t["silent"]) for t in trials] == [
        (1, "pass", False),
        (2, "fail", True),
    ]
    assert "import --suite" in cli("state", trials[1]["id"], code=2).err


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        ("\n\n" + TEXT + "\n\n").replace("\n", "\r\n").encode(),
        gzip.compress(TEXT.encode("utf-16")),
        lines(LOG).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lines(LOG[:1]).encode("utf-8-sig") + lines(LOG[:0:-1]).encode("utf-8-sig"),
        lines(LOG[::-1]).rstrip().encode(),
        lines([{**trial, "task_id": 0.0, "trial": float(trial["trial"])} for trial in LOG]).encode(),
    ],
    ids=range(9),
)
def test_the_same_log_adds_nothing_however_it_was_saved(cli, saved):
    cli("import", write("log.json", LOG))
    (again,) = cli.json("import", write("copy.txt", saved))
    assert (again["run"], again["trials"], again["added"]) == ("log", 2, 0)


def test_a_suite_rebuilds_the_states_of_a_log_that_is_already_here(cli, store_location):
    store = "--store", store_location
    cli("import", write("log.json", LOG), *store)
    cli("label", "log/0/2", "--as", "escalate", *store)
    (rebuilt,) = cli.json("import", "log.json", "--suite", write_suite(), *store)
    assert (rebuilt["run"], rebuilt["added"], rebuilt["updated"]) == ("log", 0, 2)
    shown = cli.json("show", "log/0/2", *store)
    assert [(d["path"], d["step"]) for d in shown["discrepancies"]] == [("/tickets/T-1/status", 2)]
    assert (shown["steps"][0]["result"], shown["steps"][0]["replayed"]) == ("ok", '{"status": "open"}')
    assert [label["label"] for label in shown["labels"]] == ["escalate"]
    assert cli.json("report", *store)["review"]["reviewed"] == 1
    for options in (["--suite", "suite.yaml"], []):
        assert "nothing added" in cli("import", "log.json", *options, *store).out
    cli("import", "log.json", "--suite", write_suite(allow=["/tickets"]), *store)
    assert [t["repeat"] for t in cli.json("trials", "--disputed", *store)] == [2]


def test_a_cut_off_line_is_left_out_and_the_whole_log_adds_only_it(cli):
    ran = cli("import", write("log.jsonl", lines(LOG)[:-40]))
    assert "line 2 is cut off" in ran.err and len(cli.json("trials")) == 1
    assert cli.json("import", write("log.jsonl", lines(LOG)))[0]["added"] == 1
    assert [run["name"] for run in cli.json("runs")] == ["log"] and cli.json("report")["repeats"] == 2


def test_runs_that_share_a_conversation_stay_apart(cli):
    cli("import", write("a.json", LOG), write("b.json", [LOG[0], tau_trial([], 1)]))
    assert [len(cli.json("trials", name)) for name in "ab"] == [2, 2]


def test_a_name_joins_files_and_renumbers_repeats(cli):
    ran = cli("import", write("a.json", LOG), write("b.json", [LOG[0], tau_trial([], 1)]), "--name", "both")
    assert [t["repeat"] for t in cli.json("trials", "both")] == [1, 2, 3] and "next free number" in ran.err
    assert (
        "already holds a run"
        in cli("import", write("c.json", [tau_trial([], 7)]), "--name", "both", code=2).err
    )


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (TEXT[:-200], "is cut off"),
        (lines(LOG)[:100], "cut off"),
        (lines(LOG[:1]) + lines(LOG[1:])[:50] + "\n" + lines(LOG), "line 2: is not JSON"),
        (lines([LOG[0], {**LOG[1], "reward": "high"}]), "line 2: 'reward' must be a number"),
        (lines([LOG[0], {**LOG[1], "trial": 10**9}]), "line 2: the repeat"),
        (lines([LOG[0], 7]), "line 2: expected an object"),
        (lines(LOG[:1]) + "[" * 100_000, "line 2: is nested deeper"),
        (lines(LOG).encode("latin-1"), "line 1: is not UTF-8"),
        (gzip.compress(TEXT.encode())[:-60], "cut off"),
        (gzip.compress(TEXT.encode())[:-8] + b"12345678", "damaged gzip"),
        ('{"a": 1}', "tau-bench, thinkingbox, tau2-bench, inspect"),
        ("a,b\n1,2\n", "the known ones are"),
        ("```json\n" + TEXT, "Markdown fence"),
        ("[]", "holds no trial"),
        (" \n", "is empty"),
    ],
    ids=range(15),
)
def test_bad_input_names_its_place_and_creates_no_store(cli, content, said):
    error = cli("import", write("good.json", LOG), write("bad.json", content), code=2).err
    assert error.startswith("error: bad.json: ") and said in error
    assert not Path("trialscope.db").exists()


def test_limits_are_refused(cli, monkeypatch):
    monkeypatch.setattr(limits, "COMPRESSION_RATIO", 50)
    assert (
        "times its size" in cli("import", write("a.gz", gzip.compress(b"[" + b" " * 3_000_000)), code=2).err
    )
    monkeypatch.setattr(limits, "IMPORT_RECORD_BYTES", limits.MIB)
    huge = lines([LOG[0], tau_trial(GOOD, 1, reply="x" * 3 * limits.MIB)])
    assert "line 2: holds a record larger" in cli("import", write("b.jsonl", huge), code=2).err


def test_a_log_is_read_as_it_is_needed(cli, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_RECORD_BYTES", 5000)
    monkeypatch.setattr(source, "_PIECE", 1000)
    cli("import", write("log.json", json.dumps([tau_trial(GOOD, repeat) for repeat in range(100)])))
    assert cli.json("report")["passed"] == 100


def test_a_task_that_the_suite_lacks_is_refused(cli):
    suite = write_suite(prompt="Hello.")
    error = cli(
        "import", write("log.jsonl", lines([LOG[0], tau_trial(BAD, task=9)])), "--suite", suite, code=2
    ).err
    assert "line 2: suite.yaml has no task '9'" in error and not Path("trialscope.db").exists()


def test_the_store_can_be_written_during_a_replay(cli):
    cli("import", write("log.json", LOG))
    ran = []
    import_files(None, ["log.json"], suite=write_suite(), on_trial=lambda: ran.append(_can_write()))
    assert ran == [True, True]


def _can_write():
    with Store() as store, store.writing():
        return True


def test_an_error_in_a_log_is_not_scored(cli):
    broken = {"task_id": 0, "trial": 1, "reward": 0.0, "traj": [], "info": {"error": "rate limited"}}
    for options in ([], ["--suite", write_suite()]):
        cli("import", write("log.json", [LOG[0], broken]), *options)
        assert [(t["verdict"], t["error"]) for t in cli.json("trials")] == [
            ("pass", None),
            ("error", "rate limited"),
        ]


def test_faults_are_replayed_only_for_our_own_logs(cli):
    faults = [{"tool": "set_status", "kind": "error"}]
    record(cli, GOOD, faults=faults)
    cli("export", "-o", "own.jsonl")
    cli("import", "own.jsonl", write("log.json", LOG[:1]), "--suite", "suite.yaml")
    assert [cli.json("trials", name)[0]["verdict"] for name in ("desk", "own", "log")] == [
        "fail",
        "fail",
        "pass",
    ]


def test_a_call_without_a_result_is_not_replayed(cli):
    trial = tau_trial([*GOOD, call("set_status", id="T-2", status="closed")])
    del trial["traj"][-2:]
    cli("import", write("log.json", [trial]), "--suite", write_suite())
    shown = cli.json("show", "log/0/1")
    assert shown["verdict"] == "pass" and "not replayed" in shown["notes"][0]["text"]


@pytest.mark.parametrize("initial", [None, {"a": 1, "b": 1}])
def test_a_last_state_is_judged_against_a_golden_one(cli, monkeypatch, initial):
    golden = {"a": 2, "b": 1}
    logged = [
        LoggedTrial("t", [], source_verdict="error", failure="down"),
        LoggedTrial("t", [], initial=initial, final={"a": 3, "b": 1}, golden=golden),
        LoggedTrial("t", [], initial=initial, final=golden, golden=golden),
    ]
    monkeypatch.setattr(known, "FORMATS", [Format("made-up", lambda _: True, lambda _: iter(logged))])
    cli("import", write("log.txt", "x"))
    assert [t["verdict"] for t in cli.json("trials")] == ["error", "fail", "pass"]
    (found,) = cli.json("diff", "log.txt/t/2")
    assert (found["path"], found["expected"], found["actual"], found["step"]) == ("/a", 2, 3, None)
    assert cli.json("state", "log.txt/t/3") == golden
