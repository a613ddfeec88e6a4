"""Steps of an agent whose model writes its calls as text or code."""

import json
import random

import pytest

from recorder.messages.written import tools_in_prompt, written_calls, written_results
from tests.agents.desk import HOLD, blame, steps
from tests.agents.test_watch import watch
from tests.model_server import Answer
from tests.trial.shop import kinds, said

STATUS = "/desk/T-1.json/status"
PYTHON = "".join(
    f'def {signature} -> string:\n    """Does it."""\n'
    for signature in (
        "get_ticket(ticket: string)",
        "set_status(ticket: string, status: string)",
        "send_mail(text: string)",
        "final_answer(answer: any)",
    )
)
LOOP = """
def converse(system, act, **options):
    chat = Chat(system=system, **options)
    while chat.ask() == [] and (result := act(chat.text)) is not None:
        chat.messages.append({"role": "assistant", "content": chat.text})
        chat.messages.append({"role": "user", "content": f"Observation: {result}"})
    print("Done.")
def run_code(code):
    exec(code.partition("<code>")[2], {**TOOLS, "final_answer": str})
    return None if "final_answer" in code else "ran"
def run_json(text):
    call = json.loads(text) if text.startswith("{") else None
    return call and TOOLS[call["tool"]](**call["args"])
"""
CODE_AGENT = f"{LOOP}converse({PYTHON!r}, run_code)"
NAMES = "You have get_ticket, set_status and send_mail."


def read(text, prompt=NAMES):
    found = written_calls(text, prompt, tools_in_prompt(prompt))
    return [(each.call.name, json.loads(each.call.arguments)) for each in found]


def code(*blocks):
    return [Answer(f"Thought: Next.\n<code>{block}") for block in blocks]


def as_json(tool, **args):
    return Answer(json.dumps({"tool": tool, "args": args}))


@pytest.mark.parametrize(
    "text",
    [
        'Thought: Hm.\nAction: send_mail\nAction Input: {"text": "Hi {you}"}\nObservation: made up',
        "Thought: Hm.\r\nAction: send_mail\r\nAction Input: {'text': 'Hi {you}'}",
        'Action:\n```json\n{"action": "send_mail", "action_input": {"text": "Hi {you}"}}\n```',
        '[[ ## next_tool_name ## ]]\nsend_mail\n\n[[ ## next_tool_args ## ]]\n{"text": "Hi {you}"}',
        '{"next_thought": "{", "next_tool_name": "send_mail", "next_tool_args": {"text": "Hi {you}"}}',
        '{ <tool_call>{"name": "send_mail", "arguments": "{\\"text\\": \\"Hi {you}\\"}"}</tool_call>',
    ],
)
def test_the_usual_ways_to_write_a_call(text):
    assert read(text) == [("send_mail", {"text": "Hi {you}"})]
    assert read(text, prompt="You have no tools.") == []


@pytest.mark.parametrize(
    ("block", "calls"),
    [
        (
            "t = 'T-1'\nsend_mail(get_ticket(t))",
            [("get_ticket", {"ticket": "T-1"}), ("send_mail", {"text": {"code": "get_ticket(t)"}})],
        ),
        ("t = 'a'\nt += 'b'\nsend_mail(t)", [("send_mail", {"text": {"code": "t"}})]),
        ("final_answer('Done.')", []),
        ("send_mail(", []),
        *(
            (each, [("python", {"code": each})])
            for each in (
                "for t in 'ab': send_mail(t)",
                "ok and send_mail('a')",
                "list(map(send_mail, 'ab'))",
                "send_mail(**a)",
                "open('f', 'w')",
            )
        ),
    ],
)
def test_code_gives_its_calls_only_where_it_shows_them(block, calls):
    for text in (f"<code>{block}", f"```py\n{block}\n```", json.dumps({"thought": "", "code": block})):
        assert read(text, PYTHON) == calls


def test_no_text_breaks_the_reader():
    chance = random.Random(0)
    pieces = [
        *"{}[]()'\"\n\\:,\0",
        "<code>",
        "send_mail",
        "Action: ",
        "Action Input: ",
        '"tool"',
        '"args"',
        "1e999",
        '{"tool_call_results": 3}',
        "b'a'",
    ]
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=chance.randrange(20)))
        calls = [
            each.call
            for prompt in (NAMES, PYTHON)
            for each in written_calls(text, prompt, tools_in_prompt(prompt))
        ]
        assert len(written_results(calls, [text])) == len(calls)
    assert read("{" * 100_000) == read("<code>" + "(" * 100_000, PYTHON) == read('{"a":' * 100_000) == []


def test_a_call_beside_the_final_answer_is_a_step(desk):
    trial = desk.run(
        code("get_ticket('T-1')", "set_status('T-1', 'closed')\nfinal_answer('Done.')"), CODE_AGENT
    )
    assert steps(trial) == [("get_ticket", []), ("set_status", [STATUS])]
    assert trial["steps"][0]["result"] == "ran" and blame(trial) == [("wrong", 2, [2])]


@pytest.mark.parametrize(
    ("rule", "traced", "verdict"),
    [
        ({"call": "get_ticket", "at_most": 1}, False, "error"),
        ({"call": "get_ticket", "at_most": 1}, True, "fail"),
        ({"call": "set_status", "after": {"call": "get_ticket"}}, False, "error"),
        ({"call": "set_status", "args": {"status": "on_hold"}, "at_most": 0}, False, "error"),
        ({"call": "set_status", "args": {"status": "on_hold"}, "at_most": 0}, True, "fail"),
        ({"call": "set_status", "args": {"ticket": "T-1"}, "at_most": 0}, False, "fail"),
        ({"call": "send_mail", "at_most": 0}, False, "pass"),
    ],
)
def test_a_rule_is_judged_only_on_what_the_code_shows(desk, rule, traced, verdict):
    desk.write({"rules": [{"id": "r", **rule}]})
    tracing = (
        "from trialscope import traced\nTOOLS.update({name: traced(tool) for name, tool in TOOLS.items()})"
    )
    script = code(
        "for t in 'T-1', 'T-2': get_ticket(t)", "set_status('T-1', 'on_' + 'hold')", "final_answer(1)"
    )
    trial = desk.run(script, tracing * traced + CODE_AGENT, code=int(verdict == "error"))
    assert trial["verdict"] == verdict and ("@traced" in (trial["error"] or "")) == (verdict == "error")


def test_a_sub_agents_last_call_shares_no_blame_with_later_ones(desk):
    desk.write(allow=["/desk/mail-1.txt"])
    inner = f"converse({PYTHON + 'You mail.'!r}, run_code, prompt=ticket)"
    source = f"{LOOP}TOOLS['get_ticket'] = lambda ticket: {inner}\nconverse({PYTHON!r}, run_code)"
    script = code(
        "get_ticket('Mail.')",
        "final_answer(send_mail('Hi'))",
        "set_status('T-1', 'closed')",
        "final_answer(1)",
    )
    trial = desk.run(script, source)
    assert [tool for tool, _ in steps(trial)] == ["send_mail", "get_ticket", "set_status"]
    assert blame(trial) == [("wrong", 3, [3])]


def test_text_that_only_looks_like_a_call_is_no_step(desk):
    script = [as_json("get_ticket", ticket="T-1"), as_json("send_mail", text="Hi")]
    trial = desk.run(
        script, f"{LOOP}converse({NAMES!r}, lambda text: None if 'mail' in text else run_json(text))"
    )
    assert [(step["tool"], step["result"]) for step in trial["steps"]] == [
        ("get_ticket", "{'status': 'open'}")
    ]


def test_what_ran_after_a_reply_in_no_known_form_is_a_step_but_not_what_followed_the_last(desk):
    act = "lambda text: None if text == 'END' else TOOLS[text.split()[0]](*text.split()[1:])"
    script = [Answer("get_ticket T-1"), Answer("set_status T-1 closed"), Answer("END")]
    trial = desk.run(script, f"{LOOP}converse('', {act})\nsend_mail('A transcript.')")
    assert steps(trial) == [("text", [STATUS])] and trial["steps"][0]["args"] == {
        "text": "set_status T-1 closed"
    }
    assert blame(trial) == [("wrong", 1, [1]), ("unexpected", None, [])]


@pytest.mark.parametrize("offers_tools", [False, True])
def test_what_a_framework_stores_between_a_router_and_its_agent_is_no_step(desk, offers_tools):
    desk.write(
        {
            "allow" if offers_tools else "ignore": ["/desk/mail-1.txt"],
            "rules": [{"id": "r", "call": "set_status", "at_most": 1}],
        }
    )
    source = f"""
        Chat(system="You route.").run()
        send_mail("A checkpoint.")
        chat = Chat()
        chat.fields = {{"tools": [{{"function": {{"name": "set_status"}}}}] * {offers_tools}}}
        chat.run()
    """
    trial = desk.run([Answer("tickets"), Answer(calls=[HOLD]), Answer("Done.")], source)
    assert (trial["verdict"], steps(trial)) == ("pass", [("set_status", [STATUS])])


def test_a_watch_follows_such_calls_and_takes_no_result_for_the_users_word(desk):
    script = [as_json("get_ticket", ticket="T-1"), as_json("send_mail", text="Hi"), Answer("Done.")]
    confirm = {"rules": [{"id": "r", "call": "send_mail", "after": {"user": "open"}}]}
    (trial,) = watch(
        desk, f"{LOOP}converse({NAMES!r}, run_json, prompt='Mail me.')", checks=confirm, script=script
    )
    assert steps(trial) == [("get_ticket", []), ("send_mail", ["/desk/mail-1.txt"])] and kinds(trial) == [
        "rule"
    ]
    assert [text for role, text in said(trial) if role == "user"] == ["Mail me."]
