"""The scripted server is only worth testing against if the SDKs' own parsers accept what it says."""

import anthropic
import openai
import pytest

from tests.model_server import Answer, ByTurn, Call, ModelServer, in_own_process

ANSWER = Answer("On it.", [Call("get", {"id": "T-1"}, "c1")], "Look first.")
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def url():
    with ModelServer(ByTurn([ANSWER])) as server:
        yield server.url


def test_chat_completions_pass_the_sdks_validation(url):
    with openai.OpenAI(base_url=url, api_key="x", _strict_response_validation=True) as client:
        whole = client.chat.completions.create(model="m", messages=HELLO)
        with client.chat.completions.stream(model="m", messages=HELLO) as events:
            streamed = events.get_final_completion()
    for message in (whole.choices[0].message, streamed.choices[0].message):
        assert (message.content, message.tool_calls[0].function.arguments) == ("On it.", '{"id": "T-1"}')


def test_responses_pass_the_sdks_validation(url):
    with openai.OpenAI(base_url=url, api_key="x", _strict_response_validation=True) as client:
        whole = client.responses.create(model="m", input=HELLO)
        with client.responses.stream(model="m", input=HELLO) as events:
            streamed = events.get_final_response()
    for response in (whole, streamed):
        assert (response.output_text, response.output[2].arguments) == ("On it.", '{"id": "T-1"}')


def test_messages_pass_the_sdks_validation(url):
    root = url.removesuffix("/v1")
    with anthropic.Anthropic(base_url=root, api_key="x", _strict_response_validation=True) as client:
        whole = client.messages.create(model="m", messages=HELLO, max_tokens=9)
        with client.messages.stream(model="m", messages=HELLO, max_tokens=9) as events:
            streamed = events.get_final_message()
    for message in (whole, streamed):
        thought, text, call = message.content
        assert (thought.thinking, text.text, call.input) == ("Look first.", "On it.", {"id": "T-1"})


@pytest.mark.parametrize(
    ("name", "arguments", "answered"), [("a.b", "{}", "c"), ("a", '{"a":', "c"), ("a", "{}", "other")]
)
def test_a_malformed_conversation_is_refused(url, name, arguments, answered):
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": answered, "content": "ok"}
    messages = [*HELLO, {"role": "assistant", "tool_calls": [call]}, result]
    with openai.OpenAI(base_url=url, api_key="x") as client, pytest.raises(openai.BadRequestError):
        client.chat.completions.create(model="m", messages=messages)


def test_it_runs_in_its_own_process():
    with in_own_process(ByTurn([ANSWER])) as url, openai.OpenAI(base_url=url, api_key="x") as client:
        assert client.responses.create(model="m", input="Hello").output_text == "On it."
