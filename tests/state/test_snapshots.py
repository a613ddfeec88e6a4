import datetime
import uuid
from random import Random

import pytest
from hypothesis import given

from recorder.environments.python.live_state import LiveState
from recorder.environments.python.snapshots import Snapshot
from recorder.state.codec import NotJson, dumps, loads, parse
from recorder.state.history import History
from recorder.state.patches import apply_patch, make_patch
from tests.state.strategies import VALUES, copy_of, edit, exact, random_state


@given(VALUES)
def test_the_codec_loses_nothing(value):
    assert exact(loads(dumps(value))) == exact(value)


@pytest.mark.parametrize(
    "text", ['{"a": NaN}', '{"a": 1e999}', "[" * 101 + "]" * 101, "[" * 10**5, "9" * 9999]
)
def test_json_from_outside_that_cannot_be_kept_is_refused(text):
    with pytest.raises(NotJson):
        parse(text)


@given(VALUES, VALUES)
def test_a_stored_patch_rebuilds_any_value_and_leaves_the_old_one_alone(old, new):
    before = exact(old)
    patch = loads(dumps(make_patch(old, new)))
    assert exact(apply_patch(old, patch)) == exact(new)
    assert exact(old) == before
    assert (patch == []) == (before == exact(new))


@pytest.mark.parametrize("records", [2, 30, 400], ids=["copied whole", "searched", "restored in part"])
@pytest.mark.parametrize("seed", range(4))
def test_snapshots_patches_and_resets_are_exact_whatever_a_tool_does(records, seed):
    random = Random(seed)
    initial = random_state(random, records)
    live_state = LiveState(Snapshot(copy_of(initial)))
    for _trial in range(4):
        assert exact(live_state.live) == exact(initial)
        history, snapshots, truths = History(live_state.last), [live_state.last], [exact(initial)]
        for _step in range(8):
            for _edit in range(random.randrange(4)):
                edit(live_state.live, random)
            truths.append(exact(live_state.live))
            snapshots.append(live_state.snapshot())
            history.append(loads(dumps(make_patch(*snapshots[-2:]))))
        if random.random() < 0.5:
            edit(live_state.live, random)  # after the last snapshot, as a call that is cut off does
        live_state.reset()
        assert [exact(snapshot) for snapshot in snapshots] == truths
        assert [exact(history.at(step)) for step in range(9)] == truths


def large_state():
    return {"rows": {f"K-{n}": {"note": None, "tags": ["a"], "text": "x" * 200} for n in range(500)}}


def test_a_snapshot_shares_the_records_that_did_not_change():
    live_state = LiveState(Snapshot(large_state()))
    before = live_state.snapshot()
    live_state.live["rows"]["K-7"]["note"] = "seen"
    after = live_state.snapshot()
    assert after["rows"]["K-8"] is before["rows"]["K-8"]
    assert make_patch(before, after) == [["set", ["rows", "K-7", "note"], "seen"]]
    assert live_state.snapshot() is after


@pytest.mark.parametrize(
    "value", [float("nan"), float("inf"), {1: "a"}, {"a"}, b"a", datetime.date(2026, 1, 5), uuid.UUID(int=1)]
)
def test_a_value_that_is_not_json_is_named_and_does_not_outlive_the_reset(value):
    live_state = LiveState(Snapshot(large_state()))
    live_state.live["rows"]["K-7"]["note"] = value
    with pytest.raises(NotJson) as raised:
        live_state.snapshot()
    assert raised.value.path == "/rows/K-7/note"
    live_state.reset()
    assert live_state.live == large_state()


def test_a_state_that_holds_itself_is_refused():
    live_state = LiveState(Snapshot({"a": {}}))
    live_state.live["a"]["self"] = live_state.live
    with pytest.raises(NotJson, match="holds itself"):
        live_state.snapshot()


@pytest.mark.parametrize("seed", range(5))
def test_a_mirror_can_start_from_another_state_and_come_back(seed):
    random = Random(seed)
    initial = random_state(random, 400)
    other = copy_of(initial)
    for _ in range(3):
        edit(other, random)
    live_state = LiveState(Snapshot(initial))
    live_state.become(apply_patch(initial, make_patch(initial, other)))
    assert exact(live_state.live) == exact(live_state.last) == exact(other)
    live_state.reset()
    assert exact(live_state.live) == exact(initial)


@pytest.mark.parametrize("elsewhere_too", [False, True])
def test_two_equal_containers_that_a_tool_made_one_are_two_again_after_a_reset(elsewhere_too):
    live_state = LiveState(Snapshot(large_state()))
    live_state.live["rows"]["K-1"]["tags"] = live_state.live["rows"]["K-2"]["tags"]
    if elsewhere_too:
        live_state.live["rows"]["K-3"]["note"] = "seen"
    live_state.snapshot()
    live_state.reset(untouched_since_snapshot=True)
    live_state.live["rows"]["K-2"]["tags"].append("b")
    assert live_state.live["rows"]["K-1"]["tags"] == ["a"]


def test_a_reset_reloads_only_the_records_that_changed():
    live_state = LiveState(Snapshot(large_state()))
    untouched = id(live_state.live["rows"]["K-8"])
    live_state.live["rows"]["K-7"]["tags"] = ["b"]
    live_state.reset()
    assert live_state.live == large_state()
    assert id(live_state.live["rows"]["K-8"]) == untouched


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("as_list", [False, True])
def test_a_change_among_many_like_members_is_found_wherever_it_is(seed, as_list):
    random = Random(seed)
    texts = ["x" * 80, '",' * 40, '"},{"a":"' * 9, "\\" * 41]
    rows = {
        f"{random.choice('kkkk' * 20 + 'é' * (seed % 2))}{n}": {"a": random.choice(texts)} for n in range(60)
    }
    live_state = LiveState(Snapshot({"rows": list(rows.values()) if as_list else rows}))
    for step in range(30):
        live = live_state.live["rows"]
        name = random.choice(range(len(live)) if as_list else list(live))
        match random.randrange(4):
            case 0:
                live[name]["a"] = random.choice([*texts, 1, True])
            case 1:
                del live[name]
            case 2 if as_list:
                live.insert(name, dict(live[name]))
            case 2:
                live[f"new{step}"] = dict(live[name])
            case 3:
                live.append(live.pop(name)) if as_list else live.update({name: live.pop(name)})
        assert exact(live_state.snapshot()) == exact(live_state.live)
