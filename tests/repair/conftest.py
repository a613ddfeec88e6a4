import shutil

import pytest

from tests.command_line import SUITES

TOOLS = '''
import uuid

def look(state):
    """Read the counter."""
    return state["count"]

def add(state, amount: int):
    """Add to the counter."""
    state["count"] += amount
    return state["count"]

def order(state, item: str):
    """Place an order under a random key."""
    key = "O-" + uuid.uuid4().hex[:6] + "1"
    state["orders"][key] = {"id": key, "item": item, "made": uuid.uuid4().hex}
    state["latest"] = key
    return key
'''
COUNTER = """\
name: counter
system: Keep count.
environment: {kind: python, tools: tools.py, state: {count: 0, latest: null, orders: {}}}
tools: {look: {effect: read}}
tasks:
  - id: three
    prompt: Make it three.
    expect: {/count: 3}
"""


class Editable:
    def __init__(self, file):
        self.file, self.folder = file, file.parent

    def __str__(self):
        return str(self.file)

    def replace(self, old, new, name=None):
        file = self.folder / name if name else self.file
        text = file.read_text()
        assert old in text
        file.write_text(text.replace(old, new, 1))

    def append(self, text):
        self.file.write_text(self.file.read_text() + text)


@pytest.fixture
def recorded(cli, tmp_path):
    """Records a copy of a bundled suite, four times with its scripted agent, and returns the copy."""

    def record(name):
        shutil.copytree(SUITES / name, tmp_path / name)
        cli("run", tmp_path / name, "--model", "scripted/script.yaml", "--repeats", 4)
        return Editable(tmp_path / name / "suite.yaml")

    return record


@pytest.fixture
def helpdesk(recorded):
    return recorded("helpdesk")


@pytest.fixture
def counter(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "suite.yaml").write_text(COUNTER)
    return Editable(tmp_path / "suite.yaml")
