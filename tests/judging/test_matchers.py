from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.errors import TrialFault
from recorder.judging import matchers
from recorder.judging.pairing import pair_up
from tests.judging.trials import GONE, found


def holds(expected, actual):
    return not found({"/value": actual}, initial={"value": "as it began"}, expect={"/value": expected})


CASES = [
    (1, [1, 1.0], [True, "1", None, GONE, [1]]),
    (True, [True], [1, "true"]),
    (None, [None], [GONE, 0, "", False]),
    (0.12341, [0.12341], [0.12344]),
    ("3", ["3"], ["3.0", 3]),
    (10**17, [10**17], [10**17 + 1]),
    ({"a": 1}, [{"a": 1.0}], [{"a": 1, "b": None}, {}, {"a": True}, [1]]),
    ([1, 2], [[1, 2]], [[2, 1], [1], [1, 2, 2], [True, 2]]),
    ({"a": {"$in": [1, 2]}}, [{"a": 2}], [{"a": 3}, {}]),
    ({"$absent": True}, [GONE], [None, ""]),
    ({"$absent": False}, [None, 0], [GONE]),
    ({"$in": [1, "a", None]}, [1.0, "a", None], [True, "A", GONE]),
    ({"$regex": "b+c"}, ["abbcd"], ["ac", "BC", None, ["bc"]]),
    ({"$regex": "^1$"}, ["1"], [1]),
    ({"$contains": "el"}, ["hello", ["el"]], ["HELLO", ["hello"], None, GONE]),
    ({"$contains": 1}, [[2, 1.0]], [[True], "1"]),
    ({"$contains": {"a": 1}}, [[{"a": 1, "b": 2}], {"K": {"a": 1}}], [[{"a": 2}], []]),
    ({"$count": 2}, [[0, 0], {"a": 1, "b": 2}], [[0], "ab", 2, GONE]),
    ({"$approx": 1.0, "$tol": 0.1}, [1.1, 0.9, 1], [1.11, True, "1.0", None]),
    ({"$approx": 1000, "$tol": 0.5}, [1000.5], [1001]),
    ({"$unordered": [1, 1, 2]}, [[2, 1, 1]], [[1, 2, 2], [1, 2], [1, True, 2], None]),
    ({"$unordered": [{"$in": [1, 2]}, 1]}, [[1, 2], [2, 1]], [[2, 2]]),
    ({"$eq": {"$in": [1]}}, [{"$in": [1]}], [1]),
    ({"$count": 2, "$contains": 1}, [[1, 2]], [[1], [2, 3]]),
]


@pytest.mark.parametrize(("expected", "right", "wrong"), CASES, ids=[str(case[0]) for case in CASES])
def test_an_expectation_takes_the_right_values_and_no_others(expected, right, wrong):
    assert [value for value in right if not holds(expected, value)] == []
    assert [value for value in wrong if holds(expected, value)] == []


def test_a_regex_that_runs_away_is_our_error_and_no_verdict(monkeypatch):
    monkeypatch.setattr(matchers, "REGEX_SECONDS", 0.02)
    with pytest.raises(TrialFault, match="ran past the limit"):
        holds({"$regex": "^(a|aa)+$"}, "a" * 80 + "b")


@given(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3))))
def test_pairing_makes_as_many_pairs_as_any_arrangement_does(fitting):
    pairs = pair_up(range(4), range(4), lambda slot, item: (slot, item) in fitting)
    best = max(len(fitting & set(enumerate(order))) for order in permutations(range(4)))
    assert set(pairs.items()) <= fitting
    assert len(set(pairs.values())) == len(pairs) == best


@pytest.mark.parametrize(
    ("entry", "said", "heard"),
    [
        ("on hold", ["Hello.", "It is ON HOLD."], True),
        ("on hold", ["It is on", "hold"], False),
        ("on hold", ["The salon holds it"], False),
        ("on hold", [], False),
        ("1000", ["That is $1,000."], True),
        ("1,000", ["That is 1000"], True),
        ("100", ["That is 1,000 or 1,100"], False),
        ("12", ["Rooms 1, 2"], False),
        ("T-5", ["See T-55"], False),
        ("$5", ["It costs $5."], True),
        ("a.c", ["abc"], False),
        ("straße", ["STRASSE"], True),
        ("退款", ["已经退款了"], True),
        ({"$regex": r"T-\d+"}, ["see t-12"], True),
        ({"$regex": r"^\d+$"}, ["no 12"], False),
    ],
)
def test_says(entry, said, heard):
    assert found(expect={}, says=[entry], said=said) == ([] if heard else [("unsaid", None, None)])
