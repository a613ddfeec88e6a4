"""An agent with `@traced` on some of its tools, in replies that call the others too."""

from tests.agents.desk import CLOSE, HOLD, LOOK, MAIL, steps
from tests.model_server import Answer

STATUS, SENT = "/desk/T-1.json/status", "/desk/mail-1.txt"
DONE = Answer("Done.")
TRACE_SET_STATUS = """
    from trialscope import traced
    TOOLS["set_status"] = traced(set_status)
    print(Chat().run())
"""


def test_a_traced_call_is_not_blamed_for_what_changed_before_it_began(desk):
    trial = desk.run([Answer(calls=[MAIL, CLOSE]), DONE], TRACE_SET_STATUS)
    assert steps(trial) == [("send_mail", [SENT]), ("set_status", [STATUS])]
    # Nothing says that send_mail had ended, so it stays a suspect for the second change.
    assert {each["path"]: each["steps"] for each in trial["discrepancies"]} == {SENT: [1], STATUS: [1, 2]}


def test_an_untraced_read_keeps_its_place_and_leaves_traced_steps_exact(desk):
    trial = desk.run([Answer(calls=[LOOK, CLOSE, HOLD, LOOK]), DONE], TRACE_SET_STATUS)
    assert steps(trial) == [("get_ticket", []), *[("set_status", [STATUS])] * 2, ("get_ticket", [])]
    assert not any(step["together"] for step in trial["steps"])
