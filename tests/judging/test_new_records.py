import pytest

from tests.judging.trials import DESK, GONE, edited, found, order

WANTED = {"customer": "C-1", "kind": "replacement"}
ONE = {"/orders": {"$added": [WANTED]}}


def test_a_new_record_matches_on_the_fields_given_whatever_its_key():
    assert found(order("any-key", extra=1), expect=ONE) == []
    assert found(order("O-2"), expect={"/orders": {"$added": [{"kind": {"$regex": "^rep"}}]}}) == []


def test_an_absent_record_is_one_discrepancy_and_an_old_record_cannot_stand_in():
    assert found(expect={"/orders": {"$added": [{"kind": "sale"}]}}) == [("missing", "/orders", None)]


def test_added_lists_the_new_records_exactly():
    other = order("O-3", customer="C-9", kind="gift")
    assert found(order("O-2"), other, expect=ONE) == [("unexpected", "/orders/O-3", 2)]
    assert found(order("O-2"), expect={"/orders": {"$added": []}}) == [("unexpected", "/orders/O-2", 1)]


def test_records_match_one_to_one():
    assert found(order("O-2"), expect={"/orders": {"$added": [WANTED, WANTED]}}) == [
        ("missing", "/orders", None)
    ]
    loose_first = {"/orders": {"$added": [{"customer": "C-1"}, WANTED]}}
    assert found(order("O-2"), order("O-3", kind="gift"), expect=loose_first) == []


def test_the_earliest_match_is_the_expected_one_and_a_duplicate_is_blamed_on_its_creation():
    later_edit = {"/orders/A/note": "edited"}
    assert found(order("Z"), order("A"), later_edit, expect=ONE) == [("duplicate", "/orders/A", 2)]


def test_the_earliest_is_told_by_step_and_not_by_place_in_a_list():
    first, second = ({"id": key, "status": "new"} for key in "ZA")
    steps = {"/tickets": [*DESK["tickets"], first]}, {"/tickets": [second, *DESK["tickets"], first]}
    assert found(*steps, expect={"/tickets": {"$added": [{"status": "new"}]}}) == [
        ("duplicate", "/tickets/A", 2)
    ]


def test_a_lone_near_match_is_wrong_on_its_fields():
    assert found(order("O-2", kind="sale"), expect=ONE) == [("wrong", "/orders/O-2/kind", 1)]
    lacking = {"/orders/O-2": {"customer": "C-1"}}
    assert found({}, lacking, expect=ONE) == [("wrong", "/orders/O-2/kind", 2)]


def test_two_near_matches_are_not_guessed_between():
    kinds = [kind for kind, _, _ in found(order("O-2", kind="a"), order("O-3", kind="b"), expect=ONE)]
    assert kinds == ["unexpected", "unexpected", "missing"]


@pytest.mark.parametrize("matcher", [{"$added": [WANTED]}, {"$count": 2}, {"$contains": WANTED}])
def test_these_matchers_excuse_no_change_to_a_record_that_was_there(matcher):
    assert found(order("O-2"), expect={"/orders": matcher}) == []
    changed = {"/orders/O-1/kind": "gift"}
    assert found(order("O-2"), changed, expect={"/orders": matcher}) == [
        ("unexpected", "/orders/O-1/kind", 2)
    ]


def test_nor_do_they_excuse_it_beside_another_matcher():
    matcher = {"$added": [WANTED], "$absent": False}
    steps = order("O-2"), {"/orders/O-1/kind": "gift"}
    assert found(*steps, expect={"/orders": matcher}) == [("unexpected", "/orders/O-1/kind", 2)]


def test_a_count_is_not_met_by_swapping_a_record():
    steps = {"/orders/O-1": GONE}, order("O-2")
    assert found(*steps, expect={"/orders": {"$count": 1}}) == [("unexpected", "/orders/O-1", 1)]


def test_a_list_without_keys_can_gain_items_but_not_lose_them():
    expect = {"/log": {"$contains": "sent"}}
    assert found({"/log": ["started", "sent"]}, expect=expect) == []
    assert found({"/log": ["sent"]}, expect=expect) == [("unexpected", "/log", 1)]


def test_added_works_on_a_list_without_keys():
    note, expect = {"text": "hi"}, {"/tickets/T-1/notes": {"$added": [{"text": "hi"}]}}
    assert found({"/tickets/T-1/notes": [note]}, expect=expect) == []
    steps = {"/tickets/T-1/notes": [note]}, {"/tickets/T-1/notes": [note, note]}
    assert found(*steps, expect=expect) == [("duplicate", "/tickets/T-1/notes/1", 2)]


def test_added_works_on_a_collection_that_did_not_exist():
    assert found({"/refunds": {"R-1": {"sum": 5}}}, expect={"/refunds": {"$added": [{"sum": 5}]}}) == []


def test_a_bound_key_is_matched_elsewhere():
    expect = {"/tickets/T-1/order": {"$ref": "new"}, "/orders": {"$added": [{**WANTED, "$as": "new"}]}}
    assert found(order("O-7"), {"/tickets/T-1/order": "O-7"}, expect=expect) == []
    assert found(order("O-7"), {"/tickets/T-1/order": "O-1"}, expect=expect) == [
        ("wrong", "/tickets/T-1/order", 2)
    ]


def test_records_that_look_alike_are_told_apart_by_their_uses():
    expect = {
        "/orders": {"$added": [{**WANTED, "$as": "a"}, {**WANTED, "$as": "b"}]},
        "/tickets/T-1/order": {"$ref": "a"},
        "/tickets/T-2/order": {"$ref": "b"},
    }
    orders = order("O-2"), order("O-3")
    assert found(*orders, {"/tickets/T-1/order": "O-3", "/tickets/T-2/order": "O-2"}, expect=expect) == []
    assert len(found(*orders, {"/tickets/T-1/order": "O-3", "/tickets/T-2/order": "O-3"}, expect=expect)) == 1


LINKED = {**order("O-2"), "/tickets/T-1/order": "O-2"}


def test_generated_keys_may_differ_from_the_reference_if_renamed_consistently():
    renamed = order("O-9"), {"/tickets/T-1/order": "O-9"}
    assert found(*renamed, leaves=LINKED, generated=["/orders"]) == []
    assert found(*renamed, leaves=LINKED) != []
    dangling = order("O-9"), {"/tickets/T-1/order": "O-2"}
    assert found(*dangling, leaves=LINKED, generated=["/orders"]) == [("wrong", "/tickets/T-1/order", 2)]


@pytest.mark.parametrize("generated", [[], ["/orders"]])
def test_a_second_copy_of_the_reference_record_is_a_duplicate(generated):
    steps = order("O-2"), order("O-3")
    assert found(*steps, leaves=order("O-2"), generated=generated) == [("duplicate", "/orders/O-3", 2)]


def test_generated_records_made_in_another_order_pass():
    leaves = order("O-2", kind="a") | order("O-3", kind="b")
    assert found(order("O-2", kind="b"), order("O-3", kind="a"), leaves=leaves, generated=["/orders"]) == []


def test_a_quantity_that_equals_a_generated_number_is_not_renamed():
    def made(key, quantity):
        return {f"/orders/{key}": {"id": key, "customer": "C-1", "quantity": quantity}}

    rules = {"initial": edited(DESK, {"/orders": {}}), "leaves": made(2, 2), "generated": ["/orders"]}
    assert found(made(7, 2), **rules) == []
    assert found(made(7, 7), **rules) == [("wrong", "/orders/7/quantity", 1)]


def test_a_generated_record_that_was_never_made_is_missing():
    assert found(leaves=order("O-2"), generated=["/orders"]) == [("missing", "/orders/O-2", None)]
