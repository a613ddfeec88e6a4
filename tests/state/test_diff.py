from random import Random

import pytest
from hypothesis import given

from recorder.state.diff import changes, changes_inside
from recorder.state.keys import Keys
from recorder.state.paths import format_path
from tests.state.strategies import STATES, VALUES, copy_of, edit, random_state


def equal(a, b):
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(equal(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(equal, a, b))
    return a == b and isinstance(a, bool) == isinstance(b, bool)


def naive(before, after, path=()):
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before.keys() | after.keys():
            if key in before and key in after:
                yield from naive(before[key], after[key], (*path, key))
            else:
                yield (
                    format_path((*path, key)),
                    ("add" if key in after else "remove", before.get(key), after.get(key)),
                )
    elif not equal(before, after):
        yield format_path(path), ("replace", before, after)


def found(before, after, keys=None):
    listed = changes(before, after, Keys(keys))
    by_path = {change.path: (change.op, change.before, change.after) for change in listed}
    assert len(by_path) == len(listed)
    return by_path


def in_record(fields):
    """Deep enough that DeepDiff is the one to look."""
    return {"table": {"row": fields}}


@given(STATES, STATES)
def test_diffs_of_any_two_records_agree_with_a_naive_comparison(before, after):
    before, after = in_record(before), in_record(after)
    assert found(before, after) == dict(naive(before, after))


@pytest.mark.parametrize("seed", range(5))
def test_diffs_of_edited_states_agree_with_a_naive_comparison(seed):
    random = Random(seed)
    for _ in range(30):
        before = random_state(random, 3)
        after = copy_of(before)
        for _ in range(5):
            edit(after, random)
        assert found(before, after) == dict(naive(before, after))


@pytest.mark.parametrize(
    ("was", "now"),
    [
        (True, 1),
        (0, False),
        (10**17, 10**17 + 1),
        (2**70, 2**70 + 1),
        (0.12341, 0.12344),
        ("3.0", "3"),
        ("1", 1),
        ([1], [True]),
        ({}, []),
        (None, ""),
        ("a\n", "a"),
    ],
)
@pytest.mark.parametrize("name", ["plain", "__typename", 'it\'s "so"', "a/b~c"])
def test_values_that_look_alike_differ(name, was, now):
    path = format_path(("table", "row", name))
    assert found(in_record({name: was}), in_record({name: now})) == {path: ("replace", was, now)}


def test_one_equals_one_point_zero_and_key_order_is_no_change():
    assert found(in_record({"a": 1, "b": [2]}), in_record({"b": [2.0], "a": 1.0})) == {}


def test_null_is_not_absent():
    assert found(in_record({"a": None}), in_record({})) == {"/table/row/a": ("remove", None, None)}


def test_a_record_whose_keys_mostly_changed_still_gives_its_fields():
    assert len(found(in_record(dict.fromkeys("abcd", 1)), in_record(dict.fromkeys("dxyz", 1)))) == 6


@given(VALUES, VALUES)
def test_looking_inside_lists_finds_a_change_exactly_when_there_is_one(before, after):
    assert bool(changes_inside(before, after)) != equal(before, after)


@pytest.mark.parametrize(("was", "now"), [([1, 2], [True, 2]), ([0, "a"], [False, "a"]), ([1, 2], [2, 1])])
def test_looking_inside_lists_misses_nothing(was, now):
    assert changes_inside(was, now)


def test_a_keyed_list_is_matched_by_key_and_one_without_keys_is_one_value():
    before = {"rows": [{"id": 1, "v": "a"}, {"id": 2, "v": "b"}]}
    after = {"rows": [{"id": 3, "v": "c"}, {"id": 2, "v": "B"}]}
    assert found(before, after, {"/rows": "id"}) == {
        "/rows/1": ("remove", {"id": 1, "v": "a"}, None),
        "/rows/2/v": ("replace", "b", "B"),
        "/rows/3": ("add", None, {"id": 3, "v": "c"}),
    }
    assert list(found(before, after)) == ["/rows"]
    assert found(before, {"rows": before["rows"][::-1]}, {"/rows": "id"}) == {}


def test_keys_take_patterns_and_a_composite_key_is_percent_encoded():
    def state(count):
        return {"orders": {"O-1": {"lines": [{"sku": "a,b", "size": 2, "count": count}]}}}

    keys = {"/orders/*/lines": ["sku", "size"]}
    assert list(found(state(1), state(2), keys)) == ["/orders/O-1/lines/a%2Cb,2/count"]


@pytest.mark.parametrize(("extra", "cause"), [({"id": 1}, "1 is repeated"), ({}, "record 1 has no id")])
def test_a_missing_or_repeated_key_is_reported_and_the_list_compared_whole(extra, cause):
    keys = Keys({"/rows": "id"})
    [change] = changes({"rows": [{"id": 1}]}, {"rows": [{"id": 1}, extra]}, keys)
    assert (change.path, keys.problems) == ("/rows", {"/rows": cause})
