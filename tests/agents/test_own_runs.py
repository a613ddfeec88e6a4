"""What a run offers around an agent with its own tools: breakpoints, Azure, workers and cleaning up."""

import os
import shlex
import signal
from pathlib import Path

import pytest
from sqlalchemy import make_url

from tests.agents.desk import CLOSE, HOLD, MAIL, LenientServer, steps
from tests.agents.test_cleanup import eventually
from tests.model_server import Answer, ByTurn
from tests.processes import spawned
from tests.trial.shop import notes

DONE = Answer("Done.")
REPORTING = """
    from trialscope import traced
    try: traced(send_mail)("Sorry.")
    except Exception as error: print(error)
"""


def decided(desk, script, source, *decision):
    """Answers the held call, which must not have run by then."""

    def held():
        ran = desk.cli("steer", "--json", code=None)
        return ran.code == 0 and desk.cli.json("steer")["held"]

    with LenientServer(script) as server:
        agent = desk.command("Path('where').write_text(str(DESK))\n" + source)
        with spawned(
            "run", "suite.yaml", "--agent", agent, "--base-url", server.url, "--break-on", "send_mail"
        ) as run:
            eventually(held)
            (call,) = held()
            assert (call["tool"], call["args"]) == ("send_mail", MAIL.arguments)
            assert sorted(os.listdir(Path("where").read_text())) == ["T-1.json", "T-2.json"]
            desk.cli("steer", *decision, call["trial"])
            assert run.wait() == 0
    return desk.cli.json("show", call["trial"])


@pytest.mark.parametrize("stream", [False, True])
def test_a_breakpoint_holds_the_reply_until_it_is_approved(desk, stream):
    trial = decided(desk, [Answer(calls=[MAIL]), DONE], f"Chat(stream={stream}).run()", "--approve")
    assert steps(trial) == [("send_mail", ["/desk/mail-1.txt"])] and "approved" in notes(trial, "approved")[0]


def test_a_refused_reply_hands_off_and_a_refused_traced_call_raises(desk):
    refusal = ("--reason", "not today", "--refuse")
    trial = decided(desk, [Answer(calls=[HOLD, MAIL])], "Chat().run()", *refusal)
    assert (trial["end"], steps(trial)) == ("handed_off", [("send_mail", [])])
    trial = decided(desk, [], REPORTING.replace("\n    ", "\n"), *refusal)
    assert (trial["end"], steps(trial)) == ("done", [("send_mail", [])])
    assert "refused this call: not today" in trial["messages"][-1]["text"]


def test_an_azure_client_goes_through_the_relay(desk, monkeypatch):
    monkeypatch.setattr("tests.model_server._APIS", {"/openai/deployments/d/chat/completions": "openai"})
    source = """
        import openai
        client = openai.AzureOpenAI(api_key="none", api_version="2024-10-21")
        client.chat.completions.create(model="d", messages=[{"role": "user", "content": "hello"}])
    """
    with LenientServer([Answer(calls=[CLOSE])]) as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("/v1"))
        report = desk.cli.json("run", "suite.yaml", "--agent", desk.command(source).replace(" -S ", " "))
    assert report["input_tokens"] == 100 and steps(desk.cli.json("show", "desk/late/1")) == [
        ("set_status", [])
    ]


def test_workers_record_such_an_agent(desk):
    pytest.importorskip("distributed")
    desk.run(ByTurn([Answer(calls=[HOLD]), DONE]), "Chat().run()", "--workers", 1, "--repeats", 2)
    assert [(trial["verdict"]) for trial in desk.cli.json("trials")] == ["pass", "pass"]
    assert steps(desk.cli.json("show", "desk/late/2")) == [("set_status", ["/desk/T-1.json/status"])]


def test_a_killed_run_leaves_no_conversation_file_and_says_what_was_in_flight(desk):
    source = """
        import time
        calls = Chat().ask()
        if not Path("file").exists():
            Path("file").write_text(os.environ["TRIALSCOPE_MESSAGES"])
            time.sleep(100)
    """
    with LenientServer(lambda _: Answer(calls=[MAIL])) as server:
        with spawned("run", "suite.yaml", "--agent", desk.command(source), "--base-url", server.url) as run:
            eventually(lambda: Path("file").exists() and Path("file").read_text())
            file = Path(Path("file").read_text())
            assert "T-1 is late" in file.read_text()
            run.signal(signal.SIGKILL)
        eventually(lambda: not file.exists())
        (killed,) = desk.cli.json("trials")
        desk.cli("resume")
    assert "had asked for send_mail" in notes(desk.cli.json("show", killed["id"]), "gap")[0]
    assert steps(desk.cli.json("show", killed["id"])) == [("send_mail", [])]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("traced", [False, True])
def test_a_run_that_is_stopped_during_a_forbidden_call_keeps_it(desk, how, traced):
    desk.write({"forbid": ["/desk/mail-1.txt"]})
    source = f"""
        import time
        from trialscope import traced
        def send_mail(text):
            TOOLS["send_mail"](text), Path("sent").touch(), time.sleep(100)
        traced(send_mail)("Sorry.") if {traced} else send_mail(**Chat().ask()[0][2])
    """
    with LenientServer([Answer(calls=[MAIL, HOLD])]) as server:
        with spawned("run", "suite.yaml", "--agent", desk.command(source), "--base-url", server.url) as run:
            eventually(Path("sent").exists)
            run.signal(how)
            run.wait()
        eventually(lambda: desk.cli.json("trials")[0]["verdict"] != "running")
    trial = desk.cli.json("show", "desk/late/1")
    assert trial["verdict"] == ("fail" if how == signal.SIGINT else "interrupted")
    assert (trial["steps"][0]["tool"], trial["steps"][0]["args"]) == ("send_mail", MAIL.arguments)
    assert len(trial["steps"]) == (1 if traced else 2) and "send_mail" in desk.cli("show", trial["id"]).out
    desk.cli("export", "--format", "html", "-o", "report.html")


def test_run_takes_the_tasks_with_a_tag(shop):
    tasks = [{"id": name, "prompt": "Hi.", "expect": {}, "tags": [name[0]]} for name in ("a1", "a2", "b1")]
    shop.write(suite={"tasks": tasks})
    run = ("run", "suite.yaml", "--model", "scripted/noop", "--tag")
    shop.cli(*run, "a")
    assert [trial["task"] for trial in shop.cli.json("trials")] == ["a1", "a2"]
    assert "no task with the tag 'c'" in shop.cli(*run, "c", code=2).err
    assert "both --task and --tag" in shop.cli(*run, "a", "--task", "b1", code=2).err


def test_the_hint_to_resume_can_be_pasted_and_shows_no_password(shop, postgres_url, monkeypatch):
    def hint(store):
        with LenientServer([]) as closed:
            pass
        model = ("--model", "openai/m", "--base-url", closed.url, "--retries", 0)
        return shop.cli("run", "suite.yaml", *model, "--store", store, code=1).err.rpartition("with: ")[2]

    url = make_url(postgres_url)
    secret = url.set(password=url.password or "s3cret-word").render_as_string(hide_password=False)
    pasted = shlex.split(hint(secret), comments=True)
    assert pasted[:4] == ["trialscope", "resume", "shop", "--store"]
    assert make_url(pasted[4]) == url._replace(password=None)
    monkeypatch.setenv("TEAM_STORE", secret)
    assert hint(secret).strip() == 'trialscope resume shop-2 --store "$TEAM_STORE"'
