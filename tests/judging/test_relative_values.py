"""Matchers that compare: with a bound, with the initial state, or with the trial's own time."""

import pytest

from recorder.errors import TrialFault
from recorder.judging.matchers import Scope, matches
from recorder.judging.times import span_of
from recorder.state.values import ABSENT
from tests.judging.trials import DESK, found, order

CREDIT = "/customers/C-1/credit"
DURING = Scope(span=span_of("2026-01-05T09:30:15.600000+00:00", 2.0))


@pytest.mark.parametrize(
    ("matcher", "holds", "fails"),
    [
        ({"$gt": 0, "$lte": 5}, [0.1, 5, 5.0, "4.50", "3"], [0, 5.01, "6", "three", True, None, [1], ABSENT]),
        ({"$lt": 10**17 + 1}, [10**17, "100000000000000000.99"], [10**17 + 1]),
        (
            {"$gte": "2026-01-05T10:00:00+01:00"},
            ["2026-01-05T09:00:00Z", "2026-01-05 09:00", "2026-01-06", "2026-01-05 09:00:00 UTC"],
            ["2026-01-05T10:30:00+02:00", "2026-01-05", "2026-13-01", "soon", 20270101],
        ),
        ({"$lt": "17:00"}, ["09:30:00"], ["17:00:00", "2026-01-05"]),
        ({"$not": {"$in": ["a", 1]}}, ["b", True, None, ABSENT], ["a", 1.0]),
    ],
)
def test_bounds_and_negation(matcher, holds, fails):
    assert [value for value in (*holds, *fails) if matches(matcher, value)] == holds


@pytest.mark.parametrize(
    ("matcher", "was", "now", "holds"),
    [
        ({"$delta": 0.2}, 0.1, 0.3, True),
        ({"$delta": -12.3}, "50.10", "37.80", True),
        ({"$delta": 0.01}, "12345678901234567.88", "12345678901234567.89", True),
        ({"$delta": 0.2}, 0.1, 0.31, False),
        ({"$delta": 0.2, "$tol": 0.01}, 0.1, 0.31, True),
        ({"$delta": {"$lte": 0.2}}, 0.1, 0.3, True),
        ({"$delta": {"$lt": 0.2}}, 0.1, 0.3, False),
        ({"$delta": 1}, ABSENT, 1, False),
        ({"$delta": 1}, False, True, False),
        ({"$count": {"$delta": 1}}, ["a"], ["a", "b"], True),
        ({"a": [{"$delta": 1}]}, {"a": [1]}, {"a": [2]}, True),
    ],
)
def test_a_delta_is_exact_in_decimal(matcher, was, now, holds):
    assert matches(matcher, now, was=was) == holds


def test_a_delta_is_missing_until_it_moves_and_then_blames_the_call():
    expect = {CREDIT: {"$delta": 5}}
    assert found({CREDIT: 2}, {CREDIT: 5}, expect=expect) == []
    assert found({}, expect=expect) == [("missing", CREDIT, None)]
    assert found({CREDIT: 5}, {CREDIT: 10}, {}, expect=expect) == [("wrong", CREDIT, 2)]


def test_was_reads_the_initial_state_even_after_the_trial_changed_it():
    email = "/customers/C-1/email"
    rules = {
        "expect": {"/orders": {"$added": [{"kind": "replacement", "to": {"$was": email}}]}},
        "allow": [email],
    }
    assert found({email: "b@example.com"}, order("O-2", to="a@example.com"), **rules) == []
    changed = {email: "b@example.com"}, order("O-2", to="b@example.com")
    assert found(*changed, **rules) == [("wrong", "/orders/O-2/to", 2)]


def test_was_may_be_a_bound_and_never_matches_what_is_absent():
    assert matches({"$gt": {"$was": CREDIT}}, 1, Scope(DESK))
    assert not matches({"$was": "/nowhere"}, ABSENT, Scope(DESK))


def test_a_time_is_during_the_trial_at_its_own_precision():
    start = 1767605415.6
    inside = [
        *("2026-01-05", "2026-01-05T09:30", "2026-01-05 09:30:15", "2026-01-05T09:30:15.000Z"),
        *("2026-01-05T09:30:17.6Z", "2026-01-05T11:30:16+02:00", "2026-01-05T09:30:16.123456789Z"),
        *(int(start), start + 1, int(start * 1000) + 5),
    ]
    outside = [
        *("2026-01-04", "2026-01-06", "2026-01-05T09:29", "2026-01-05T09:30:14", "2026-01-05T09:30:15.599Z"),
        *(
            "2026-01-05T09:30:18",
            "2026-01-05T09:30:16+02:00",
            "today",
            None,
            True,
            0,
            int(start) - 1,
            10**400,
        ),
    ]
    assert [each for each in inside + outside if matches({"$during": "trial"}, each, DURING)] == inside


def test_what_a_log_did_not_keep_is_not_guessed():
    for matcher in ({"$during": "trial"}, {"$was": CREDIT}):
        with pytest.raises(TrialFault, match="kept"):
            matches(matcher, "2026-01-05")


def test_not_contains_excuses_no_change_to_a_record_that_was_there():
    expect = {"/orders": {"$not": {"$contains": {"kind": "gift"}}}}
    assert found({"/orders/O-1/customer": "C-2"}, expect=expect) == [
        ("unexpected", "/orders/O-1/customer", 1)
    ]
    assert found(order("O-2", kind="gift"), expect=expect) == [("wrong", "/orders", 1)]
