"""`Rows` against a plain dict, and histories that hold them."""

import copy
import json
from random import Random

import orjson
import pytest

from recorder.state import history, patches
from recorder.state.codec import dumps, loads
from recorder.state.diff import changes
from recorder.state.history import History, Timelines
from recorder.state.keys import Keys
from recorder.state.patches import apply_patch, make_patch
from recorder.state.rows import Baseline, NotKept, Rows
from recorder.state.values import same
from tests.state.strategies import copy_of, edit, random_state


@pytest.mark.parametrize("seed", range(3))
def test_every_version_reads_as_the_dict_that_had_the_same_writes(seed):
    random = Random(seed)
    start = {str(n): {"n": n} for n in range(8)}
    versions = [(Rows(start), start)]
    for _ in range(150):
        rows, plain = (each.copy() for each in random.choice(versions[-4:]))
        for key in map(str, random.sample(range(12), 2)):
            if key in plain and random.random() < 0.4:
                del rows[key], plain[key]
            else:
                rows[key] = plain[key] = {"n": random.choice([0, 1, True])}
        versions.append((rows, plain))
    for rows, plain in versions:
        assert (len(rows), json.dumps(rows), {**rows}, copy.deepcopy(rows)) == (
            len(plain),
            json.dumps(plain),
            plain,
            plain,
        )
        other_rows, other = random.choice(versions)
        assert same(rows, other_rows) == same(rows, other) == same(plain, other_rows) == same(plain, other)
        assert same(apply_patch(plain, make_patch(rows, other_rows)), other)
        found, expected = changes({"t": rows}, {"t": other_rows}), changes({"t": plain}, {"t": other})
        assert sorted(map(repr, found)) == sorted(map(repr, expected))


def test_a_table_that_was_not_kept_is_never_taken_for_a_smaller_one():
    rows = Rows(Baseline("orders", "digest", 5, None))
    rows.note("1", {"id": 1})
    assert (len(rows), rows["1"]) == (5, {"id": 1})
    for question in (list, dumps, json.dumps, dict, lambda rows: "2" in rows, lambda rows: rows.get("2")):
        with pytest.raises(NotKept):
            question(rows)
    with pytest.raises(TypeError):
        orjson.dumps(rows)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_history_gives_the_same_states_and_blame(seed, monkeypatch):
    random = Random(seed)
    states = [random_state(random, 3)]
    for _ in range(40):
        edit(after := copy_of(states[-1]), random)
        states.append(after)
    steps = list(map(make_patch, states, states[1:]))
    paths = [
        (name, key)
        for state in states
        for name in state
        if isinstance(state[name], dict)
        for key in state[name]
    ]
    expected = list(map(Timelines(History(states[0], steps), Keys()).of, paths))
    monkeypatch.setattr(history, "_FEW", 2)
    monkeypatch.setattr(patches, "LARGE", 1)
    long = History(states[0], steps)
    assert [json.dumps(long.at(step)) for step in range(41)] == list(map(json.dumps, states))
    assert list(map(Timelines(long, Keys()).of, paths)) == expected


def test_a_row_that_moves_in_a_long_list_is_two_small_operations():
    before = [{"n": n} for n in range(2000)]
    after = [*before[:5], *before[6:], {"n": 5000}]
    patch = make_patch(before, after)
    assert len(patch) == 2 and apply_patch(before, loads(dumps(patch))) == after


def test_a_bulk_update_gives_the_changes_of_each_row_alone():
    before = {str(n): {"b": n, "a/c": 1, "same": 1, "list": [n]} for n in range(60)}
    after = {key: row | {"b": -1, "a/c": True, "same": 1.0} for key, row in before.items()}
    after["59"]["list"] = []
    each = [changes({"t": {key: before[key]}}, {"t": {key: after[key]}}) for key in before]
    assert changes({"t": before}, {"t": after}) == [change for found in each for change in found]
