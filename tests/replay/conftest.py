import json
import re
import textwrap

import pytest

from tests.agents.conftest import desk, shop
from tests.agents.desk import LenientServer
from tests.model_server import Answer, Call

__all__ = ["desk", "shop"]

MAILING = """
    import uuid
    from datetime import UTC, datetime

    def draft_mail(text):
        name = f"{uuid.uuid4()}.json"
        (DESK / name).write_text(json.dumps({"text": text, "sent": False}))
        return {"draft": name.removesuffix(".json"), "at": str(datetime.now(UTC)), "in": str(DESK)}

    def send_draft(draft):
        (DESK / f"{draft}.json").write_text(json.dumps({**get_ticket(draft), "sent": True}))
        return "sent"

    TOOLS.update(draft_mail=draft_mail, send_draft=send_draft)
"""
MAILED = {"/desk": {"$added": [{"sent": True}]}}


def mailing_model(asked):
    """Drafts a mail, and sends it by the id that the system gave it."""
    results = [text for kind, text in asked.entries if kind == "result"]
    if not results:
        return Answer(calls=[Call("draft_mail", {"text": "Sorry."})])
    if results[-1] == '"sent"':
        return Answer("It is on its way.")
    draft = re.search(r'"draft": "([\w-]+)"', results[-1])[1]
    return Answer(f"Sending {draft}.", [Call("send_draft", {"draft": draft})])


class Studio:
    """Records the desk's agent against a model, and replays it with none."""

    def __init__(self, desk):
        self.desk, self.cli = desk, desk.cli

    def agent(self, source):
        self.command = self.desk.command(textwrap.dedent(MAILING) + textwrap.dedent(source))

    def record(self, model, source="print(Chat().run())", *flags, code=0):
        self.agent(source)
        return self.run("--name", "recorded", *flags, model=model, code=code)

    def replay(self, *flags, source="recorded", **more):
        return self.run("--replay", source, *flags, **more)

    def run(self, *flags, model=None, code=0):
        return self.trial_of("run", "suite.yaml", "--agent", self.command, *flags, model=model, code=code)

    def trial_of(self, *command, model=None, code=0):
        """Returns the first trial of the run that a command makes, as `show` gives it."""
        with LenientServer(model or []) as self.server:
            served = ("--base-url", self.server.url) if model else ()
            self.ran = self.cli(*command, *served, "--json", code=code)
        self.report = json.loads(self.ran.out)
        return self.cli.json("show", f"{self.report['run']}/late/1")


@pytest.fixture
def studio(desk):
    return Studio(desk)
