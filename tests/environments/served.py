"""Opens sessions on suites written in a test, and serves canned HTTP on loopback."""

import contextlib
import json
import socket
import subprocess
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from recorder.environments.registry import create_environment
from recorder.suite.loading import load_suite


def suite_with(folder, environment, task=None, **keys):
    file = folder / "suite.yaml"
    tasks = [{"id": "t", "prompt": "Go.", "expect": {}, **(task or {})}]
    file.write_text(json.dumps({"environment": environment, "tasks": tasks, **keys}, indent=1))
    return load_suite(file)


@contextlib.asynccontextmanager
async def started(suite):
    environment = create_environment(suite)
    try:
        await environment.start(suite)
        yield environment
    finally:
        await environment.stop()


@contextlib.asynccontextmanager
async def session_on(suite):
    async with started(suite) as environment, environment.open(suite.tasks[0]) as session:
        yield session


@contextlib.contextmanager
def refusing_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@contextlib.contextmanager
def listening(*command):
    """Runs a server whose last argument is its port."""
    with refusing_url() as url:
        port = urlsplit(url).port
    process = subprocess.Popen([*map(str, command), str(port)])
    try:
        while True:
            assert process.poll() is None, "the server did not start"
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        yield url
    finally:
        process.kill()
        process.wait()


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


class Canned(ThreadingHTTPServer):
    """`routes` maps a path to JSON, `(status, body[, headers])`, raw bytes, or a function that gives one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes, self.requests = {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def sent_to(self, path):
        return [request for request in self.requests if urlsplit(request.target).path == path]

    def die(self, request=None):
        self.shutdown()
        self.server_close()
        return b""

    def handle_error(self, request, client_address):
        pass

    def __exit__(self, *error):
        self.die()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        reply = self.server.routes.get(urlsplit(self.path).path, (404, {"error": "not found"}))
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, bytes):
            self.wfile.write(reply)
            return
        status, content, *headers = reply if isinstance(reply, tuple) else (200, reply)
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (usual | dict(*headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *args):
        pass
