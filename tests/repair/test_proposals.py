import asyncio
import codecs
import json
import os

import pytest

from recorder.errors import BadInput
from recorder.repair.proposals import propose_edits
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial
from recorder.suite.yaml_reader import read_yaml
from tests.repair.scripts import add, script, verdicts

PEN = {"tool": "order", "args": {"item": "pen"}}


def proposed(cli, trial, label, *args):
    cli("label", trial, "--as", label)
    return {proposal["kind"]: proposal for proposal in cli.json("propose", trial, *args)}


def flipped(proposal):
    return {f"{flip['task']}/{flip['repeat']}": flip["after"] for flip in proposal["effect"]["flips"]}


def test_each_proposal_shows_its_effect_on_the_whole_run_and_writes_nothing(cli, helpdesk):
    before = helpdesk.file.read_bytes(), verdicts(cli, "helpdesk")
    found = proposed(cli, "helpdesk/reassign/2", "check_wrong")
    assert flipped(found["expect"]) == {f"reassign/{n}": "pass" if n == 2 else "fail" for n in (1, 2, 3, 4)}
    assert flipped(found["allow"]) == {}, "it excuses the surplus change, but `expect` still wants its own"
    assert "/tickets/*/assignee" in found["ignore"]["summary"]
    assert (helpdesk.file.read_bytes(), verdicts(cli, "helpdesk")) == before


def test_an_acceptable_value_stands_beside_the_expected_one(cli, helpdesk):
    before = helpdesk.file.read_text()
    assert list(proposed(cli, "helpdesk/late-parcel/1", "acceptable")) == ["expect"]
    (written,) = cli.json("propose", "helpdesk/late-parcel/1", "--write", "expect")
    assert helpdesk.file.read_text() == before.replace(": on_hold\n", ": {$in: [on_hold, closed]}\n")
    assert flipped(written) == {"late-parcel/1": "pass", "late-parcel/3": "pass"}
    assert cli.json("regrade", "helpdesk")["flips"] == written["effect"]["flips"]


@pytest.mark.parametrize("name", ["helpdesk", "shop", "cms"])
def test_every_bundled_failure_has_an_edit_that_removes_a_discrepancy(cli, recorded, name):
    recorded(name)
    seen = set()
    for trial in cli.json("trials", "--verdict", "fail"):
        found = frozenset(
            each["id"] for each in cli.json("show", trial["id"])["discrepancies"] if not each["rule"]
        )
        if found and found not in seen:
            seen.add(found)
            proposals = proposed(cli, trial["id"], "acceptable")
            assert all(each["effect"]["changed"] for each in proposals.values())
    assert seen


@pytest.mark.parametrize(
    ("mark", "encoding", "newline"),
    [
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "\n"),
        (b"", "utf-16-le", "\r\n"),
    ],
)
def test_comments_encoding_and_line_endings_stay(cli, counter, mark, encoding, newline):
    counter.replace("{/count: 3}\n", "{}   # née 🎉\n\n# the end")
    before = counter.file.read_text()
    counter.file.write_bytes(mark + before.replace("\n", newline).encode(encoding))
    counter.file.chmod(0o640)
    (counter.folder / "link.yaml").symlink_to(counter.file)
    cli("run", counter, "--model", script("s", three=[add(1)]))
    proposed(cli, "counter/three/1", "acceptable", "--write", "allow", "--suite", "link.yaml")
    after = before.replace("🎉\n", "🎉\n    allow: [/count]\n")
    assert counter.file.read_bytes() == mark + after.replace("\n", newline).encode(encoding)
    assert counter.file.stat().st_mode & 0o777 == 0o640


def test_a_json_suite_stays_json(cli, counter):
    file = counter.folder / "suite.json"
    file.write_text(json.dumps(read_yaml(counter.file).value, indent=2))
    cli("run", file, "--model", script("s", three=[add(1)]))
    proposed(cli, "counter/three/1", "acceptable", "--write", "expect")
    assert json.loads(file.read_text())["tasks"][0]["expect"] == {"/count": {"$in": [3, 1]}}


def test_a_first_expect_still_requires_the_rest_of_the_reference(cli, counter):
    counter.replace("expect: {/count: 3}", f"reference: {json.dumps([add(3), PEN])}")
    counter.append("ignore: [/orders/*/made]\ngenerated: [/orders]\n")
    cli("run", counter, "--model", script("s", three={"repeats": [[add(4), PEN], [add(4)]]}), "--repeats", 2)
    assert flipped(proposed(cli, "counter/three/1", "check_wrong")["expect"]) == {"three/1": "pass"}


@pytest.mark.parametrize(
    ("moves", "records"),
    [([], []), ([PEN, PEN], ["pen", "pen"]), ([{"tool": "order", "args": {"item": "ink"}}], ["ink"])],
)
def test_added_records_are_amended_in_place(cli, counter, moves, records):
    counter.replace(
        "{/count: 3}", "{/orders: {$added: [{item: pen}]}}\n    ignore: [/latest, /orders/*/made]"
    )
    cli("run", counter, "--model", script("s", three=moves))
    assert flipped(proposed(cli, "counter/three/1", "check_wrong", "--write", "expect")["expect"])
    added = read_yaml(counter.file).value["tasks"][0]["expect"]["/orders"]["$added"]
    assert added == [{"item": item} for item in records]


def test_a_surplus_record_is_expected_whatever_its_key(cli, counter):
    counter.append("ignore: [/orders/*/made]\n")
    cli("run", counter, "--model", script("s", three=[add(3), PEN]), "--repeats", 2)
    found = proposed(cli, "counter/three/1", "check_wrong")
    assert flipped(found["expect"]) == {"three/1": "pass", "three/2": "pass"}
    assert flipped(found["allow"]) == {"three/1": "pass"}


def test_an_unlabelled_discrepancy_a_shared_anchor_and_a_changed_file_are_refused(cli, counter):
    counter.append("    allow: &open [/latest]\n  - {id: b, prompt: Hi, expect: {}, allow: *open}\n")
    cli("run", counter, "--model", script("s", three=[add(3), PEN]))
    assert "labelled check_wrong or acceptable" in cli("propose", "counter/three/1", code=2).err
    assert "allow" not in proposed(cli, "counter/three/1", "acceptable")
    assert "anchor" in cli("propose", "counter/three/1", "--write", "allow", code=2).err
    with Store(None) as store:
        trial = load_trial(store, find_trial(store, "counter/three/1"))
        proposal, *_ = asyncio.run(propose_edits(store, trial, counter.file))
    counter.append("# someone else's edit\n")
    with pytest.raises(BadInput, match="has changed since"):
        proposal.edit.write()


def test_accept_writes_checks_that_hold_whatever_keys_are_generated(cli, counter):
    counter.append("ignore: [/orders/*/made]\n")
    moves = [{"tool": "nonsense"}, add(4), PEN, {"say": "Ordered."}]
    cli("run", counter, "--model", script("s", three=moves), "--repeats", 2)
    assert "is not a pass" in cli("accept", "counter/three/1", code=2).err
    cli("label", "counter/three/1", "--as", "acceptable")
    before = counter.file.read_text()
    assert flipped(cli.json("accept", "counter/three/1", "--dry-run")) == {
        "three/1": "pass",
        "three/2": "pass",
    }
    assert counter.file.read_text() == before
    cli("accept", "counter/three/1")
    (task,) = read_yaml(counter.file).value["tasks"]
    name = task["expect"]["/latest"]["$ref"]
    assert task["expect"]["/orders"] == {"$added": [{"item": "pen", "$as": name}]}
    assert task["reference"] == moves[1:]
    assert cli.json("run", counter, "--model", "scripted/reference")["passed"] == 1
    assert cli.json("run", counter, "--model", "scripted/noop")["passed"] == 0


def test_accept_refuses_values_that_only_its_reference_shows_to_vary(cli, counter):
    counter.replace('"made": uuid.uuid4().hex', '"made": uuid.uuid4().int % 10**9', "tools.py")
    cli("run", counter, "--model", script("s", three=[PEN]))
    cli("rule", "counter/three/1", "--verdict", "pass", "--note", "Fine.")
    assert "/made" in cli("accept", "counter/three/1", code=2).err


@pytest.mark.parametrize("name", ["helpdesk", "shop", "cms"])
def test_accepting_a_pass_of_each_bundled_task_gives_a_valid_suite(cli, recorded, name):
    suite = recorded(name)
    comments = [line for line in suite.file.read_text().splitlines() if line.lstrip().startswith("#")]
    passes = [trial for trial in cli.json("trials", "--verdict", "pass") if "address" not in trial["task"]]
    for trial in {trial["task"]: trial for trial in passes}.values():  # those left out are a dataset's rows
        assert "pass" not in flipped(cli.json("accept", trial["id"])).values()
        assert trial["id"] not in [flip["trial"] for flip in cli.json("regrade", name)["flips"]]
    assert set(comments) <= set(suite.file.read_text().splitlines())
    cli("validate", suite)


def test_a_task_that_tau_bench_supplies_gets_an_entry(cli, tmp_path, shared_data):
    if not (checkout := os.environ.get("TAU_BENCH_CHECKOUT")):
        pytest.skip("set TAU_BENCH_CHECKOUT to a checkout of sierra-research/tau-bench")
    log = json.loads((shared_data / "tau-bench" / "gpt-4o-airline.json").read_text())
    (tmp_path / "log.json").write_text(json.dumps([trial for trial in log if trial["task_id"] == 32]))
    suite = tmp_path / "airline.yaml"
    suite.write_text(f"environment: {{kind: tau-bench, checkout: {checkout}, domain: airline}}\n")
    cli("import", "log.json", "--suite", suite, "--name", "log")
    assert flipped(proposed(cli, "log/32/3", "acceptable", "--suite", suite, "--write", "allow")["allow"])
    assert read_yaml(suite).value["tasks"] == [{"id": "32", "allow": ["/reservations/HATHAT/total_baggages"]}]
