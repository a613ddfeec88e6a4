"""The bundled suites and the starter tell the stories that their README and comments promise."""

import re
from pathlib import Path

import pytest

from recorder.errors import BadInput
from recorder.records.settings import RunSettings
from recorder.runs.recording import fork_trial, record_run
from recorder.starter import starter_files, write_files
from recorder.store.database import Store
from recorder.store.trials import list_trials, load_trial
from recorder.suite.loading import load_suite
from recorder.validation.validate import validate

ROOT = Path(__file__).parents[2]
BUNDLED = ROOT / "sample_runs" / "suites"

# For each repeat, the kinds of its discrepancies with the steps blamed, or else its verdict.
STORIES = {
    "helpdesk": {
        "late-parcel": ["wrong@9", "pass", "wrong@9", "unexpected@4"],
        "reassign": ["pass", "unexpected@3 missing", "pass", "pass"],
        "change-email": ["pass", "pass", "forbidden@1", "pass"],
        "close-resolved": ["pass"] * 4,
        "merge-duplicates": ["unsaid", "wrong@2 unexpected@2 missing missing", "unsaid", "unsaid"],
    },
    "shop": {
        "reorder": ["duplicate@3 wrong@3", "pass"] * 2,
        "cancel-order": ["pass", "forbidden@3 missing", "pass", "pass"],
        "refund-damaged": ["pass", "pass", "rule@2", "ungraded"],
        "change-address": ["pass"] * 4,
        "change-address-to-flat": ["pass"] * 4,
        "cancel-shipped": ["pass", "pass", "unsaid", "pass"],
    },
    "cms": {
        "publish-post": ["missing", "wrong@3", "pass", "missing missing"],
        "rename-slug": ["pass", "wrong@3 missing"] * 2,
        "fix-typo": ["pass"] * 4,
        "retire-post": ["missing missing", "forbidden@2", "missing missing", "missing missing"],
    },
}


def settings(folder, script, repeats=1):
    return RunSettings(str(folder / "suite.yaml"), f"scripted/{folder / script}", repeats=repeats)


def stories(location, run):
    told = {}
    with Store(location) as store:
        for summary in sorted(list_trials(store, run), key=lambda summary: summary.repeat):
            found = load_trial(store, summary.id).judgement.discrepancies
            kinds = " ".join(f"{each.kind}@{each.step}" if each.step else each.kind for each in found)
            told.setdefault(summary.task, []).append(kinds or summary.verdict)
    return told


@pytest.mark.parametrize("name", STORIES)
async def test_each_scripted_agent_fails_as_described(tmp_path, name):
    recorded = await record_run(tmp_path / "store.db", settings(BUNDLED / name, "script.yaml", 4))
    assert stories(tmp_path / "store.db", recorded.run) == STORIES[name]


@pytest.mark.parametrize("name", STORIES)
async def test_each_suite_validates_with_no_hole(name):
    validation = await validate(BUNDLED / name / "suite.yaml")
    assert validation.findings == []
    assert sum(task.caught for task in validation.tasks) > 10


async def test_the_corrected_agent_passes_every_task_and_a_fork_of_the_nine_call_failure(tmp_path):
    location, fixed = tmp_path / "store.db", settings(BUNDLED / "helpdesk", "fixed.yaml")
    whole = await record_run(location, fixed)
    assert stories(location, whole.run) == {task: ["pass"] for task in STORIES["helpdesk"]}
    failed = await record_run(location, settings(BUNDLED / "helpdesk", "script.yaml"))
    with Store(location) as store:
        [trial] = [each for each in list_trials(store, failed.run) if each.task == "late-parcel"]
        assert (trial.steps, trial.silent) == (9, True)
        for step in (0, 7, 8, 9):
            fork = await fork_trial(store, trial.id, step, fixed)
            assert stories(location, fork.run) == {"late-parcel": ["pass"]}


async def test_the_starter_validates_and_runs(tmp_path):
    write_files(folder := tmp_path / "new" / "suite", starter_files())
    assert (await validate(folder / "suite.yaml")).findings == []
    recorded = await record_run(tmp_path / "store.db", settings(folder, "script.yaml", 2))
    told = stories(tmp_path / "store.db", recorded.run)
    assert told == {"late-parcel": ["pass", "wrong@2"], "solved": ["pass", "pass"]}


def test_the_starter_writes_nothing_where_one_of_its_files_exists(tmp_path):
    (mine := tmp_path / "tools.py").write_text("mine")
    with pytest.raises(BadInput, match=r"already holds tools\.py"):
        write_files(tmp_path, starter_files())
    with pytest.raises(BadInput, match="is not a folder"):
        write_files(mine, starter_files())
    assert (list(tmp_path.iterdir()), mine.read_text()) == ([mine], "mine")


async def test_the_manual_has_a_sound_example_and_names_every_key(tmp_path):
    manual = (ROOT / "docs" / "suites.md").read_text(encoding="utf-8")
    write_files(tmp_path, starter_files())
    (file := tmp_path / "suite.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    assert (await validate(file)).findings == []
    suite = load_suite(file)
    keys = {*type(suite).model_fields, *type(suite.tasks[0]).model_fields} - {"file"}
    assert {key for key in keys if f"`{key}`" not in manual} == set()
