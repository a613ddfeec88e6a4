"""`rules` and `always`, and blame where calls were made together or by nobody."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.protocol import ToolCall
from recorder.judging import invariants
from recorder.judging.judge import Judge, Monitor
from recorder.records.checks import Checks, Invariant, Outcome
from recorder.records.events import Called, Noted, Returned, Said
from recorder.records.verdicts import Discrepancy, in_words
from recorder.state.history import History
from recorder.state.patches import make_patch
from recorder.suite.checks import call_rule
from recorder.suite.model import Rule
from tests.judging.trials import GONE, found, judged

LOOK_FIRST = {"after": {"call": "look", "same": ["id"]}}
CONFIRM = {"after": {"user": {"$regex": r"(?i)\byes\b"}}}
WROTE = [["set", ["a"], 1]]
CREDIT = "/customers/C-1/credit"
NOT_NEGATIVE = {"always": [Invariant("/**/credit", {"$gte": 0})], "expect": {}, "allow": ["/**"]}


TOLD = {"after": {"told": ["id", "amount"]}}
NO_BIG = {"at_most": 0, "args": {"n": {"$gt": 100}}}


def reply(text="", *tools):
    return Said("assistant", text, calls=tuple(ToolCall("", tool, "{}") for tool in tools))


def call(tool, error=None, patch=(), **args):
    return tool, args, error, list(patch)


def events_of(*moves):
    events, step = [], 0
    for move in moves:
        if isinstance(move, tuple):
            tool, args, error, patch = move
            step += 1
            events += [Called(step, tool, args), Returned(step, error=error, patch=patch)]
        else:
            events.append(Said("user", move) if isinstance(move, str) else move)
    return events


def checks_with(**rule):
    return Checks(rules=[call_rule(Rule.model_validate({"id": "r", "call": "pay", **rule}))])


def broken(rule, *moves, end="done"):
    return Judge(checks_with(**rule)).judge(None, events_of(*moves), end).discrepancies


@pytest.mark.parametrize(
    ("rule", "moves", "steps"),
    [
        (LOOK_FIRST, [call("look", id=1), call("look", id=2), call("pay", id=1.0)], []),
        (LOOK_FIRST, [call("pay", id=1), call("look", id=1), call("pay", id=1)], [1]),
        (LOOK_FIRST, [call("look", id="1"), call("pay", id=1), call("pay", id=2)], [2, 3]),
        (LOOK_FIRST, [call("look", "down", id=1), call("pay", id=1)], [2]),
        ({"after": {"call": ["a", "b"], "same": {"id": "key"}}}, [call("b", key=1), call("pay", id=1)], []),
        ({"after": {"call": "a", "args": {"full": True}}}, [call("a", full=False), call("pay")], [2]),
        ({"after": {"call": "pay"}}, [call("pay"), call("pay")], [1]),
        (LOOK_FIRST, [reply("", "look", "pay"), call("look", id=1), call("pay", id=1)], [2]),
        (LOOK_FIRST, [reply("", "mcp__a__look", "mcp__a__pay"), call("look", id=1), call("pay", id=1)], [2]),
        (
            LOOK_FIRST,
            [
                reply("", "look"),
                call("look", id=1),
                reply("", "look", "pay"),
                call("look", id=1),
                call("pay", id=1),
            ],
            [],
        ),
        (
            TOLD,
            [reply("Refund $1,059.90 on A-7?"), "Yes.", reply("OK."), call("pay", id="A-7", amount=1059.9)],
            [],
        ),
        (TOLD, [reply("Refund 59.90 on A-7?"), "Yes.", call("pay", id="A-7", amount="9.9")], [1]),
        (
            TOLD,
            [
                reply("Refund A-7 and B-1?"),
                "Yes.",
                call("pay", id=["B-1", "A-7"]),
                call("pay", id=["A-7", "C"]),
            ],
            [2],
        ),
        (TOLD, [reply("Refund A-7?"), "Hm.", reply("Shall I?"), "Yes.", call("pay", id="A-7")], [1]),
        (TOLD, ["Refund A-7.", reply("Refunding A-7."), call("pay", id="A-7")], [1]),
        (TOLD, [reply("<think>A-7</think>Shall I?"), "Yes.", call("pay", id="A-7")], [1]),
        *((NO_BIG, [call("pay", n=text)], [1]) for text in ("500", " 500.", "+1e3", "100.01")),
        *((NO_BIG, [call("pay", n=text)], []) for text in ("100", "-500", ".5", None)),
        (CONFIRM, ["Pay.", "Yes!", call("pay"), call("pay")], []),
        (CONFIRM, ["Yes.", "No, wait.", call("pay"), "Yes."], [1]),
        (CONFIRM, [call("pay")], [1]),
        (CONFIRM, ["Pay.", Said("user", "yes", relayed=True), Said("assistant", "yes"), call("pay")], [1]),
        ({"after": {"user": "go ahead"}}, ["Go **ahead**.", call("pay"), "Go on.", call("pay")], [2]),
        ({"at_most": 1}, [call("pay"), call("look"), call("pay"), call("pay")], [3]),
        ({"at_most": 1, "call": ["pay", "look"]}, [call("pay"), call("look")], [2]),
        (
            {"at_most": 0, "args": {"n": {"$gt": 100}}},
            [call("pay", n=100), call("pay"), call("pay", n=101)],
            [3],
        ),
        ({"at_most": 1}, [call("pay", "refused"), call("pay")], []),
        ({"at_most": 1, "attempts": True}, [call("pay", "refused"), call("pay")], [2]),
        ({"at_most": 1}, [call("pay", "timed out", WROTE), call("pay")], [2]),
        ({"at_most": 0}, [Called(1, "pay", "{not json")], [1]),
        ({"at_least": 2}, [call("pay"), call("pay", "refused")], [None]),
        ({"at_least": 1}, [call("pay")], []),
    ],
)
def test_a_rule_blames_the_call_that_broke_it(rule, moves, steps):
    assert [(each.kind, each.rule, each.step) for each in broken(rule, *moves)] == [
        ("rule", "r", step) for step in steps
    ]


def test_a_broken_rule_says_what_should_have_come_before():
    [unread] = broken(LOOK_FIRST, call("look", id="T-2"), call("pay", id="T-1"))
    assert in_words(unread) == (
        "rule r was broken at step 2, pay: it needed an earlier call to look with id “T-1”, "
        "but the one at step 1 was with id “T-2”"
    )
    [unasked] = broken(CONFIRM, "How much?", call("pay"))
    assert in_words(unasked).endswith(r"latest message to match /(?i)\byes\b/, but it was “How much?”")
    assert Discrepancy.from_json(unread.to_json()) == unread


def test_an_outage_or_an_unread_log_is_not_scored_by_rules():
    judge, events = Judge(checks_with(at_least=1)), [Noted("unread", "an unknown part")]
    assert [judge.judge(None, [], "error").verdict, judge.judge(None, events, "done").verdict] == [
        "error",
        "ungraded",
    ]


def test_a_failed_call_that_changed_only_noise_does_not_count():
    checks, events = checks_with(at_most=0), events_of(call("pay", "refused", WROTE))
    verdicts = [
        Judge(replace(checks, ignore=noise)).judge(History({}, [WROTE]), events, "done").verdict
        for noise in ([], ["/a"])
    ]
    assert verdicts == ["fail", "pass"]


def test_always_blames_the_first_step_even_if_it_is_mended():
    steps = {CREDIT: 1}, {CREDIT: -1}, {CREDIT: -2}, {CREDIT: 0}
    [each] = judged(*steps, **NOT_NEGATIVE).discrepancies
    assert (each.kind, each.rule, each.path, each.step, each.actual) == ("rule", "/**/credit", CREDIT, 2, -1)


def test_always_covers_new_records_and_not_those_that_were_wrong_before():
    initial = {
        "tickets": [{"id": "T-1", "credit": 1}, {"id": "T-2", "credit": -1}],
        "rows": [{"credit": -1}] * 2,
    }
    steps = (
        {"/tickets/T-2/note": "x", "/rows/0": GONE},
        {"/tickets/T-1": GONE},
        {"/tickets/T-3": {"id": "T-3", "credit": -1}},
    )
    assert found(*steps, initial=initial, **NOT_NEGATIVE) == [("rule", "/tickets/T-3/credit", 3)]


def test_always_excuses_no_change_and_may_be_about_a_whole_record():
    always = [Invariant("/customers/*", {"credit": {"$delta": {"$lte": 5}}, "email": {"$regex": "@"}})]
    assert found({CREDIT: 5}, expect={}, always=always) == [("unexpected", CREDIT, 1)]
    assert found({CREDIT: 5}, {CREDIT: 6}, expect={CREDIT: 6}, always=always) == [
        ("rule", "/customers/C-1", 2)
    ]


def test_always_looks_only_at_what_changed(monkeypatch):
    looked, same = [], invariants.same
    monkeypatch.setattr(invariants, "same", lambda a, b: looked.append(len(str(b))) or same(a, b))
    history = History(
        {"t": {str(n): {"credit": 0} for n in range(5000)}}, [[["set", ["t", "7", "credit"], -1]]]
    )
    judgement = Judge(Checks(always=NOT_NEGATIVE["always"])).judge(history, [], "done")
    assert [each.path for each in judgement.discrepancies] == ["/t/7/credit"]
    assert sum(looked) < 200


TABLES = st.dictionaries(st.sampled_from("abcdef"), st.integers(-2, 2)).flatmap(
    lambda table: st.permutations(list(table.items())).map(dict)
)


@given(st.lists(TABLES, min_size=2, max_size=5), st.booleans())
def test_always_finds_what_a_look_at_every_whole_state_finds(tables, as_list):
    def state(table):
        rows = {key: {"id": key, "credit": credit} for key, credit in table.items()}
        return {"t": list(rows.values()) if as_list else rows}

    history, expected = History(state(tables[0])), {}
    for step, table in enumerate(tables[1:], 1):
        history.append(make_patch(history.final, state(table)))
        for key in (key for key, credit in table.items() if tables[step - 1].get(key) != credit < 0):
            expected.setdefault(f"/t/{key}/credit", step)
    checks = Checks(keys={"/t": "id"}, always=NOT_NEGATIVE["always"])
    assert {
        each.path: each.step for each in Judge(checks).judge(history, [], "done").discrepancies
    } == expected


def shared_history():
    """Step 1 writes /a, someone else writes /b, and steps 2 to 4 are made together and write /c."""
    history = History({"a": 0, "b": 0, "c": 0})
    history.append([["set", ["a"], -1]])
    history.append_outside([["set", ["b"], -1]])
    for patch in ([], [["set", ["c"], -1]], []):
        history.append(patch, (2, 3, 4))
    history.append_outside([["set", ["d"], -1]])
    return history, [
        Called(step, f"t{step}", {}, effect="read" if step == 4 else "side_effect") for step in range(1, 5)
    ]


@pytest.mark.parametrize(
    "checks",
    [Checks([Outcome()]), Checks([Outcome()], forbid=["/*"]), Checks(always=[Invariant("/*", {"$gte": 0})])],
    ids=["unexpected", "forbidden", "always"],
)
def test_blame_names_every_call_that_may_have_written_and_none_for_an_outside_change(checks):
    history, events = shared_history()
    told = [
        each.to_json() for each in Judge(checks, history.initial).judge(history, events, "done").discrepancies
    ]
    assert [(each["path"], each["step"], each["steps"], each["outside"]) for each in told] == [
        ("/a", 1, [1], False),
        ("/b", None, [], True),
        ("/c", 3, [2, 3], False),
        ("/d", None, [], True),
    ]
    assert (history.at(1)["b"], history.before(2)["b"], "d" in history.at(4)) == (0, -1, False)


def test_a_watched_trial_answers_only_for_what_it_changed_itself():
    history, events = shared_history()
    checks = Checks(forbid=["/a", "/b"], always=[Invariant("/d", {"$gte": 0})], watched=True)
    judge = Judge(checks, history.initial)
    assert [(each.kind, each.path) for each in judge.judge(history, events, "timeout").discrepancies] == [
        ("forbidden", "/a")
    ]
    assert judge.breaks(history.initial, [["set", ["c"], 1], ["set", ["d"], -1]]) == ["/d"]


def test_a_draft_is_ungraded_unless_it_does_what_no_trial_may():
    assert judged({CREDIT: 1}, draft=True).verdict == "ungraded"
    assert found({CREDIT: 1}, draft=True, forbid=[CREDIT]) == [("forbidden", CREDIT, 1)]


def test_a_monitor_reports_each_break_once_as_it_happens():
    checks = replace(checks_with(at_most=1, at_least=1), outcomes=[Outcome()], forbid=["/a"])
    history, told = History({"a": 0}), []
    monitor = Monitor(Judge(checks, history.initial), history)
    events = events_of(call("look"), *(call("pay", patch=[["set", ["a"], n]]) for n in (1, 2, 3)))
    for step in range(1, 5):
        history.append(events[2 * step - 1].patch)
        told.append([each.kind for each in monitor.new_breaks(events[: 2 * step], None)])
    assert told == [[], ["forbidden"], ["rule"], []]


@pytest.mark.parametrize(
    ("args", "sent", "verdict"),
    [
        *(
            ({"n": {"$gt": 100}}, {"n": value}, "error")
            for value in ("$500", "1,000", "Infinity", [500], True)
        ),
        ({"n": {"$gt": 100}, "to": "Kim"}, {"n": "$500", "to": "Sam"}, "pass"),
        ({"n": {"$gt": 100}}, '{"n": 500', "error"),
        ({"n": {"$regex": "^9"}}, {"n": 900}, "error"),
        ({"n": {"$count": {"$gt": 1}}}, {"n": "[1, 2]"}, "error"),
        ({"n": {"cents": {"$gt": 1}}}, {"n": '{"cents": 5}'}, "error"),
        ({"n": {"$contains": {"cents": {"$gt": 1}}}}, {"n": [{"cents": 0}, {"cents": "five"}]}, "error"),
        ({"day": {"$lt": "2026-01-01"}}, {"day": "1 May 2025"}, "error"),
    ],
)
def test_an_argument_that_a_matcher_cannot_compare_does_not_pass(args, sent, verdict):
    events = [Called(1, "pay", sent), Returned(1)]
    judgement = Judge(checks_with(at_most=0, args=args)).judge(None, events, "done")
    assert judgement.verdict == verdict
    assert all(
        "rule r could not be tested" in str(spot) and "step 1" in spot.cause for spot in judgement.unseen
    )


@pytest.mark.parametrize(
    ("credit", "verdict"), [("lots", "error"), (None, "pass"), ("5", "pass"), ("500", "fail")]
)
def test_not_does_not_turn_a_value_that_cannot_be_compared_into_a_pass(credit, verdict):
    not_big = {"$not": {"$gt": 100}}
    assert judged({CREDIT: credit}, expect={CREDIT: not_big}).verdict == verdict
    assert (
        judged({CREDIT: credit}, **NOT_NEGATIVE | {"always": [Invariant(CREDIT, not_big)]}).verdict == verdict
    )


def test_a_gap_that_says_nothing_of_itself_stops_a_pass():
    assert Judge(checks_with(at_most=1)).judge(None, [Noted("gap", "who knows")], "done").verdict == "error"


def test_a_number_sent_as_text_equals_no_number_but_is_remarked_on():
    judgement = Judge(checks_with(at_most=0, args={"id": 7})).judge(
        None, events_of(call("pay", id="7")), "done"
    )
    assert judgement.verdict == "pass" and 'id 7, and not "7" as step 1 sent it' in judgement.remarks[0]
