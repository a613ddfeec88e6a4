import json
import shlex
import sys

import pytest

from recorder.agents.program import process
from recorder.records import settings
from tests.trial.shop import ORDER, kinds, notes, said


def test_a_program_gets_the_prompt_and_the_tools_and_its_stdout_is_the_reply(shop):
    shop.write(says=["ordered"])
    trial = shop.program("""
        tools = {tool["name"]: tool for tool in json.load(urlopen(TOOLS))}
        assert tools["create_order"]["parameters"]["required"] == ["item"]
        assert tools["create_order"]["description"] == "Order an item."
        assert TOOLS.startswith("http://127.0.0.1:") and sys.stdin.read() == ""
        assert call("create_order", item="lamp") == {"result": {"id": "O-1"}, "error": None}
        print("chatter", file=sys.stderr)
        print("Ordered.", os.environ["TRIALSCOPE_SYSTEM"], os.environ["TRIALSCOPE_PROMPT"])
    """)
    assert (trial["verdict"], trial["end"]) == ("pass", "done")
    assert said(trial)[-1] == ("assistant", "Ordered. You run a shop. One lamp, please.")
    assert trial["steps"][0]["changes"][0]["path"] == "/orders/O-1"
    assert shop.report["model"].startswith("agent/") and shop.report["model"].endswith("agent.py")


def test_the_official_mcp_client_calls_the_tools_on_the_old_protocol_and_the_new(shop):
    shop.write(expect={"/orders": {"$count": 2}})
    trial = shop.program("""
        import asyncio
        from mcp import Client

        async def main():
            for mode in ("legacy", "auto"):
                async with Client(os.environ["TRIALSCOPE_MCP_URL"], mode=mode) as client:
                    assert len((await client.list_tools()).tools) == 3
                    done = await client.call_tool("create_order", {"item": mode})
                    assert not done.is_error and "O-" in done.content[0].text
                    for tool in ("set_owner", "teleport"):
                        assert (await client.call_tool(tool, {"name": ""})).is_error

        asyncio.run(main())
    """)
    assert trial["verdict"] == "pass", trial["notes"]
    assert [step["tool"] for step in trial["steps"]] == ["create_order", "set_owner", "teleport"] * 2


def test_mistakes_over_http_are_recorded_and_answered_as_tool_errors(shop):
    trial = shop.program("""
        for tool, body in [("create_order", b'{"item":'), ("create_order", b"[1]"), ("nope", b"{}"),
                           ("create_order", b'{"item": NaN}'), ("create_order", b"\\xff")]:
            assert json.loads(post(f"{TOOLS}/{tool}", body))["error"]
        assert json.loads(post(f"{TOOLS}/list_orders", b"")) == {"result": {}, "error": None}
        try:
            urlopen(f"{TOOLS}/create_order")
        except HTTPError as error:
            print(error.code)
    """)
    assert (trial["end"], len(trial["steps"]), said(trial)[-1][1]) == ("done", 6, "405")
    assert shop.sent == ["list_orders"]


def test_each_trial_has_its_own_secret_which_dies_with_it(shop):
    trial = shop.program(
        """
        if os.path.exists("url"):
            earlier = open("url").read()
            assert earlier != TOOLS
            for url in (earlier + "/create_order", earlier.removesuffix("tools") + "mcp"):
                try:
                    post(url, {"item": "lamp"})
                except HTTPError as error:
                    assert error.code == 404
                else:
                    sys.exit("an ended trial answered")
        open("url", "w").write(TOOLS)
        call("create_order", item="lamp")
        print(TOOLS)
        """,
        *("--repeats", 2, "--concurrency", 1),
    )
    assert shop.report["passed"] == 2 and shop.sent == ["create_order"] * 2
    assert said(trial)[-1][1].endswith("/[secret]/tools")


def test_trials_at_once_and_calls_at_once_keep_their_changes_apart(shop):
    shop.write(expect={"/orders": {"$count": 5}})
    trial = shop.program(
        """
        from concurrent.futures import ThreadPoolExecutor
        list(ThreadPoolExecutor(5).map(lambda n: call("create_order", item=str(n)), range(5)))
        """,
        *("--repeats", 6),
    )
    assert shop.report["passed"] == 6
    assert all([change["after"] for change in s["changes"]] == [s["args"]] for s in trial["steps"])


def test_it_starts_once_a_turn_with_the_conversation_so_far(shop):
    shop.write(user={"turns": ["Thanks\u0000 ☃"]})
    trial = shop.program("""
        messages = json.load(open(os.environ["TRIALSCOPE_MESSAGES"]))
        if len(messages) == 1:
            call("create_order", item="lamp")
            print("Ordered.")
        else:
            print(json.dumps([os.environ["TRIALSCOPE_PROMPT"], messages]))
    """)
    prompt, messages = json.loads(said(trial)[-1][1])
    step = {"step": 1, **ORDER, "result": {"id": "O-1"}, "error": None}
    assert prompt == "Thanks\ufffd ☃" and trial["verdict"] == "pass"
    assert messages == [
        {"role": "user", "text": "One lamp, please."},
        {"role": "assistant", "text": "Ordered.", "steps": [step]},
        {"role": "user", "text": "Thanks\u0000 ☃"},
    ]


def test_a_fork_tells_the_program_which_steps_were_kept(shop):
    parent = shop.script(ORDER, ORDER)
    command = shop.command("print(len(json.load(open(os.environ['TRIALSCOPE_MESSAGES']))[-1]['steps']))")
    shop.cli("fork", parent["id"], "--step", 1, "--agent", command, "--name", "fork")
    trial = shop.cli.json("show", "fork/lamp/1")
    assert (trial["verdict"], said(trial)[-1][1]) == ("pass", "1")


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("raise KeyError('lamp')", "exited with code 1: KeyError: 'lamp'"),
        ("os.abort()", "killed by signal 6"),
    ],
)
def test_a_crash_fails_even_with_the_right_state_and_keeps_the_end_of_stderr(shop, ending, cause):
    trial = shop.program(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        call("create_order", item="lamp")
        print("noise\\n" * 100_000 + "last words", file=sys.stderr, flush=True)
        {ending}
    """)
    assert (trial["verdict"], trial["end"], kinds(trial)) == ("fail", "crashed", ["unfinished"])
    assert cause in trial["error"]
    [tail] = notes(trial, "info")
    assert "last words" in tail and len(tail) < 2100


@pytest.mark.parametrize(
    "command",
    [
        *("no-such-agent", "./missing.sh", "./plain.txt", "./no-first-line", "./bad-first-line", "'unclosed"),
        *(" ", "A=1 no-such-agent", "no-such-agent | cat", "echo $(", "true 'x && y"),
    ],
)
def test_a_command_that_cannot_start_is_bad_input_and_leaves_no_run(shop, command):
    shop.script(ORDER)
    (shop.folder / "plain.txt").write_text("text")
    for name, text in {"no-first-line": "echo hello", "bad-first-line": "#!/no/such/python\n"}.items():
        (shop.folder / name).write_text(text)
        (shop.folder / name).chmod(0o755)
    ran = shop.cli("run", "suite.yaml", "--agent", command, code=2)
    assert ran.err.strip().splitlines()[-1].startswith("error: the agent cannot be started")
    assert len(shop.cli.json("runs")) == 1


def test_shell_syntax_works(shop):
    trial = shop.run("--agent", "cd . && WORD=hi sh -c 'echo \"$WORD $TRIALSCOPE_PROMPT\"' | tr a-z A-Z")
    assert said(trial)[-1] == ("assistant", "HI ONE LAMP, PLEASE.")


def test_a_command_may_start_with_a_word_of_the_shells_own(shop):
    assert said(shop.run("--agent", "exec echo hi"))[-1] == ("assistant", "hi")
    assert shop.run("--agent", "exit 3")["end"] == "crashed"


def test_a_run_says_once_why_its_agent_crashes(shop):
    ran = shop.cli("run", "suite.yaml", "--agent", shop.command("import no_such_sdk"), "--repeats", 2)
    assert ran.err.count("crashed: the agent exited with code 1: ModuleNotFoundError") == 1


def test_a_prompt_too_long_for_a_variable_is_not_the_agents_failure(shop):
    shop.write(prompt="x" * 3_000_000)
    trial = shop.run("--agent", "true", code=1)
    assert trial["verdict"] == "error" and "too long" in trial["error"]


def test_endless_output_ends_the_trial(shop, monkeypatch):
    monkeypatch.setattr(process, "TOOL_RESULT_BYTES", 2**20)
    assert shop.run("--agent", "yes")["end"] == "truncated"


def test_a_program_has_a_timeout_by_default(shop, monkeypatch):
    monkeypatch.setattr(settings, "DEFAULT_PROGRAM_TIMEOUT", 0.2)
    assert shop.run("--agent", "sleep 60")["end"] == "timeout"


def test_keys_in_the_command_and_the_output_are_never_stored(shop, monkeypatch):
    from_variable, typed, loaded = "variable-0123456789", "typed-0123456789", "sk-loaded-0123456789abcdef"
    monkeypatch.setenv("ACME_API_KEY", from_variable)
    command = shop.command(f"""
        open("args", "a").write(" ".join(sys.argv[1:]) + "\\n")
        print(sys.argv, os.environ["ACME_API_KEY"], "{loaded}")
        sys.exit(f"refused {{sys.argv}}")
    """)
    ran = shop.cli("run", "suite.yaml", "--agent", f"{command} {from_variable} --token={typed}")
    shown = ran.out + ran.err + shop.cli("show", "shop/lamp/1").out + shop.stored_text()
    assert "[key:ACME_API_KEY] --token=[key:TRIALSCOPE_KEY_1]" in shown
    assert not any(key in shown for key in (from_variable, typed, loaded))

    assert "set TRIALSCOPE_KEY_1" in shop.cli("fork", "shop/lamp/1", "--step", 0, code=2).err
    monkeypatch.setenv("TRIALSCOPE_KEY_1", typed)
    shop.cli("fork", "shop/lamp/1", "--step", 0)
    assert (shop.folder / "args").read_text() == f"{from_variable} --token={typed}\n" * 2


@pytest.mark.parametrize(
    "flags",
    [
        ("--model", "scripted/noop", "--relay"),
        ("--agent", "true", "--max-tokens", 5),
        ("--agent", "true", "--option", "temperature=0"),
        ("--agent", "true", "--relay", "--base-url", "nowhere"),
    ],
)
def test_a_flag_that_could_not_work_is_refused(shop, flags):
    assert shop.cli("run", "suite.yaml", *flags, code=2).err.startswith("error: ")
    assert not (shop.folder / "trialscope.db").exists()


def test_base_url_reaches_the_program_without_the_relay(shop):
    show = shlex.join([sys.executable, "-c", "import os; print(os.environ['OPENAI_BASE_URL'])"])
    trial = shop.run("--agent", show, "--base-url", "http://127.0.0.1:1/v1")
    assert said(trial)[-1][1] == "http://127.0.0.1:1/v1"
