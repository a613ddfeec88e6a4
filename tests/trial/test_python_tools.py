import pytest

from recorder.environments.python.functions import load_functions
from tests.trial.shop import ORDER

HELPERS = """
def wipe(state): ...

def getter(field):
    return lambda state: state[field]
"""
OWN = "def own(state): ...\n"


@pytest.mark.parametrize(
    ("source", "tools"),
    [
        (f"from helpers import wipe\n{OWN}", ["own"]),
        (f"from helpers import wipe as clear\n{OWN}", ["own"]),
        (f"from helpers import wipe\n__all__ = ['wipe']\n{OWN}", ["wipe", "own"]),
        (f"from helpers import *\nowner = getter('owner')\n{OWN}", ["owner", "own"]),
        ("from helpers import *", ["wipe"]),
    ],
)
def test_an_imported_helper_is_not_offered_to_the_agent(tmp_path, source, tools):
    (tmp_path / "helpers.py").write_text(HELPERS)
    (tmp_path / "tools.py").write_text(source)
    assert list(load_functions(tmp_path / "tools.py", "state")) == tools


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_failed_next_is_reported_as_the_tool_raised_it(shop, kind):
    shop.write(f"{kind} find(state):\n    return next(iter(state['orders']))")
    assert shop.script({"tool": "find"})["steps"][0]["error"] == "StopIteration"


def test_a_diff_at_an_earlier_step_names_the_tool(shop):
    trial = shop.script(ORDER, {"tool": "set_owner", "args": {"name": "lee"}}, ORDER)
    [found] = shop.cli.json("diff", trial["id"], "--step", 2)
    assert (found["step"], found["tool"]) == (2, "set_owner")
