"""An installed package's environment and provider. The environment is shared, lags, and can reset badly."""

import asyncio
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from providers.protocol import Message, Reply, ToolCall, ToolSpec
from recorder.environments.protocol import Environment, Session, ToolResult
from recorder.suite.model import Section
from tests.model_server import Answer, Call, Fault
from tests.trial.shop import kinds, notes

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "agents.md"
ADD = {"tool": "add"}


class TallyConfig(Section):
    resets: bool = True
    lag: int = 0
    """How many looks it takes for a call to show in full."""


class Tally(Environment, Session):
    Config = TallyConfig
    isolated = False
    tools = (ToolSpec("add", "Add one.", {}),)
    count = pending = 0
    in_use = False

    @asynccontextmanager
    async def open(self, task):
        assert not self.in_use
        self.in_use = True
        self.count, self.pending = 0 if self.config.resets else self.count, 0
        yield self
        self.in_use = False

    async def call(self, tool, args, timeout):
        await asyncio.sleep(0)
        self.pending = self.config.lag + 1
        return ToolResult("queued")

    async def observe(self):
        self.count += self.pending == 1
        self.pending = max(self.pending - 1, 0)
        return {"count": self.count, "pending": self.pending}


class Adder:
    def __init__(self, name, settings, throttle):
        self.name = name

    async def complete(self, request):
        calls = (ToolCall("1", "add", "{}"),) if len(request.messages) == 1 else ()
        return Reply(Message("assistant", f"I am {self.name}.", calls=calls))

    async def aclose(self):
        pass


@pytest.fixture
def tally(shop, monkeypatch):
    package = shop.folder / "site" / "acme-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(
        f"[trialscope.environments]\ntally = {__name__}:Tally\nbroken = no_such_module:X\n"
        f"counter = acme_counter:Counter\n[trialscope.providers]\nacme = {__name__}:Adder\n"
    )
    monkeypatch.syspath_prepend(package.parent)

    def write(settle=None, kind="tally", task=None, **config):
        suite = {"environment": {"kind": kind, **config}, **({"settle": settle} if settle else {})}
        shop.write(suite=suite, **task or {"expect": {"/count": 1}})

    return write


def test_both_plugins_run_and_a_shared_system_takes_one_trial_at_a_time(shop, tally):
    tally()
    trial = shop.run("--model", "acme/one", "--repeats", 5)
    assert shop.report["passed"] == 5 and trial["messages"][-1]["text"] == "I am one."


@pytest.mark.parametrize(
    ("config", "cause"),
    [({"kind": "broken"}, "failed to load"), ({"kind": "x"}, "tally"), ({"lags": 1}, "lags")],
)
def test_a_mistake_about_a_plugin_is_bad_input(shop, tally, config, cause):
    tally(**config)
    assert cause in shop.cli("run", "suite.yaml", "--model", "scripted/noop", code=2).err


def test_a_dirty_reset_is_an_error_that_names_the_path(shop, tally):
    tally(resets=False)
    assert shop.script(ADD, flags=("--repeats", 2), code=1)["verdict"] == "pass"
    second = shop.cli.json("show", "shop/lamp/2")
    assert (second["verdict"], second["steps"]) == ("error", []) and "/count" in second["error"]


def test_settle_waits_for_a_late_change_and_gives_it_to_its_call(shop, tally):
    tally(lag=3)
    assert "missing" in kinds(shop.script(ADD))
    tally({"quiet": 0.02}, lag=3)
    trial = shop.script(ADD)
    assert trial["verdict"] == "pass" and trial["steps"][0]["changes"][0]["path"] == "/count"


def test_a_forbidden_change_that_lands_during_an_outage_fails_the_trial(shop, tally):
    tally(lag=1, task={"expect": {}, "forbid": ["/count"]})
    trial = shop.model([Answer(calls=[Call("add")]), Fault(500)])
    assert (trial["verdict"], trial["end"], kinds(trial)) == ("fail", "error", ["forbidden"])


def test_settle_gives_up_at_its_bound_and_says_so(shop, tally):
    tally({"quiet": 0.02, "timeout": 0.05}, lag=10**6)
    assert notes(shop.script(ADD), "unsettled")


def test_the_manuals_plugin_works(shop, tally):
    [source] = re.findall(r"```python\n(# acme_counter.py\n.*?)```", MANUAL.read_text(), re.DOTALL)
    (shop.folder / "site" / "acme_counter.py").write_text(source)
    tally(kind="counter", start=-1)
    assert shop.script(ADD, ADD)["verdict"] == "pass"
    del sys.modules["acme_counter"]
