"""The suite's own agent: a command, or a chat service that is spoken to over HTTP."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from recorder.agents.program import agent as program
from tests.model_server import Answer, Fault, ModelServer

PYTHON = f"{shlex.quote(sys.executable)} -S"
SERVICE = f"{PYTHON} {shlex.quote(str(Path(__file__).with_name('chat_service.py')))}"
CHAT = {
    "service": "app",
    "start": {
        "path": "/sessions",
        "json": {"email": "${CUSTOMER}"},
        "keep": {"SESSION": "/id", "N": "/number"},
    },
    "send": {
        "path": "/sessions/${SESSION}/messages",
        "headers": {"x-session": "number ${N}"},
        "json": {"text": "${TRIALSCOPE_PROMPT}", "number": "${N}"},
        "reply": "/reply",
    },
}


def write_suite(*prompts, agent=CHAT, file="suite.yaml", **task):
    environment = {"kind": "observed", "observe": {"/heard": {"files": "${TRIAL_DIR}"}}}
    if isinstance(agent, dict):
        environment["services"] = {"app": {"command": SERVICE + " ${TRIAL_APP_PORT}"}}
    each = {"env": {"CUSTOMER": "ann"}, "expect": {}, "allow": ["/heard"], "says": ["It is done"], **task}
    tasks = [{"id": str(number), "prompt": prompt, **each} for number, prompt in enumerate(prompts)]
    suite = {"environment": environment, "agent": agent, "settle": {"quiet": 0.01}, "tasks": tasks}
    Path(file).write_text(json.dumps(suite, indent=1))
    return file


def trials_of(cli, *arguments, code=0):
    cli("run", *arguments, code=code)
    return [cli.json("show", trial["id"]) for trial in cli.json("trials")]


def test_a_conversation_keeps_its_session_and_its_words_stay_values(cli, monkeypatch):
    monkeypatch.setenv("CUSTOMER", "not this one")
    awkward = 'Say "${CUSTOMER}", {"a": 1}\nand \\ é.'
    (trial,) = trials_of(cli, write_suite(awkward, user={"turns": ["Yes."]}))
    assert [message["text"] for message in trial["messages"]] == [
        awkward,
        "It is done.",
        "Yes.",
        "It is done.",
    ]
    assert (trial["verdict"], trial["model"]) == ("pass", "agent/app")
    same = {"number": 7, "cookie": "who=ann", "header": "number 7"}
    heard = {"1.json": {"text": awkward, **same}, "2.json": {"text": "Yes.", **same}}
    assert cli.json("state", trial["id"])["heard"] == heard


def test_the_parts_of_a_stream_are_joined(cli):
    trials = trials_of(cli, write_suite("events", "lines"))
    assert [trial["messages"][-1]["text"] for trial in trials] == ["It is done."] * 2


def test_a_service_that_fails_to_answer_has_crashed_and_is_not_asked_again(cli):
    failed, dropped, exited = trials = trials_of(cli, write_suite("fail", "drop", "exit"))
    assert [(trial["verdict"], trial["end"]) for trial in trials] == [("fail", "crashed")] * 3
    assert [list(cli.json("state", trial["id"])["heard"]) for trial in trials] == [["1.json"]] * 3
    assert "HTTP 500" in failed["error"] and "KeyError: 'order'" in cli("show", failed["id"]).out
    assert "dropped the connection" in dropped["error"]
    assert "exited with code 3: MemoryError" in exited["error"]


@pytest.mark.parametrize(("reply", "verdict"), [(Answer("It is done."), "pass"), (Fault(503), "error")])
def test_the_service_reaches_its_model_through_the_relay_and_an_outage_is_no_crash(cli, reply, verdict):
    with ModelServer([reply]) as model:
        (trial,) = trials_of(cli, write_suite("ask"), "--base-url", model.url, code=int(verdict == "error"))
    assert (trial["verdict"], len(model.requests)) == (verdict, 1)


@pytest.mark.parametrize(
    ("prompt", "send", "advice"),
    [("elsewhere", {}, "`agent.send.reply`"), ("Hello.", {"path": "/chat"}, "HTTP 404: no such route")],
)
def test_a_mistake_in_the_request_is_an_error_and_not_the_agents_failure(cli, prompt, send, advice):
    (trial,) = trials_of(cli, write_suite(prompt, agent={**CHAT, "send": CHAT["send"] | send}), code=1)
    assert trial["verdict"] == "error" and advice in trial["error"]


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ({**CHAT, "service": "ap"}, "did you mean 'app'?"),
        ({**CHAT, "url": "http://127.0.0.1"}, "either service or url"),
        ({**CHAT, "send": {"reply": "reply"}}, "line"),
        ({**CHAT, "send": {"path": "/${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE is not set"),
        (None, "give either --model or --agent"),
    ],
)
def test_a_wrong_agent_is_refused(cli, agent, cause):
    assert cause in cli("run", write_suite("Hello.", agent=agent), code=2).err


def test_a_command_runs_in_the_suites_folder_unless_the_run_names_another(cli):
    Path("shop").mkdir()
    Path("shop/agent.py").write_text("import os; print('It is done,', os.environ['CUSTOMER'])")
    suite = write_suite("Hello.", agent=f"{PYTHON} agent.py", file="shop/suite.yaml")
    assert trials_of(cli, suite)[0]["messages"][-1]["text"] == "It is done, ann"
    assert trials_of(cli, suite, "--agent", "echo No.")[0]["messages"][-1]["text"] == "No."


@pytest.mark.parametrize(("patience", "timeout"), [(1, 60), (100, 2.5)])
def test_a_program_that_only_listens_is_said_to_be_a_service(cli, monkeypatch, patience, timeout):
    monkeypatch.setattr(program, "_SERVICE_SECONDS", patience)
    (trial,) = trials_of(cli, write_suite("Hello.", agent=f"{SERVICE} 0"), "--timeout", timeout, code=1)
    assert trial["verdict"] == "error"
    assert "looks like a service" in trial["error"] and "init --service" in trial["error"]


def test_init_writes_a_suite_for_a_service_and_its_worker(cli):
    shutil.copy(Path(__file__).with_name("chat_service.py"), "chat.py")
    cli("init", "--service", f"{PYTHON} chat.py --port 8000", "--worker", "sleep 60", "--prompt", "Hello.")
    written = Path("suite.yaml").read_text()
    assert "--port ${TRIAL_APP_PORT}" in written
    request = 'path: /sessions/a%2Fb%3F/messages, json: {text: "'
    Path("suite.yaml").write_text(written.replace('path: /chat, json: {message: "', request))
    (trial,) = trials_of(cli, "suite.yaml")
    assert (trial["verdict"], trial["messages"][-1]["text"]) == ("ungraded", "It is done.")
    assert cli.json("state", trial["id"])["mail"] == {}
