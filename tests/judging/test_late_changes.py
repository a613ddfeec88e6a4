"""Which call a late change is put down to."""

from recorder.judging.late_changes import LateChanges
from recorder.records.events import Called
from recorder.state.history import History

CALLS = {
    1: Called(1, "refund", {"order": "A-100"}),
    2: Called(2, "refund", {"order": "B-200"}),
    3: Called(3, "add_note", {"text": "About A-100 and B-200."}),
    4: Called(4, "look", {}, effect="read"),
}


def probable_steps(*late_patches, calls=CALLS):
    """For each operation of the first late patch."""
    steps = [[["set", ["jobs", "1"], {"status": "new"}]], [["set", ["jobs", "2"], {"status": "new"}]], [], []]
    history = History({"jobs": {}, "mail": {}}, steps)
    for patch in late_patches:
        history.append_outside(patch)
    found = (
        LateChanges(history, calls).probable_call(3, tuple(at), value) for _, at, value in late_patches[0]
    )
    return [call and call.step for call in found]


def done(job):
    return ["set", ["jobs", job, "status"], "done"]


def mail(key, subject):
    return ["set", ["mail", key], {"subject": subject}]


def test_a_job_that_ends_leads_to_the_call_that_added_it():
    assert probable_steps([done("1"), mail("1", "Hello")]) == [1, 1]
    assert probable_steps([mail("1", "Hello")], [done("1")]) == [1]


def test_jobs_that_end_together_are_told_apart_by_their_values():
    both = [done("1"), done("2"), mail("1", "Order B-200"), mail("2", "Order A-100")]
    assert probable_steps(both) == [1, 2, 2, 1]


def test_with_no_job_it_is_a_call_with_its_values_or_else_the_last_that_may_write():
    assert probable_steps([mail("1", "Order A-100"), mail("2", "Hello")]) == [1, 3]
    assert probable_steps([mail("1", "Hello")], calls={4: CALLS[4]}) == [None]
