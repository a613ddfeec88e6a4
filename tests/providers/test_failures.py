import socket
import subprocess
import sys
import time
import traceback
from email.utils import formatdate

import pytest

from providers import api_provider, backoff
from providers.protocol import Message, ModelSettings, ProviderError, ProviderSetupError, Request
from providers.registry import create_provider
from tests.model_server import Answer, Call, Fault, Raw

DONE = Answer("Done.")
KEY = "k3y-0123456789abcdef"
KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "responses": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}


@pytest.fixture
def waits(monkeypatch):
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr(api_provider, "sleep", sleep)
    return asked


async def test_transient_faults_are_retried_through_the_throttle(chat_with, api, waits):
    turns = []

    async def throttle():
        turns.append(len(chat.server.requests))

    faults = [Fault(429, headers={"retry-after": "7"}), Fault(500), Fault(529), Raw(b"<html>", 502)]
    chat = chat_with(api, [*faults, DONE], throttle=throttle)
    assert (await chat.next()).message.text == "Done."
    assert turns == [0, 1, 2, 3, 4]
    assert 7 <= waits[0] <= 9
    assert waits[1] < waits[2] < waits[3]


@pytest.mark.parametrize("cut", ["quiet", "reset"])
async def test_a_cut_reply_is_asked_for_again_and_never_half_used(chat_with, api, stream, cut):
    half = Answer("Half of it", [Call("get", {"id": "T-1"})], cut=cut)
    reply = await chat_with(api, [half, DONE], stream=stream).next()
    assert reply.message == Message("assistant", "Done.")


async def test_nonsense_is_retried_and_then_an_error(chat_with, api):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    odd = {"choices": [3], "output": [3], "content": [3]}
    nonsense = [Raw(b""), Raw(b"[]"), Raw({}), Raw(odd), Raw(["{"]), Raw([odd]), Raw([]), Raw([overloaded])]
    with pytest.raises(ProviderError, match=r"failed after 8 attempts: Overloaded$") as caught:
        await chat_with(api, nonsense, retries=7).next()
    assert not isinstance(caught.value, ProviderSetupError)


async def test_a_silent_server_times_out(chat_with, api):
    with pytest.raises(ProviderError, match="no answer within the timeout"):
        await chat_with(api, [Answer(delay=60)], timeout=0.3, retries=0).next()


@pytest.mark.parametrize(
    "fault",
    [
        Fault(400, "bad\n\x1b[31mthing"),
        Fault(429, headers={"retry-after": "86400"}),
    ],
)
async def test_what_waiting_cannot_cure_fails_this_request_at_once(chat_with, api, fault):
    chat = chat_with(api, [fault, DONE])
    with pytest.raises(ProviderError, match=f"HTTP {fault.status}") as caught:
        await chat.next()
    assert type(caught.value) is ProviderError
    assert str(caught.value).isprintable()
    assert len(chat.server.requests) == 1


async def test_an_address_with_no_server_is_waited_for_only_once(api, waits):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        provider = create_provider(f"{api}/m", ModelSettings(f"http://127.0.0.1:{unused.getsockname()[1]}"))
        for _ in range(3):
            with pytest.raises(ProviderError, match="cannot connect"):
                await provider.complete(Request("", [Message("user", "Hi")]))
        await provider.aclose()
    assert len(waits) == 5


async def test_a_full_context_is_a_truncated_reply(chat_with, api):
    faults = [
        Fault(400, "This model's maximum context length is 128000 tokens.", "context_length_exceeded"),
        Fault(400, "Your input exceeds the context window of this model."),
        Fault(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Fault(400, "request (9000 tokens) exceeds the available context size (8192 tokens)"),
        Fault(500, "Context size has been exceeded."),
        Raw([{"type": "error", "code": "context_length_exceeded", "message": "Too long."}]),
    ]
    chat = chat_with(api, faults, retries=0)
    assert [(await chat.next()).stop for _ in faults] == ["truncated"] * len(faults)


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (Fault(404, "model: m"), "no such model"),
        (Fault(400, "The model `m` does not exist"), "no such model"),
        (Fault(401), "the server wants an API key; set"),
        (Fault(429, "You exceeded your quota", "insufficient_quota"), "no credit"),
        (Fault(400, "Unsupported parameter: 'temperature'"), "the option 'temperature' was refused"),
        (Fault(400, "max_tokens: 16000 > 8192, which is the maximum"), "set the option 'max_tokens'"),
    ],
)
async def test_what_no_request_can_pass_is_a_setup_error(chat_with, fault, advice):
    chat = chat_with("openai", [fault], options={"temperature": 0})
    with pytest.raises(ProviderSetupError, match=advice):
        await chat.next()
    assert len(chat.server.requests) == 1


async def test_a_wrong_key_is_named_by_its_variable_and_never_shown(chat_with, api, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLES[api], KEY)
    with pytest.raises(ProviderSetupError, match=f"key in {KEY_VARIABLES[api]} was refused") as caught:
        await chat_with(api, [DONE], key="another").next()
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert "\n" not in str(caught.value)


async def test_a_key_far_into_a_long_message_is_not_half_shown(chat_with, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    paddings = [*range(280, 300, 5), *range(1980, 2000, 5)]
    chat = chat_with("openai", [Fault(400, "x" + " " * padding + KEY) for padding in paddings])
    for _ in paddings:
        with pytest.raises(ProviderError, match=r"x \[key\]$"):
            await chat.next()


async def test_the_key_is_sent_without_the_blank_space_around_it(chat_with, api, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLES[api], f" {KEY}\r\n")
    assert (await chat_with(api, [DONE], key=KEY).next()).message.text == "Done."


async def test_anthropic_takes_a_token_and_prefers_a_key(chat_with, monkeypatch):
    for variable, secret in ("ANTHROPIC_AUTH_TOKEN", "a-token"), ("ANTHROPIC_API_KEY", KEY):
        monkeypatch.setenv(variable, secret)
        assert (await chat_with("anthropic", [DONE], key=secret).next()).message.text == "Done."


def test_a_hosted_api_needs_a_key(api):
    with pytest.raises(ProviderSetupError, match=f"No API key: set {KEY_VARIABLES[api]}"):
        create_provider(f"{api}/m", ModelSettings())


@pytest.mark.parametrize(
    "url", ["localhost:1/v1", "http://", "http://[::1", "http://127.0.0.1:x", "http://u:hunter2@127.0.0.1"]
)
def test_an_unusable_base_url_is_refused(url):
    with pytest.raises(ProviderSetupError, match="base URL") as caught:
        create_provider("openai/m", ModelSettings(url))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("model", ["gpt-4o", "openai/", "opnai/gpt-4o", ""])
def test_an_unknown_model_lists_the_known_forms(model):
    with pytest.raises(ProviderSetupError, match="openai/NAME, responses/NAME, anthropic/NAME"):
        create_provider(model, ModelSettings())


def test_no_sdk_is_imported_until_it_is_needed():
    loaded = "import sys, providers.registry, providers.scripted; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", loaded], capture_output=True, text=True, check=True)
    assert not {"openai", "anthropic"} & set(modules.stdout.split())


def test_every_form_of_retry_after_is_honoured():
    assert 1.5 <= backoff.seconds_to_wait(0, {"retry-after-ms": "1500", "retry-after": "9"}) < 2
    assert 50 < backoff.seconds_to_wait(0, {"retry-after": formatdate(time.time() + 60, usegmt=True)}) <= 62
    for nonsense in ("soon", "-1", "nan", "inf", ""):
        assert 0 < backoff.seconds_to_wait(0, {"retry-after": nonsense}) < 1
    assert backoff.seconds_to_wait(10_000, {}) <= backoff.LONGEST_WAIT + 2
