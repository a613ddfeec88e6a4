import json
from pathlib import Path

from tests.model_server import Answer, Call


def add(amount):
    return {"tool": "add", "args": {"amount": amount}}


def script(name, **tasks):
    """Writes a script into the current folder, and returns it as a model."""
    Path(f"{name}.json").write_text(json.dumps(tasks))
    return f"scripted/{name}.json"


def adding(*amounts, **usage):
    """One reply with a call for each amount."""
    return Answer(calls=[Call("add", {"amount": amount}) for amount in amounts], **usage)


def served(server, api="openai"):
    return "--model", f"{api}/scripted-server", "--base-url", server.url


def verdicts(cli, run):
    return {f"{trial['task']}/{trial['repeat']}": trial["verdict"] for trial in cli.json("trials", run)}
