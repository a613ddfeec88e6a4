import codecs
from textwrap import dedent

import pytest

from recorder.errors import BadInput
from recorder.suite.loading import load_suite
from recorder.suite.scripts import load_script

HEAD = "environment: {kind: python, tools: tools.py}\n"
TASK = HEAD + "tasks:\n  - id: a\n    prompt: Go.\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="suite.yaml"):
        (file := tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    return write


def task_with(*lines):
    """The first of these lines is line 5."""
    return TASK + "".join(f"    {line}\n" for line in lines)


MISTAKES = [
    ("", 1, "a suite is a mapping"),
    ("- a", 1, "this is a list"),
    ("tasks: []", 1, "needs the key 'environment'"),
    (HEAD, 1, "no tasks"),
    (HEAD + "ignor: []", 2, "did you mean 'ignore'"),
    (HEAD + "file: other.yaml", 2, "unknown key 'file'"),
    (HEAD + "name: a\nname: b", 3, "first given on line 2"),
    (HEAD + "tools:\n  a: {effect: write}", 3, "'read', 'idempotent' or 'side_effect'"),
    (HEAD + "tools:\n  a:\n    timeout: 0", 4, "greater than 0"),
    (HEAD + "tasks:\n\t- id: a", 3, "not tabs"),
    (HEAD + "name:\xa0a\nsystem: b", 3, "line 2 has a non-breaking space"),
    (HEAD + "system: a\nsystem_file: b", 3, "not both"),
    (HEAD + "system_file: absent.md", 2, "cannot be read"),
    (HEAD + "system: Rule: be kind", 2, "quote text"),
    (HEAD + "---\nname: b", 2, "second document"),
    (HEAD + "name: !!python/object/apply:os.getcwd []", 2, "not supported"),
    (HEAD + "name: a\x07", 2, "U+0007"),
    ("name: a\nenvironment: {kind: pyton}", 2, "did you mean 'python'"),
    ("environment:\n  kind: python\n  tool: a.py", 3, "did you mean 'tools'"),
    (TASK, 3, "no check"),
    (task_with("expect: {}") + "  - {id: a, prompt: Go., expect: {}}", 6, "'a' is repeated"),
    (task_with("expct: {}"), 5, "did you mean 'expect'"),
    (task_with("expect:", "  a/b: 1"), 6, "must start with '/'"),
    (task_with("expect:", "  /a/*/b: 1"), 6, "no wildcard"),
    (task_with("expect:", "  /a: 1", "  /a: 2"), 7, "repeated"),
    (task_with("expect:", "  /a: {$regx: b}"), 6, "did you mean '$regex'"),
    (task_with("expect:", "  /a: {$regex: '('}"), 6, "not a regular expression"),
    (task_with("expect:", "  /a: {$approx: 1}"), 6, "go together"),
    (task_with("expect:", "  /a: {$in: []}"), 6, "at least one"),
    (task_with("expect:", "  /a: {$count: true}"), 6, "whole number"),
    (task_with("expect:", "  /a: {$count: 1, b: 2}"), 6, "beside a matcher"),
    (task_with("expect:", "  /a: {b: {$added: []}}"), 6, "directly under"),
    (task_with("expect:", "  /a: {$added: [{$as: new}]}", "  /b: {$ref: nwe}"), 7, "no $as binds"),
    (task_with("expect:", "  /a: .nan"), 6, "JSON can hold"),
    (task_with("expect: {}", "allow: /a"), 6, "must be a list"),
    (task_with("expect: {}", "forbid:", "  - /a", "  - **/b"), 8, "'*'"),
    (task_with("says: ['']"), 5, "empty"),
    (task_with("says: [yes, true]"), 5, "must be text"),
    (task_with("reference:", "  - {say: Well, that is done}"), 6, "quote text that holds a comma"),
    (task_with("reference:", "  - {tool: a, say: b}"), 6, "both"),
    (task_with("any_of:", "  - {name: a, expect: {}}", "  - {name: b}"), 7, "'b' has no check"),
    (task_with("any_of:", "  - {name: a, expect: {}}", "  - {name: a, expect: {}}"), 7, "two outcomes"),
    (task_with("expect: {}", "user: {}"), 6, "neither"),
    (task_with("expect: {}", "faults: [{tool: a, kind: delay}]"), 6, "needs its seconds"),
    (task_with("checks: [checks.py]"), 5, "FILE:FUNCTION"),
    (task_with("expect: {}", "draft: true"), 6, "a draft has no expect"),
    (task_with("expect:", "  /a: {$gt: soon}"), 6, "an ISO time"),
    (task_with("expect:", "  /a: {$delta: '5'}"), 6, "a number or a matcher"),
    (task_with("expect:", "  /a: {$delta: {$gt: 1}, $tol: 1}"), 6, "may take $tol"),
    (task_with("expect:", "  /a: {$added: [{b: {$delta: 1}}]}"), 6, "here there is none"),
    (task_with("expect:", "  /a: {$was: b}"), 6, "'b' must start with '/'"),
    (task_with("expect:", "  /a: {$during: run}"), 6, "the word trial"),
    (task_with("always:", "  /a/*: {$added: []}"), 6, "in expect"),
    (task_with("rules:", "  - {id: r, call: a}"), 6, "requires nothing"),
    (task_with("rules:", "  - {id: r, call: a, at_most: 1, at_least: 2}"), 6, "no trial can obey"),
    (task_with("rules:", "  - {id: r, call: a, after: {same: [b]}}"), 6, "after needs call"),
    (task_with("rules:", "  - {id: r, call: a, after: {user: {regex: b}}}"), 6, "a phrase, or a matcher"),
    (task_with("rules:", "  - {id: r, call: a, atmost: 1}"), 6, "did you mean 'at_most'"),
    (task_with("rules:", *["  - {id: r, call: a, at_most: 1}"] * 2), 7, "two rules have the id"),
    ("rules: [{id: r, call: a, at_most: 1}]", 1, "trialscope regrade RUN"),
]


@pytest.mark.parametrize(("text", "line", "cause"), MISTAKES, ids=[mistake[2] for mistake in MISTAKES])
def test_a_mistake_gives_its_file_line_and_cause(write, text, line, cause):
    with pytest.raises(BadInput) as raised:
        load_suite(file := write(text))
    assert cause in raised.value.cause
    assert (raised.value.file, raised.value.place) == (file, line)


def test_a_file_that_cannot_be_read_is_named(tmp_path, write):
    for file in (tmp_path / "absent.yaml", write(b"name: caf\xe9 ")):
        with pytest.raises(BadInput) as raised:
            load_suite(file)
        assert raised.value.file == file


def test_a_folder_stands_for_the_suite_file_in_it(tmp_path, write):
    with pytest.raises(BadInput) as raised:
        load_suite(tmp_path)
    assert raised.value.file == tmp_path / "suite.yaml"
    file = write(task_with("expect: {/a: 1}"))
    assert load_suite(tmp_path).name == load_suite(file).name


def test_yaml_is_read_as_1_2(write):
    suite = load_suite(write(task_with("expect: {/a: [no, on, 2026-01-05, 1:30, 010, 1e3, ~, 1_000]}")))
    assert suite.tasks[0].expect == {"/a": ["no", "on", "2026-01-05", "1:30", 10, 1000.0, None, "1_000"]}


def test_a_number_where_only_text_can_stand_is_kept_as_typed(write):
    [task] = load_suite(write(HEAD + "tasks: [{id: 1.10, prompt: Go., says: [007, 9.50]}]")).tasks
    assert (task.id, task.says) == ("1.10", ["007", "9.50"])


def test_a_choice_may_be_in_any_letter_case(write):
    text = "tools: {Look: {effect: %s}}\n" + task_with("expect: {}")
    assert load_suite(write((text % "Read").replace("python", "PYTHON"))) == load_suite(write(text % "read"))


def test_tasks_can_share_keys_through_a_merge(write):
    tasks = load_suite(
        write(HEAD + "tasks: [&a {id: a, prompt: Go., expect: {/x: [1]}}, {<<: *a, id: b}]")
    ).tasks
    assert [(task.id, task.expect) for task in tasks] == [("a", {"/x": [1]}), ("b", {"/x": [1]})]


def test_the_name_defaults_to_the_file_or_its_folder(write, tmp_path):
    assert load_suite(write(task_with("expect: {}"))).name == tmp_path.name
    assert load_suite(write(task_with("expect: {}"), "refunds.yaml")).name == "refunds"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: f"\n\n{text}\n\n".encode(),
    ],
    ids=["BOM", "UTF-16", "UTF-16 without a BOM", "big-endian", "CRLF", "CR", "blank lines"],
)
def test_a_suite_means_the_same_however_it_was_saved(write, saved):
    text = "system: |\n  Café\n  rules\n" + task_with("says: [prêt 😀]")
    assert load_suite(write(saved(text))) == load_suite(write(text))


def test_a_script_may_vary_between_repeats_and_may_be_json(write):
    text = """
        a: [{tool: look}, {say: 1.50}]
        7: {repeats: [[{say: one}], []]}
    """
    script = load_script(write(dedent(text)))
    assert [(move.tool, move.say) for move in script["a"][0]] == [("look", None), (None, "1.50")]
    assert [len(moves) for moves in script["7"]] == [1, 0]
    assert load_script(write(r'{"a": [{"say": "\ud83d\ude00"}]}'))["a"][0][0].say == "😀"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("- {tool: a}", 1, "maps each task id"),
        ("a: []\nb: {tool: a}", 2, "must be a list"),
        ("a:\n  - {tool: a}\n  - {tool: a, arg: {}}", 3, "did you mean 'args'"),
        ("a:\n  repeats: []", 2, "empty"),
        ("a:\n  repeats:\n    - [{}]", 3, "neither"),
    ],
)
def test_a_mistake_in_a_script_gives_its_line(write, text, line, cause):
    with pytest.raises(BadInput, match=cause) as raised:
        load_script(write(text))
    assert raised.value.place == line
