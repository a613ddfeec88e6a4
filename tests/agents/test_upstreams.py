"""Model traffic goes where it would have gone without the relay, and a provider's fault is never scored."""

import json
from pathlib import Path

import pytest

from providers.access import NO_KEY
from recorder.agents.relay.upstreams import SERVICES, Routes
from tests.agents.desk import HOLD, LenientServer, steps
from tests.model_server import Answer, Fault, Raw

DONE = Answer("Done.")
GATEWAY = "https://gateway.example"
ASK = "fetch(os.environ[{!r}] + {!r}, {{'model': 'm', 'messages': [], 'contents': []}})\n"


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for service in SERVICES.values():
        for name in (*service.url_variables, *service.key_variables):
            monkeypatch.delenv(name, raising=False)


def destinations(env, folder, command=(), base_url=None):
    """Where a request to each variable's address would end up, and the other variables that are set."""
    routes = Routes("http://relay", base_url, relayed=True)
    found = routes.variables(env, folder, command)
    for name, url in found.items():
        route, slash, rest = url.removeprefix("http://relay/").partition("/")
        if route in routes.upstreams:
            found[name] = routes.upstreams[route].address + slash + rest
    return found


@pytest.mark.parametrize("end", ["", "/", "/team/v1", "/v1/messages", "/v1beta", "/openai/deployments/d"])
def test_a_variable_leads_to_its_own_address_and_no_other_is_set_beside_it(tmp_path, end):
    for service in SERVICES.values():
        for variable in service.url_variables:
            found = destinations({variable: GATEWAY + end}, tmp_path)
            assert {name: found[name] for name in service.url_variables if name in found} == {
                variable: GATEWAY + end
            }


def test_with_no_variable_each_leads_to_its_provider_unless_a_gateway_is_on(tmp_path):
    found = destinations({}, tmp_path)
    assert found["OPENAI_API_BASE"] == "https://api.openai.com/v1" and "AZURE_OPENAI_ENDPOINT" not in found
    assert found["GOOGLE_GEMINI_BASE_URL"] == "https://generativelanguage.googleapis.com"
    assert "OPENAI_API_BASE" not in destinations({"LANGSMITH_GATEWAY": "true"}, tmp_path)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        (".env", "python agent.py"),
        ("../.env", "python agent.py"),
        ("bot/.env", "python bot/agent.py"),
        ("bot/.env", "python -m bot.agent"),
        ("bot/.env", "sh -c cd bot && adk run ."),
        ("staging.env", "node --env-file=staging.env agent.js"),
    ],
)
def test_an_address_and_a_key_in_an_env_file_are_the_agents_own(tmp_path, file, command):
    folder = tmp_path / "project"
    (folder / "bot").mkdir(parents=True)
    (folder / "bot" / "agent.py").touch()
    (folder / file).write_text(f"\ufeffexport OPENAI_API_BASE='{GATEWAY}/v1'\r\nOPENAI_API_KEY=mine\r\n")
    found = destinations({}, folder, command.split())
    assert (found["OPENAI_API_BASE"], found.get("OPENAI_BASE_URL")) == (f"{GATEWAY}/v1", None)
    found = destinations({}, folder, command.split(), base_url="http://localhost:1/v1")
    assert "OPENAI_API_KEY" not in found and found["ANTHROPIC_API_KEY"] == NO_KEY


def test_an_address_that_is_not_known_is_left_to_the_program(tmp_path):
    def sets_any(*command):
        return any(name.startswith("OPENAI") for name in destinations({}, tmp_path, command))

    assert sets_any("agent") and not sets_any("sh", "-c", 'OPENAI_API_BASE="$GATEWAY" agent')
    (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={GATEWAY}/a")
    (tmp_path / ".env.local").write_text(f"OPENAI_BASE_URL={GATEWAY}/b")
    assert not sets_any("agent")


def test_gateways_from_the_shell_the_suite_and_a_task_each_get_their_own_requests(desk, monkeypatch):
    with LenientServer([DONE]) as shell, LenientServer([DONE]) as suite, LenientServer([Raw({})]) as task:
        monkeypatch.setenv("OPENAI_API_BASE", shell.url)
        environment = json.loads(Path("suite.yaml").read_text())["environment"]
        environment["agent_env"]["OPENAI_BASE_URL"] = suite.url
        desk.write({"environment": environment}, env={"GEMINI_API_BASE": f"{task.url}beta"})
        asks = [
            ("OPENAI_API_BASE", "/chat/completions"),
            ("OPENAI_BASE_URL", "/responses"),
            ("GEMINI_API_BASE", "/models/m:embedContent"),
        ]
        report = desk.cli.json(
            "run", "suite.yaml", "--agent", desk.command("".join(ASK.format(*each) for each in asks))
        )
    paths = [[asked.path for asked in server.requests] for server in (shell, suite, task)]
    assert paths == [["/v1/chat/completions"], ["/v1/responses"], ["/v1beta/models/m:embedContent"]]
    assert report["input_tokens"] == 200


def test_the_agents_own_proxy_is_used(desk):
    with LenientServer([Answer(calls=[HOLD]), DONE]) as proxy, LenientServer([]) as direct:
        desk.write(
            env={
                "OPENAI_BASE_URL": direct.url,
                "http_proxy": proxy.url.removesuffix("/v1"),
                "no_proxy": "none",
            }
        )
        assert desk.cli.json("run", "suite.yaml", "--agent", desk.command("Chat().run()"))["passed"] == 1
    assert (len(proxy.requests), direct.requests) == (2, [])


EMBED = """
    def embed():
        try: fetch(OPENAI + "/embeddings", {"input": "a"})
        except OSError: pass
"""


@pytest.mark.parametrize("ending", ["print(Chat().run())", "1 / 0"])
@pytest.mark.parametrize("fault", [Fault(429, "No credit.", "insufficient_quota"), Fault(503), Fault(401)])
def test_a_fault_on_another_path_is_an_error_though_the_model_answers_after_it(desk, fault, ending):
    trial = desk.run([fault, DONE], f"{EMBED}\n    embed()\n    {ending}", code=1)
    assert trial["verdict"] == "error" and "on POST /embeddings" in trial["error"]


@pytest.mark.parametrize("script", [[Fault(503), Raw({})], [Fault(404, "Not Found")] * 2, [Fault(400)] * 2])
def test_one_that_was_overcome_or_is_the_agents_own_is_not(desk, script):
    assert desk.run([*script, DONE], f"{EMBED}\n    embed(); embed(); Chat().run()")["verdict"] == "fail"


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        (Answer("Half", stop="server_timeout"), "server_timeout"),
        (Fault(400, "This organization has been disabled."), "has been disabled"),
    ],
)
def test_a_reply_that_the_provider_would_not_finish_is_an_error(desk, outcome, words):
    trial = desk.run([outcome], "print(Chat('anthropic').run())", code=1)
    assert trial["verdict"] == "error" and words in trial["error"]


def test_a_websocket_is_an_error_that_names_it_unless_the_agent_falls_back(desk):
    source = """
        import openai
        try: openai.OpenAI().responses.connect().enter()
        except Exception as error: assert "426" in str(error), error
    """
    with LenientServer([Answer(calls=[HOLD]), DONE]) as server:
        for ending, code in (("1 / 0", 1), ("Chat().run()", 0)):
            agent = desk.command(f"{source}    {ending}").replace(" -S ", " ")
            desk.cli("run", "suite.yaml", "--agent", agent, "--base-url", server.url, code=code)
    refused, fell_back = (desk.cli.json("show", f"{run}/late/1") for run in ("desk", "desk-2"))
    assert refused["verdict"] == "error" and "websocket" in refused["error"]
    assert (fell_back["verdict"], len(steps(fell_back))) == ("pass", 1)
