"""A suite whose one tool has a side effect, so that a lost or doubled call shows in the state."""

import json
from pathlib import Path

from recorder.formats.importing import format_of
from recorder.formats.reading.source import Source
from recorder.records.events import Called, Noted, Returned, Said

_TOOLS = '''
def refund(state, order: int):
    """Refund an order."""
    state["refunds"].append(order)
    return f"refunded {order}"
'''
_CLERK = '''
def clerk(state, input: str):
    """Have the clerk refund order 7."""
    return refund(state, 7)
'''


def write_suite(refunds, with_clerk=False, **task):
    Path("tools.py").write_text(_TOOLS + (_CLERK if with_clerk else ""))
    environment = {"kind": "python", "tools": "tools.py", "state": {"refunds": []}}
    tasks = [{"id": "0", "prompt": "Refund.", "expect": {"/refunds": refunds}, **task}]
    Path("suite.yaml").write_text(json.dumps({"environment": environment, "tasks": tasks}))
    return "suite.yaml"


def replayed(cli, *files, refunds, **options):
    """`show` of the one trial that the files hold, after a replay."""
    cli("import", *files, "--suite", write_suite(refunds, **options))
    (trial,) = cli.json("trials")
    return cli.json("show", trial["id"])


def trials_in(file):
    source = Source(Path(file))
    return list(format_of(source).read(source))


def steps(trial):
    """Each as its sub-agent, its tool, its arguments and what the agent read."""
    read = {event.step: event.text for event in trial.events if isinstance(event, Returned)}
    return [(e.agent, e.tool, e.args, read.get(e.step)) for e in trial.events if isinstance(e, Called)]


def talk(trial):
    """What the user said and was told."""
    said = (event for event in trial.events if isinstance(event, Said) and event.text)
    return [each.text for each in said if each.role == "user" or each.is_reply]


def unread(trial):
    return [event.text for event in trial.events if isinstance(event, Noted) and event.kind == "unread"]


def refund(order, agent=""):
    return agent, "refund", {"order": order}, f"refunded {order}"
