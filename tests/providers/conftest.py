import os
from contextlib import AsyncExitStack

import pytest

from providers import backoff
from providers.protocol import Message, ModelSettings, Request, ToolSpec
from providers.registry import create_provider
from tests.model_server import ModelServer

APIS = ["openai", "responses", "anthropic"]
TOOLS = [
    ToolSpec("get", "Read a ticket.", {"type": "object", "properties": {"id": {"type": "string"}}}),
    ToolSpec("docs.create", "Write a page.", {}),
]


class Chat:
    """A conversation with a provider, in which every call is answered."""

    def __init__(self, provider, server):
        self.provider, self.server = provider, server
        self.messages = [Message("user", "Hello")]

    async def next(self, **fields):
        request = Request(**{"system": "Be brief.", "messages": self.messages, "tools": TOOLS, **fields})
        reply = await self.provider.complete(request)
        calls = reply.message.calls
        results = [Message("tool", f"result {n}", call_id=call.id) for n, call in enumerate(calls, 1)]
        self.messages = [*self.messages, reply.message, *(results or [Message("user", "Go on")])]
        return reply

    @property
    def sent(self):
        return self.server.requests[-1]


@pytest.fixture(autouse=True)
def no_keys_and_short_waits(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    # Loading the system's certificates would take longer than most of these tests.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    monkeypatch.setattr(backoff, "FIRST_WAIT", 0.001)


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture
async def chat_with():
    async with AsyncExitStack() as stack:

        def start(api, script, key=None, throttle=None, model="m", url=str, **settings):
            server = stack.enter_context(ModelServer(script, key))
            provider = create_provider(f"{api}/{model}", ModelSettings(url(server.url), **settings), throttle)
            stack.push_async_callback(provider.aclose)
            return Chat(provider, server)

        yield start
