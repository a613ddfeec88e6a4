"""A small suite whose agent can be told how to go wrong, and a webhook that keeps what it is sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOLS = '''
def count(state, item: str, amount: int):
    """Set how many of an item there are."""
    state["stock"][item] = amount


def unlock(state, text: str = "open"):
    """Open the safe."""
    state["safe"] = text
'''
TAGS = {"a1": ["small"], "b2": ["small", "fragile"], "c3": ["large"]}


def count(item, amount):
    return {"tool": "count", "args": {"item": item, "amount": amount}}


class Stockroom:
    """There is a task for each item, which passes once that item's count is 5."""

    def __init__(self, cli, folder):
        self._cli, self.suite, self._script = cli, folder / "suite.yaml", folder / "script.json"
        (folder / "tools.py").write_text(TOOLS)

    def write_suite(self, stock=(), task=(), **keys):
        state = {"stock": dict.fromkeys([*TAGS, *stock], 0), "safe": "shut"}
        tasks = [
            {
                "id": item,
                "prompt": f"Count {item}.",
                "tags": tags,
                "expect": {f"/stock/{item}": 5},
                **dict(task),
            }
            for item, tags in TAGS.items()
        ]
        environment = {"kind": "python", "tools": "tools.py", "state": state}
        suite = {"name": "stockroom", "environment": environment, "forbid": ["/safe"], "tasks": tasks}
        self.suite.write_text(json.dumps(suite | keys))
        return self.suite

    def run(self, name, *flags, wrong=(), moves=(), suite=(), code=0):
        """Two repeats. The items in `wrong` are counted as 7, and `moves` replaces a task's script."""
        script = {item: [count(item, 7 if item in wrong else 5)] for item in TAGS} | dict(moves)
        self._script.write_text(json.dumps(script))
        command = "run", self.write_suite(**dict(suite)), "--model", "scripted/script.json", "--repeats", 2
        return self._cli(*command, "--name", name, *flags, code=code)


class Webhook(ThreadingHTTPServer):
    SECRET = "T000/B000/s3cr3tT0k3nOfTheWebhook"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts, self.status = [], 200
        self.waits = []
        """Each is the Retry-After of a 429, which is answered before anything else."""
        self.url = f"http://127.0.0.1:{self.server_port}/services/{self.SECRET}"

    @property
    def events(self):
        return [(post["event"], post["escalation"]["id"]) for post in self.posts]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(429 if self.server.waits else self.server.status)
        self.send_header("retry-after", self.server.waits.pop(0) if self.server.waits else 0)
        self.send_header("location", "/moved")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving_webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
