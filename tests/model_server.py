"""A scripted model on loopback that speaks Chat Completions, Responses and Anthropic Messages.

    with ModelServer([Answer(calls=[Call("set_status", {"id": "T-1"})]), Answer("Done.")]) as server:
        run("--model", "openai/scripted-server", "--base-url", server.url)   # or responses/, anthropic/
        server.requests[-1].body

A script is a list, used up one request at a time, or a function from `Asked` to an outcome:

    Answer(text, calls, reasoning, stop)   a reply, streamed if the request says so
    Answer(..., cut="quiet" | "reset")     a reply that stops half-way ("never_closed": whole, but left open;
                                           "stalled": half, and then silence)
    Answer(..., delay=seconds)             a slow one
    Fault(429, headers={"retry-after": "0"})   an error in the API's own format
    Raw(document | [events] | bytes)       exactly this

`ByTurn([...])` gives every conversation the same answers, so it suits concurrent trials, and
`Flaky(script, rate, seed)` mixes in 429s, 500s and cut streams. `in_own_process(script)` keeps the server's
work out of a benchmark's process. Like the real APIs, the server answers 400 to a malformed conversation.
"""

import gzip
import json
import multiprocessing
import random
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.providers import wire_replies, wire_rules

_APIS = {"/v1/chat/completions": "openai", "/v1/responses": "responses", "/v1/messages": "anthropic"}


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict | str = "{}"
    """Text is sent as it is, even if broken."""
    id: str | None = None
    """None: the server numbers it. Empty: it has none."""


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    reasoning: str = ""
    stop: str | None = None
    """`truncated`, `refused`, or any reason in the API's own words. By default it fits the content."""
    input_tokens: int = 100
    cached_tokens: int = 0
    output_tokens: int = 10
    cut: str | None = None
    delay: float = 0.0


@dataclass(frozen=True)
class Fault:
    status: int
    message: str = "scripted fault"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    content: dict | list | bytes
    """A list is sent as a stream of events."""
    status: int = 200


@dataclass(frozen=True)
class Asked:
    api: str
    """`openai`, `responses` or `anthropic`."""
    body: dict
    headers: dict
    port: int
    """The client's, which tells connections apart."""
    query: str = ""
    path: str = ""

    @property
    def entries(self):
        """The conversation, whatever the API: `(kind, text)`, of kind user, assistant, call or result."""
        return [(entry.kind, entry.text) for entry in wire_rules.conversation(self.api, self.body)]

    @property
    def prompt(self):
        return next(text for kind, text in self.entries if kind == "user")

    @property
    def turn(self):
        """How many replies the model has given in this conversation."""
        own = [kind in ("assistant", "call") for kind, _ in self.entries]
        return sum(now and not before for before, now in zip([False, *own], own, strict=False))


@dataclass(frozen=True)
class ByTurn:
    """Past the end, the last answer is repeated."""

    answers: list

    def __call__(self, asked):
        return self.answers[min(asked.turn, len(self.answers) - 1)]


class Flaky:
    def __init__(self, script, rate, seed=0):
        self.script, self.rate, self.random, self.faults = script, rate, random.Random(seed), 0

    def __call__(self, asked):
        answer = self.script(asked)
        if self.random.random() >= self.rate:
            return answer
        self.faults += 1
        errors = [Fault(status, headers={"retry-after-ms": "1"}) for status in (429, 500)]
        return self.random.choice([*errors, replace(answer, cut="quiet"), replace(answer, cut="reset")])


class ModelServer(ThreadingHTTPServer):
    """With `key`, any other gets a 401. Without `keep`, `requests` stays empty."""

    request_queue_size = 256
    other_api = None
    """What any other path counts as. Without it, such a path gets a 404."""

    def __init__(self, script, key=None, keep=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.closing = threading.Event()
        self._script = script if callable(script) else list(script)
        self._key, self._keep = key, keep

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def outcome(self, asked):
        if self._keep:
            self.requests.append(asked)
        key = asked.headers.get("x-api-key") or asked.headers.get("authorization", "").removeprefix("Bearer ")
        if self._key not in (None, key):
            return Fault(401, f"Incorrect API key provided: {key}.", "invalid_api_key")
        if problem := wire_rules.problem(asked.api, asked.body):
            return Fault(400, problem)
        if callable(self._script):
            return self._script(asked)
        return self._script.pop(0) if self._script else Fault(400, "the server's script has run out")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # tests cancel and kill their clients
            super().handle()

    def do_POST(self):
        length = int(self.headers["content-length"])
        sent = self.rfile.read(length)
        if len(sent) < length:
            raise ConnectionError
        if (api := _APIS.get((address := urlsplit(self.path)).path, self.server.other_api)) is None:
            return self._send(b"Not Found", 404)
        headers = {name.lower(): value for name, value in self.headers.items()}
        sent = gzip.decompress(sent) if headers.get("content-encoding") == "gzip" else sent
        asked = Asked(
            api, json.loads(sent.decode()), headers, self.client_address[1], address.query, address.path
        )
        match outcome := self.server.outcome(asked):
            case Fault():
                return self._send(wire_replies.error(api, outcome), outcome.status, outcome.headers)
            case Raw():
                return self._send(outcome.content, outcome.status)
        if outcome.delay:
            self.server.closing.wait(outcome.delay)
        return self._send(wire_replies.reply(asked, outcome), cut=outcome.cut)

    def _send(self, content, status=200, headers=None, cut=None):
        kind = "text/event-stream" if isinstance(content, list) else "application/json"
        halved, unended = cut in ("quiet", "reset", "stalled"), cut in ("reset", "never_closed", "stalled")
        if isinstance(content, list):
            payload = b"".join(map(_event, content[: len(content) // 2] if halved else content))
        else:
            payload = content if isinstance(content, bytes) else json.dumps(content).encode()
            payload = payload[: len(payload) // 2] if halved else payload
        fields = {"content-type": kind, "content-length": len(payload) + unended, **(headers or {})}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.wfile.write(f"HTTP/1.1 {status} Scripted\r\n{head}\r\n".encode() + payload)
        if cut == "reset":
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


@contextmanager
def in_own_process(script):
    """Yields the base URL. The script must pickle, as `ByTurn` and `Flaky` do."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(script, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield ours.recv()
    finally:
        ours.close()
        process.join()


def _serve(script, pipe):
    with ModelServer(script, keep=False) as server, suppress(EOFError):
        pipe.send(server.url)
        pipe.recv()  # until the parent closes its end, or dies
