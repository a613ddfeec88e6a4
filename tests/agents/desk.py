"""A help desk whose agent runs its own tools on files, and a model that says what a test tells it to."""

import json
import shlex
import sys
import textwrap
from pathlib import Path

from tests.model_server import Call, ModelServer

HOLD = Call("set_status", {"ticket": "T-1", "status": "on_hold"})
CLOSE = Call("set_status", {"ticket": "T-1", "status": "closed"})
LOOK = Call("get_ticket", {"ticket": "T-1"})
MAIL = Call("send_mail", {"text": "Sorry."})
TICKETS = {"T-1": {"status": "open"}, "T-2": {"status": "open"}}
APIS = ["openai", "responses", "anthropic"]


class Desk:
    def __init__(self, cli, folder: Path):
        self.cli, self.folder = cli, folder
        (folder / "seed").mkdir()
        for name, ticket in TICKETS.items():
            (folder / "seed" / f"{name}.json").write_text(json.dumps(ticket))
        (folder / "desk_agent.py").write_text(Path(__file__).with_name("desk_agent.py").read_text())
        self.write()

    def write(self, suite=None, **task):
        document = {
            "name": "desk",
            "environment": {
                "kind": "observed",
                "trial_dir": "seed",
                "agent_env": {"DESK": "${TRIAL_DIR}"},
                "observe": {"/desk": {"files": "${TRIAL_DIR}"}},
            },
            "tools": {"get_ticket": {"effect": "read"}},
            "tasks": [
                {
                    "id": "late",
                    "prompt": "T-1 is late.",
                    "expect": {"/desk/T-1.json/status": "on_hold"},
                    **task,
                }
            ],
            **(suite or {}),
        }
        (self.folder / "suite.yaml").write_text(json.dumps(document, indent=1))

    def command(self, source):
        """The source has all the names of `desk_agent.py`."""
        (self.folder / "agent.py").write_text("from desk_agent import *\n" + textwrap.dedent(source))
        return f"{shlex.quote(sys.executable)} -S agent.py"  # -S: as in a Python that lacks trialscope

    def run(self, script, source="print(Chat().run())", *flags, code=0):
        """Returns the first trial, as `show` gives it."""
        with LenientServer(script) as self.server:
            agent = ("--agent", self.command(source), "--base-url", self.server.url)
            self.ran = self.cli("run", "suite.yaml", *agent, *flags, "--json", code=code)
        return self.cli.json("show", f"{json.loads(self.ran.out)['run']}/late/1")


class LenientServer(ModelServer):
    """Like many compatible servers, it takes repeated ids and histories that were cut anywhere."""

    @property
    def other_api(self):
        """A list answers any path, such as Gemini's or that of embeddings."""
        return None if callable(self._script) else "openai"

    def outcome(self, asked):
        if self._keep:
            self.requests.append(asked)
        return self._script(asked) if callable(self._script) else self._script.pop(0)


def steps(trial):
    """Each step's tool, and the paths that it changed."""
    return [(step["tool"], [change["path"] for change in step["changes"]]) for step in trial["steps"]]


def blame(trial):
    return [(found["kind"], found["step"], found["steps"]) for found in trial["discrepancies"]]
