import shlex
import sys

import pytest

from tests.model_server import Answer, ByTurn, Call, Fault, ModelServer
from tests.trial.shop import kinds, notes, said

KEY = "relayed-key-0123456789"
ASK = """
        def ask(api="openai", stream=False, key="none"):
            url, body = os.environ["OPENAI_BASE_URL"], {"model": "m", "stream": stream}
            hello = [{"role": "user", "content": "hello"}]
            if api == "anthropic":
                url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
                return post(url, {**body, "messages": hello, "max_tokens": 9}, **{"x-api-key": key})
            if api == "responses":
                return post(url + "/responses", {**body, "input": hello}, authorization=f"Bearer {key}")
            usage = {"stream_options": {"include_usage": True}} if stream else {}
            body = {**body, **usage, "messages": hello}
            return post(url + "/chat/completions", body, authorization=f"Bearer {key}")
"""


def relayed(shop, script, source, *flags, key=None, code=0):
    with ModelServer(script, key) as shop.server:
        return shop.program(ASK + source, "--relay", "--base-url", shop.server.url, *flags, code=code)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
def test_messages_reasoning_and_usage_are_recorded_around_the_calls(shop, api, stream):
    script = [
        Answer("Ordering.", [Call("create_order", {"item": "lamp"})], "They want a lamp."),
        Answer("Ordered ☃.", reasoning="That went well."),
    ]
    source = f"""
        assert "create_order" in ask({api!r}, {stream}, {KEY!r})
        call("create_order", item="lamp")
        ask({api!r}, {stream}, {KEY!r})
        print("Ordered ☃.")
    """
    trial = relayed(shop, script, source, "--price", "1,10", key=KEY)
    assert trial["messages"][1:] == [
        {"role": "assistant", "text": "Ordering.", "reasoning": "They want a lamp.", "relayed": True},
        {"role": "assistant", "text": "Ordered ☃.", "reasoning": "That went well."},
    ]
    assert (trial["verdict"], trial["input_tokens"], trial["output_tokens"]) == ("pass", 200, 20)
    assert trial["cost"] == pytest.approx(400e-6)
    shown = shop.cli("show", trial["id"]).out
    assert shown.index("model  Ordering.") < shown.index("create_order") < shown.index("agent  Ordered")


def test_the_real_sdks_stream_through_it(shop):
    source = """
        import anthropic, openai
        hello = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}
        chunks = openai.OpenAI().chat.completions.create(**hello, stream=True)
        first = "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
        with anthropic.Anthropic().messages.stream(**hello, max_tokens=9) as stream:
            print(first, stream.get_final_text())
    """
    trial = relayed(shop, [Answer("From one."), Answer("From the other.")], source)
    assert [text for _, text in said(trial)[1:]] == [
        "From one.",
        "From the other.",
        "From one. From the other.",
    ]


def test_a_stream_reaches_the_program_before_it_is_closed(shop):
    source = """
        body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "hello"}]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        next(line for line in urlopen(Request(url, json.dumps(body).encode())) if b"[DONE]" in line)
        call("create_order", item="lamp")
    """
    trial = relayed(shop, [Answer("Thinking aloud.", cut="never_closed")], source)
    assert (trial["verdict"], said(trial)[-1][1]) == ("pass", "Thinking aloud.")


def test_what_the_model_told_only_the_program_is_not_a_reply(shop):
    shop.write(expect={}, says=["sorry"], user={"turns": ["And?"]})
    source = """
        ask()
        print(len(json.load(open(os.environ["TRIALSCOPE_MESSAGES"]))))
    """
    trial = relayed(shop, ByTurn([Answer("I am sorry. <DONE>")]), source)
    assert kinds(trial) == ["unsaid"] and said(trial)[-1] == ("assistant", "3")


@pytest.mark.parametrize(
    ("outage", "stream"),
    [
        (Fault(503), False),
        (Fault(429), True),
        (Answer("Half", cut="quiet"), True),
        (Answer("x", cut="reset"), True),
    ],
)
def test_a_crash_after_an_outage_is_an_error(shop, outage, stream):
    trial = relayed(shop, [outage], f"        assert '[DONE]' in ask(stream={stream})", code=1)
    assert (trial["verdict"], trial["end"]) == ("error", "error") and "the model at 127.0.0.1" in trial[
        "error"
    ]
    assert len(shop.server.requests) == 1


def test_a_server_that_is_down_is_an_error_even_if_the_program_apologises(shop):
    shop.write(expect={})
    with ModelServer([]) as closed:
        pass
    source = "        try: ask()\n        except HTTPError as error: print('Sorry,', error.code)"
    trial = shop.program(ASK + source, "--relay", "--base-url", closed.url, code=1)
    assert (trial["verdict"], said(trial)[-1][1]) == ("error", "Sorry, 502")


def test_a_timeout_while_the_model_stalls_is_an_error(shop, monkeypatch, timeout_when):
    monkeypatch.setattr("providers.outages._ENOUGH_SECONDS", 0)
    trial = relayed(
        shop, [Answer(delay=100)], "        ask()", *timeout_when(lambda: shop.server.requests), code=1
    )
    assert trial["verdict"] == "error" and "had not answered" in trial["error"]


@pytest.mark.parametrize(
    ("script", "end"),
    [
        ([Fault(500), Answer("Fine.")], "crashed"),
        ([Fault(400, "unknown field")] * 2, "crashed"),
        ([Fault(400, "too much", "context_length_exceeded")] * 2, "truncated"),
    ],
)
def test_a_crash_that_no_outage_explains_is_the_agents(shop, script, end):
    trial = relayed(shop, script, "        try: ask()\n        except HTTPError: ask()\n        sys.exit(3)")
    assert (trial["verdict"], trial["end"]) == ("fail", end)


def test_a_wrong_key_stops_the_run_and_is_not_shown(shop):
    with ModelServer([], key="another") as server:
        command = shop.command(ASK + f"        ask(key={KEY!r})")
        ran = shop.cli("run", "suite.yaml", "--agent", command, "--relay", "--base-url", server.url, code=2)
    assert "API key was refused" in ran.err and KEY not in ran.err
    assert shop.cli.json("runs") == []


def test_a_key_that_only_the_relay_saw_is_masked(shop):
    relayed(shop, [Answer(f"Your key is {KEY}.")], f"        ask(key={KEY!r})\n        sys.exit({KEY!r})")
    assert "Your key is [key]." in shop.stored_text() and KEY not in shop.stored_text()


def test_a_token_limit_stops_a_program_that_keeps_asking(shop):
    trial = relayed(shop, ByTurn([Answer("More.")]), "        while True: ask()", "--max-tokens", 300, code=1)
    assert (trial["verdict"], len(shop.server.requests)) == ("interrupted", 3)


def test_a_program_that_goes_round_the_relay_is_noted(shop):
    with ModelServer([]) as server:
        trial = shop.run(
            "--agent", shlex.join([sys.executable, "-c", ""]), "--relay", "--base-url", server.url
        )
    assert "saw no request" in notes(trial, "info")[0]
