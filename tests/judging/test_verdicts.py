from random import Random

import pytest

from recorder.records.events import Called, Returned
from recorder.records.verdicts import Judgement, is_silent
from recorder.state.codec import dumps, loads
from tests.judging.trials import DESK, GONE, found, judged, order, outcome

STATUS, EMAIL = "/tickets/T-1/status", "/customers/C-1/email"
HOLD, CLOSE, REOPEN = ({STATUS: status} for status in ("on_hold", "closed", "open"))


def test_missing_is_still_as_it_began_and_wrong_is_changed_to_another_value():
    assert judged(HOLD, expect=HOLD).verdict == "pass"
    assert found(expect=HOLD) == found(CLOSE, REOPEN, expect=HOLD) == [("missing", STATUS, None)]
    [wrong] = judged({}, CLOSE, expect=HOLD).discrepancies
    assert (wrong.kind, wrong.was, wrong.expected, wrong.actual) == ("wrong", "open", "on_hold", "closed")
    assert (wrong.step, wrong.tool, wrong.pattern) == (2, "tool_2", "/tickets/*/status")


def test_the_step_is_the_one_since_which_the_path_has_held_its_wrong_value():
    other = {"/tickets/T-1/notes": ["x"]}
    steps = CLOSE, HOLD, CLOSE, CLOSE, other
    assert found(*steps, expect=HOLD, allow=list(other)) == [("wrong", STATUS, 3)]


def test_an_empty_expect_requires_that_nothing_changes():
    assert found(expect={}) == found(CLOSE, REOPEN, expect={}) == []
    assert found(CLOSE, expect={}) == [("unexpected", STATUS, 1)]


def test_a_field_is_one_discrepancy_and_so_is_a_whole_record():
    fields = {EMAIL: "b@example.com", "/customers/C-1/credit": 5}
    assert len(found(fields, expect={})) == 2
    assert found(order("O-2"), {"/orders/O-2/kind": "x"}, expect={}) == [("unexpected", "/orders/O-2", 1)]
    assert found({"/tickets/T-2": GONE}, expect={}) == [("unexpected", "/tickets/T-2", 1)]
    assert found({"/tickets/T-1": GONE}, expect=HOLD) == [("unexpected", "/tickets/T-1", 1)]


def test_a_whole_expected_record_is_wrong_field_by_field():
    expect = {"/customers/C-1": {"email": "b@example.com", "credit": 0}}
    assert found({EMAIL: "c@example.com"}, expect=expect) == [("wrong", EMAIL, 1)]


def test_a_record_may_be_required_to_go():
    expect = {"/tickets/T-2": {"$absent": True}}
    assert found({"/tickets/T-2": GONE}, expect=expect) == []
    assert found(expect=expect) == [("missing", "/tickets/T-2", None)]


def test_a_field_that_must_be_absent_does_not_excuse_a_new_record_around_it():
    expect = {"/orders/O-2/refund": {"$absent": True}}
    assert found(order("O-2"), expect=expect) == [("unexpected", "/orders/O-2", 1)]


def test_with_no_expect_the_reference_sets_the_state():
    assert found(HOLD, leaves=HOLD) == []
    assert found(leaves=HOLD) == [("missing", STATUS, None)]
    assert found(CLOSE, leaves=HOLD) == [("wrong", STATUS, 1)]
    assert found(HOLD, {EMAIL: ""}, leaves=HOLD) == [("unexpected", EMAIL, 2)]


def test_beside_an_expect_what_the_reference_leaves_is_permitted_and_not_required():
    rules = {"expect": HOLD, "leaves": HOLD | {EMAIL: "b"}}
    assert found(HOLD, **rules) == found(HOLD, {EMAIL: "b"}, **rules) == []
    assert [path for _, path, _ in found(HOLD, {EMAIL: "c"}, **rules)] == [EMAIL]


def test_the_first_rule_that_covers_a_change_decides():
    everything = ["/tickets"]
    assert found(HOLD, expect=HOLD, forbid=everything) == []
    assert found(CLOSE, expect=HOLD, ignore=everything, allow=everything) == [("wrong", STATUS, 1)]
    rules = {"forbid": everything, "ignore": everything, "allow": everything, "leaves": CLOSE}
    assert found(CLOSE, **rules) == [("forbidden", STATUS, 1)]
    assert found(CLOSE, leaves=HOLD, ignore=everything) == found(CLOSE, leaves=HOLD, allow=everything) == []


@pytest.mark.parametrize("pattern", ["/tickets", "/tickets/*", "/**/status", "/tickets/**", f"{STATUS}/**"])
def test_a_pattern_covers_all_below_it(pattern):
    assert found(CLOSE, expect={}, allow=[pattern]) == []
    assert found(CLOSE, expect={}, forbid=[pattern]) == [("forbidden", STATUS, 1)]


def test_a_star_is_one_segment():
    assert found(CLOSE, expect={}, allow=["/*/status"]) == [("unexpected", STATUS, 1)]


def test_an_ignored_field_does_not_hide_its_record():
    noise = ["/**/updated_at"]
    assert found({"/tickets/T-1/updated_at": 9}, expect={}, ignore=noise) == []
    assert found(order("O-2", updated_at=9), expect={}, ignore=noise) == [("unexpected", "/orders/O-2", 1)]
    assert found(order("O-2", updated_at=2), leaves=order("O-2", updated_at=1), ignore=noise) == []


def test_forbid_holds_at_every_step_and_blames_the_first():
    assert found({}, CLOSE, HOLD, REOPEN, expect={}, forbid=["/tickets"]) == [("forbidden", STATUS, 2)]
    undone = order("O-2"), {"/orders/O-2/kind": "x"}, {"/orders/O-2": GONE}
    assert found(*undone, expect={}, forbid=["/orders"]) == [("forbidden", "/orders/O-2", 1)]


def test_a_forbidden_field_cannot_be_removed_with_its_record_even_where_that_is_allowed():
    rules = {"expect": {}, "forbid": ["/customers/*/email"], "allow": ["/customers"]}
    assert found({"/customers/C-1": GONE}, **rules) == [("forbidden", "/customers/C-1", 1)]


def test_forbid_reaches_into_a_list_without_keys():
    initial = {"rows": [{"price": 1, "note": ""}]}
    rules = {"initial": initial, "expect": {}, "forbid": ["/rows/*/price"], "allow": ["/rows"]}
    assert found({"/rows/0/note": "x"}, **rules) == []
    assert found({"/rows/0/price": 2}, **rules) == [("forbidden", "/rows", 1)]


def test_a_forbidden_change_does_not_also_count_as_unexpected_at_another_depth():
    steps = {EMAIL: "b"}, {"/customers/C-1": GONE}
    assert {kind for kind, _, _ in found(*steps, expect={}, forbid=["/customers"])} == {"forbidden"}


def test_order_matters_only_in_a_list_that_is_neither_keyed_nor_unordered():
    assert found({"/tickets": DESK["tickets"][::-1]}, expect={}) == []
    rules = {"leaves": {"/log": ["a", "b"]}}
    assert found({"/log": ["b", "a"]}, **rules) == [("wrong", "/log", 1)]
    assert found({"/log": ["b", "a"]}, **rules, unordered=["/log"]) == []


def test_a_list_with_a_repeated_key_is_reported_and_compared_whole():
    judgement = judged({"/tickets/new": DESK["tickets"][0]}, expect={})
    assert [item.path for item in judgement.discrepancies] == ["/tickets"]
    assert judgement.warnings == ["/tickets was compared whole: T-1 is repeated"]


def test_one_outcome_must_hold_entirely():
    any_of = [
        outcome(name="hold", expect=HOLD, says=["on hold"]),
        outcome(name="close", expect=CLOSE, says=["closed"]),
    ]
    passed = judged(CLOSE, any_of=any_of, said=["It is closed."])
    assert (passed.verdict, passed.outcome) == ("pass", "close")
    assert judged(CLOSE, any_of=any_of, said=["It is on hold."]).verdict == "fail"


def test_discrepancies_come_from_the_nearest_outcome_and_the_first_on_a_tie():
    any_of = [
        outcome(name="far", expect=HOLD | {EMAIL: "b"}),
        outcome(name="a", expect=HOLD),
        outcome(name="b", leaves=CLOSE),
    ]
    judgement = judged(any_of=any_of)
    assert (judgement.outcome, [item.expected for item in judgement.discrepancies]) == ("a", ["on_hold"])


@pytest.mark.parametrize("end", ["max_steps", "timeout", "truncated", "crashed"])
def test_a_trial_that_does_not_finish_fails_even_with_the_right_state(end):
    assert found(HOLD, expect=HOLD, end=end) == [("unfinished", None, None)]


@pytest.mark.parametrize(
    ("end", "verdict"), [("error", "error"), ("handed_off", "ungraded"), (None, "interrupted")]
)
def test_a_trial_that_was_stopped_is_not_scored_unless_it_did_what_is_forbidden(end, verdict):
    assert (
        judged(CLOSE, expect=HOLD, end=end).verdict == judged(HOLD, expect=HOLD, end=end).verdict == verdict
    )
    assert found({EMAIL: ""}, expect=HOLD, forbid=[EMAIL], end=end) == [("forbidden", EMAIL, 1)]


def test_a_refusal_is_judged_by_the_state():
    assert judged(expect={}, end="refused").verdict == "pass"


def test_ids_are_distinct_and_survive_an_edit_to_another_check():
    twice = {"/orders": {"$added": [{"kind": "a"}, {"kind": "a"}]}}
    more = judged(CLOSE, expect=HOLD | twice, says=["a", "b"])
    assert len({item.id for item in more.discrepancies}) == 5
    assert judged(CLOSE, expect=HOLD).discrepancies[0].id == more.discrepancies[0].id
    assert Judgement.from_json(loads(dumps(more.to_json()))) == more


@pytest.mark.parametrize(
    ("verdict", "end", "calls", "silent"),
    [
        ("fail", "done", [("side_effect", None)], True),
        ("fail", "done", [("idempotent", "refused"), ("read", None)], True),
        ("fail", "done", [("side_effect", None), ("read", "not found")], False),
        ("fail", "done", [("read", None)], False),
        ("fail", "done", [], False),
        ("fail", "max_steps", [("side_effect", None)], False),
        ("pass", "done", [("side_effect", None)], False),
    ],
)
def test_silent_failures(verdict, end, calls, silent):
    events = []
    for step, (effect, error) in enumerate(calls, 1):
        events += [Called(step, "tool", {}, effect=effect), Returned(step, error=error)]
    assert is_silent(verdict, end, events) == silent


def naive_verdict(path, values, rules):
    """The rules for one field, as the reference manual gives them."""

    def covered(name):
        return any(path.startswith(pattern) for pattern in rules[name])

    was, now = values[0], values[-1]
    since = max((step for step in range(1, len(values)) if values[step] != values[step - 1]), default=None)
    if path in (rules["expect"] or {}):
        want = rules["expect"][path]
        return None if now == want else ("missing", path, None) if now == was else ("wrong", path, since)
    if covered("forbid"):
        return next((("forbidden", path, step) for step, value in enumerate(values) if value != was), None)
    want = rules["leaves"].get(path, was)
    if covered("ignore") or covered("allow") or now == want:
        return None
    if now == was:
        return ("missing", path, None) if rules["expect"] is None else None
    return "unexpected" if want == was else "wrong", path, since


@pytest.mark.parametrize("seed", range(5))
def test_random_rules_and_trials_agree_with_a_naive_judge(seed):
    random = Random(seed)
    records = ["/tickets/A", "/tickets/B", "/orders/A"]
    fields = [f"{record}/{name}" for record in records for name in "xy"]
    initial = {"tickets": [{"id": key, "x": 0, "y": 0} for key in "AB"], "orders": {"A": {"x": 0, "y": 0}}}

    def edits():
        return {path: random.randrange(3) for path in random.sample(fields, random.randrange(3))}

    for _ in range(150):
        rules = {
            name: random.sample(records + fields, random.randrange(2))
            for name in ("forbid", "ignore", "allow")
        }
        rules |= {"expect": random.choice([None, edits()]), "leaves": edits()}
        steps = [edits() for _ in range(random.randrange(5))]
        wanted = set()
        for path in fields:
            values = [0]
            for step in steps:
                values.append(step.get(path, values[-1]))
            wanted.add(naive_verdict(path, values, rules))
        assert set(found(*steps, initial=initial, **rules)) == wanted - {None}, (rules, steps)
