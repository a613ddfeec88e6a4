"""Tasks from the rows of a dataset."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.errors import BadInput
from recorder.inputs.secrets import expand
from recorder.judging.matchers import matches
from recorder.suite.datasets import Cell
from recorder.suite.loading import load_suite
from recorder.suite.quoting import in_sql

PYTHON = {"kind": "python", "tools": "tools.py"}
SQL = {"kind": "sql", "url": "sqlite://", "tools": "tools.py"}
OBSERVED = {"kind": "observed", "observe": {"/": {"files": "out"}}}
AMOUNT = {"types": {"n": "number"}, "prompt": "Pay {n}.", "expect": {"/a/{id}": {"$delta": "{n}"}}}


@pytest.fixture
def tasks(tmp_path):
    def tasks(rows, name="rows.csv", environment=PYTHON, **template):
        if not isinstance(rows, str | bytes):
            rows, name = "\n".join(map(json.dumps, rows)), "rows.jsonl"
        (tmp_path / name).write_bytes(rows if isinstance(rows, bytes) else rows.encode())
        task = {"from": name, "id": "{id}", "prompt": "Go.", "expect": {}, **template}
        (tmp_path / "suite.yaml").write_text(
            json.dumps({"environment": environment, "tasks": [task]}, indent=1)
        )
        return load_suite(tmp_path / "suite.yaml").tasks

    return tasks


@pytest.mark.parametrize(
    "saved",
    [
        "id,n\n007,1200.50\n",
        "\ufeffid,n\r\n007,1200.50\r\n\r\n,\r\n",
        "id\tn\n007\t1200.50".encode("utf-16"),
        "sep=;\nID;N\n007;1.200,50\n",
        'Refund cases, May\n\n"n","id",\n"1,200.50","007",\n',
        "id  | n\n007 | 1200.50\n",
    ],
)
def test_a_table_means_the_same_however_it_was_saved(tasks, saved):
    [task] = tasks(saved, **AMOUNT)
    assert (task.id, task.prompt, task.expect) == ("007", "Pay 1200.50.", {"/a/007": {"$delta": 1200.5}})


def test_a_whole_placeholder_keeps_its_type_except_where_only_text_can_stand(tasks):
    row = {"id": 7, "n": 2, "ok": True, "tier": "", "words": ["a", "b"]}
    [task] = tasks(
        [row],
        prompt="{{{n}}} costs ${n}",
        tags=["{tier}", "{n}"],
        says="{words}",
        max_steps="{n}",
        expect={"/a": {"ok": "{ok}", "text": "#{n}"}, "/b": {"$delta": "-{n}"}, "/c": {"$regex": r"\d{3}"}},
    )
    assert (task.id, task.prompt, task.tags, task.says, task.max_steps) == (
        "7",
        "{2} costs $2",
        ["2"],
        ["a", "b"],
        2,
    )
    assert task.expect == {"/a": {"ok": True, "text": "#2"}, "/b": {"$delta": -2}, "/c": {"$regex": r"\d{3}"}}
    assert (task.row.line, task.row.cells) == (1, row)


@pytest.mark.parametrize(
    "cell", ["a/b~c", "[1, 2]", "{id}", ".*", "true", {"$regex": "."}, [{"$absent": True}]]
)
def test_a_cell_is_only_ever_a_value(tasks, cell):
    [task] = tasks([{"id": "a", "x": cell}], expect={"/a": "{x}", "/b": {"$eq": "{x}"}}, state={"/a": "{x}"})
    assert task.state == {"/a": cell}
    assert all(matches(each, cell) and not matches(each, "other") for each in task.expect.values())


def test_a_cell_is_one_segment_of_a_path_and_plain_text_in_a_regex(tasks):
    expect = {"/t/{x}/to": {"$was": "/u/{x}"}}
    [task] = tasks("id,x\na,(a/b~\n", expect=expect, forbid=["/t/{x}/**"], says=[{"$regex": "^{x}$"}])
    assert (task.expect, task.forbid) == ({"/t/(a~1b~0/to": {"$was": "/u/(a~1b~0"}}, ["/t/(a~1b~0/**"])
    assert re.search(task.says[0]["$regex"], "(a/b~")


def test_a_cell_in_setup_sql_is_data(tasks):
    name = "O'Hara'); DROP TABLE t; --"
    setup = "-- it's a row\nINSERT INTO t VALUES ('<{x}>', {x}, 1-{n}, {none})"
    [task] = tasks([{"id": "a", "x": name, "n": -2, "none": None}], environment=SQL, setup=setup)
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(f"CREATE TABLE t (a, b, c, d); {task.setup}")
        assert db.execute("SELECT * FROM t").fetchall() == [(f"<{name}>", name, 3, None)]


@given(st.text(st.sampled_from("'\"\\-;/*$\n a")))
def test_any_text_comes_back_from_sql_as_it_was(text):
    sql = "SELECT '"
    sql += in_sql(Cell(text, text), sql) + "', "
    with closing(sqlite3.connect(":memory:")) as db:
        assert db.execute(sql + in_sql(Cell(text, text), sql)).fetchone() == (text, text)


def test_a_cell_in_a_setup_step_is_one_word_or_part_and_names_no_variable(tasks):
    setup = [{"command": "seed --to ${TRIAL_DIR} {x} ${y}"}, {"path": "/users/{x}", "json": {"name": "{x}"}}]
    [task] = tasks([{"id": "a", "x": "../a ${HOME}", "y": "{HOME}"}], environment=OBSERVED, setup=setup)
    assert expand(task.setup, Path("suite.yaml"), {"TRIAL_DIR": "/t"}) == [
        {"command": ["seed", "--to", "/t", "../a ${HOME}", "${HOME}"]},
        {"path": "/users/..%2Fa%20%24%7BHOME%7D", "json": {"name": "../a ${HOME}"}},
    ]


@pytest.mark.parametrize(
    ("rows", "template", "place", "cause"),
    [
        ('id,n\n"a\nb",1\nc,ten\n', AMOUNT, "line 4, column 'n'", "must be a number"),
        ("id,n\na,\n", AMOUNT, "line 2, column 'n'", "not empty"),
        ("id,n\na,nan\n", AMOUNT, "line 2, column 'n'", "must be a number"),
        ('id,n\na,"1,200"\n', AMOUNT, "line 2, column 'n'", "could be 1200"),
        ("id;n\na;1.200\n", AMOUNT, "line 2, column 'n'", "could be 1200"),
        ("id,x,n\na,b,1\nTotal,,1\n", AMOUNT, "line 3, column 'id'", "a row of totals"),
        ("id,n\na\n", AMOUNT, "line 2, column 'n'", "the row ends"),
        ("id,n\na,1,200\n", AMOUNT, "line 2, column 3", "more cells"),
        ("id,nn\na,1\n", AMOUNT, "line 1, column 'n'", "did you mean 'nn'"),
        ("id,n,n\na,1,2\n", AMOUNT, "line 1, column 'n'", "two columns"),
        ('id,n\na,1\n"b,2\n', AMOUNT, 3, "is not CSV"),
        ("id,n\n*,1\n", AMOUNT, "line 2, column 'id'", "one key in a path"),
        ("id,n\na,1\na,2\n", AMOUNT, "line 3, column 'id'", "line 2 of rows.csv has it too"),
        ("id,n\na,1\n", {"expect": AMOUNT["expect"]}, "line 2, column 'n'", "unless `types`"),
        ("id,x\na,\n", {"says": ["{x}"]}, "line 2, column 'x'", "is empty"),
        ("id,x\na,$absent\n", {"expect": {"/a": {"{x}": True}}}, "line 2, column 'x'", "cannot be the key"),
        ([{"id": "a", "n": 1}, {"id": "b"}], AMOUNT, "line 2, column 'n'", "it is not here"),
        ([{"id": "a", "n": None}], AMOUNT, "line 1, column 'n'", "null"),
        ([{"id": "a", "x": {"$regex": "."}}], {"says": ["{x}"]}, "line 1, column 'x'", "cannot be a mapping"),
        ([{"id": "a", "x": {"/a": 1}}], {"expect": "{x}"}, "line 1, column 'x'", "cannot be a mapping"),
        ([{"id": "a"}, ["b"]], {}, 2, "one JSON object"),
        (
            "id,x\na,DROP TABLE t\n",
            {"environment": SQL, "setup": "{x}"},
            "line 2, column 'x'",
            "the SQL itself",
        ),
        ("id,x\na,../b\n", {"environment": SQL, "setup": "{x}.sql"}, "line 2, column 'x'", "one plain word"),
        (
            "id,x\na,b; c\n",
            {"environment": OBSERVED, "setup": {"command": "sh -c 'seed {x}'"}},
            "line 2, column 'x'",
            "one plain word",
        ),
    ],
)
def test_a_bad_row_is_refused_with_its_line_and_column(tasks, rows, template, place, cause):
    with pytest.raises(BadInput) as raised:
        tasks(rows, **template)
    assert (raised.value.file.stem, raised.value.place) == ("rows", place)
    assert cause in raised.value.cause


@pytest.mark.parametrize(
    ("rows", "template", "cause"),
    [
        ("id\n", {}, "has no rows"),
        ("id\na\n", {"from": "absent.csv"}, "cannot be read"),
        ("id\na\n", {"promt": "Go."}, "did you mean 'prompt'"),
        ("id\na\n", {"types": {"id": "date"}}, "'number'"),
        ("id\na\n", {"checks": ["{id}.py:check"]}, "cannot name code"),
    ],
)
def test_a_mistake_of_the_template_is_reported_in_the_suite(tasks, rows, template, cause):
    with pytest.raises(BadInput, match=cause) as raised:
        tasks(rows, **template)
    assert raised.value.file.name == "suite.yaml"


def test_a_placeholder_that_yaml_took_for_a_mapping_is_explained(tmp_path):
    (file := tmp_path / "suite.yaml").write_text(
        f"environment: {PYTHON}\ntasks:\n  - from: a.csv\n    id: {{id}}"
    )
    with pytest.raises(BadInput, match=r'line 4: id: put a placeholder in quotes, as "\{id\}"'):
        load_suite(file)


@pytest.mark.parametrize(
    ("saved", "prompts"),
    [
        ('id\tsaid\na\t"Aria" lamp\nb\t27"\n', ['"Aria" lamp', '27"']),
        ('id\tsaid\na\t"Where is it?\nb\tplain\n', ['"Where is it?', "plain"]),
        ('id\tsaid\na\t"Two\nlines, ""quoted"""\n', ['Two\nlines, "quoted"']),
        (f'id,said\na,"{"long " * 40_000}."\n', ["long " * 40_000 + "."]),
    ],
    ids=["bare", "never closed", "quoted", "long"],
)
def test_cells_keep_their_quotes_and_their_length(tasks, saved, prompts):
    assert [task.prompt for task in tasks(saved, "rows.tsv", prompt="{said}")] == prompts


def test_a_stray_quote_cannot_join_rows(tasks):
    with pytest.raises(BadInput, match="line 2: a quote opens here and closes on line 4"):
        tasks('id\tsaid\na\t"Where?\nb\tplain\nc\t27"\n', "rows.tsv", prompt="{said}")


@pytest.mark.parametrize("saved", ["id\tn\na\t1.234\n", 'id,n\na,1.234\nb,"12,5"\n'])
def test_a_point_that_may_group_thousands_is_refused(tasks, saved):
    with pytest.raises(BadInput, match=r"1\.234 could be 1234 or a fraction"):
        tasks(saved, **AMOUNT)
    assert tasks("id\tn\na\t1.234\nb\t12.5\n", **AMOUNT)[0].prompt == "Pay 1.234."
