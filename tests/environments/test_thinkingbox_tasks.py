"""Reading a ThinkingBox dataset into a suite. No proxy is involved."""

import pytest

from recorder.errors import BadInput
from recorder.suite.loading import load_suite
from tests.thinkingbox_proxy import DATASET, write_dataset

HOLD = "desk.py:test_hold"


@pytest.fixture
def load(tmp_path):
    write_dataset(tmp_path / "dataset")

    def loaded(settings="tests: [desk.py]", rest=""):
        file = tmp_path / "suite.yaml"
        file.write_text(
            f"environment: {{kind: thinkingbox, url: unused, dataset: dataset, {settings}}}\n{rest}"
        )
        return load_suite(file)

    return loaded


def test_a_test_becomes_a_task_and_a_skipped_one_does_not(load):
    (task,) = load().tasks
    assert (task.id, task.prompt) == (HOLD, "My parcel is late.")
    assert task.system == "Be brief.\n\nLate parcels stay on hold."
    assert (task.user.instructions, task.user.max_turns) == ("Your ticket is 2.", 11)
    assert [move.tool for move in task.reference] == ["get_ticket", "set_status"]
    assert task.rubric == ["Of the assistant's last message, the answer to this is yes: Is the reply polite?"]
    assert task.keys == {"/*": "id"}


def test_docstrings_are_yaml_1_1(load):
    (ticket,) = load().tasks[0].setup["init"]["desk"]["data_patch"]["tickets"]
    assert (ticket["urgent"], ticket["due"]) == (False, "2026-01-05")


def test_rubrics_can_be_left_out(load):
    assert load("tests: [desk.py], rubrics: false").tasks[0].rubric == []


def test_a_test_list_selects_tasks(load, tmp_path):
    (tmp_path / "list.yaml").write_text(f"- {HOLD}\n")
    assert [task.id for task in load("test_list: list.yaml").tasks] == [HOLD]


def test_what_the_suite_says_wins(load):
    suite = load(rest=f"system: Mine.\nkeys: {{/tickets: status}}\ntasks: [{{id: '{HOLD}', prompt: Hello.}}]")
    (task,) = suite.tasks
    assert (suite.system_for(task), task.prompt, len(task.reference)) == ("Mine.", "Hello.", 2)
    assert list(task.keys.items()) == [("/tickets", "status"), ("/*", "id")]


def test_a_test_judged_by_python_needs_a_check_from_the_suite(load):
    with pytest.raises(BadInput, match=r"drive\.py: line 3: .*judged by Python code"):
        load("tests: [drive.py]")
    suite = load("", "tasks: [{id: 'drive.py:test_delete', expect: {/drive/files: {$count: 1}}}]")
    assert suite.tasks[0].prompt == "Delete a.txt."


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_tasks(load, tmp_path, encoding):
    clean = load().tasks
    for name, text in DATASET.items():
        (tmp_path / "dataset" / name).write_text(text, encoding=encoding, newline="\r\n")
    assert load().tasks == clean


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("test_case/desk/desk.py", "def broken(:\n", r"desk\.py: line 1: is not Python"),
        ("test_case/desk/desk.py", "x = 1\n", r"desk\.py: has no test"),
        ("test_case/desk/desk.py", 'def t():\n  """!\n  a: b\n  c: d: e\n  """', "line 4: is not YAML"),
        ("test_case/desk/desk.py", 'def t():\n  """!\n  scenario: desk\n  """', "line 2: query: Field"),
        ("test_case/desk/desk.py", 'def t():\n  "!{scenario: desk, query: q, history: h}"', "`history`"),
        ("test_case/desk/desk.py", 'def t():\n  "!{scenario: gone, query: q}"', r"gone\.yaml: cannot be"),
        ("scenario/desk.yaml", "- a list", r"desk\.yaml: should be a mapping"),
        ("scenario/desk.yaml", "a: !!python/object/apply:print [x]", r"desk\.yaml: line 1: is not YAML"),
        ("scenario/desk.yaml", "[" * 5000, "nest(ed|ing) de"),
        ("scenario/desk.yaml", BOMB, "more than the limit"),
    ],
    ids=range(10),
)
def test_a_broken_dataset_file_is_named(load, tmp_path, name, text, message):
    (tmp_path / "dataset" / name).write_text(text)
    with pytest.raises(BadInput, match=message):
        load()


@pytest.mark.parametrize(
    ("settings", "message"),
    [("tests: [gone.py]", r"has no test file gone\.py"), ("tests: ['desk.py:gone']", "has no test gone")],
)
def test_an_unknown_test_is_named(load, settings, message):
    with pytest.raises(BadInput, match=message):
        load(settings)
