"""ThinkingBox-Bench on a real Session Proxy, which these tests start.

THINKINGBOX_DATA names a checkout of microsoft/thinkingbox-data, and THINKINGBOX_TB the `tb` command of an
environment that has its servers. THINKINGBOX_EVERY=N tries every Nth task; the default takes five.
One test also needs THINKINGBOX_CHECKOUT, a checkout of microsoft/thinkingbox.
"""

import copy
import os
import random
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from recorder.environments.registry import create_environment
from recorder.environments.thinkingbox.proxy import Proxy
from recorder.judging.judge import Judge
from recorder.records.checks import Checks, Outcome
from recorder.state.history import History
from recorder.state.patches import make_patch
from recorder.suite.loading import load_suite
from tests.thinkingbox_answers import answered, found_differences, true_differences

TASKS = 507
SAMPLE = range(0, TASKS, int(os.environ.get("THINKINGBOX_EVERY", 102)))


def variable(name):
    if not os.environ.get(name):
        pytest.skip(f"needs ThinkingBox, which is not part of this project: set {name}")
    return os.environ[name]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    data = Path(variable("THINKINGBOX_DATA")).resolve()
    file = tmp_path_factory.mktemp("bench") / "suite.yaml"
    file.write_text(f"""
environment:
  kind: thinkingbox
  url: ${{PROXY_URL}}
  dataset: {data}/dataset
  test_list: {data}/releases/thinkingbox_bench_v1/testlist_thinkingbox_bench_v1.yaml
  sources: false
""")
    return load_suite(file)


@pytest.fixture(scope="module")
def proxy_url():
    servers = Path(variable("THINKINGBOX_DATA")) / "servers" / "servers.yaml"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [variable("THINKINGBOX_TB"), "mcp-start", "--port", str(port), "--servers", servers]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not is_up(url):
                assert process.poll() is None, "the proxy did not start"
                time.sleep(0.2)
            yield url
        finally:
            process.terminate()


def is_up(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture
def verdicts(bench, proxy_url, monkeypatch, record_property):
    """Makes calls in a fresh session. Gives our verdict and the server's before the first and after each."""
    monkeypatch.setenv("PROXY_URL", proxy_url)
    reports, ask = [], Proxy.ask

    async def listening(self, route, *rest):
        answer = await ask(self, route, *rest)
        if route == "/get_effects":
            reports[:] = answer.values()
        return answer

    monkeypatch.setattr(Proxy, "ask", listening)

    async def play(task, calls):
        environment = create_environment(bench)
        await environment.start(bench)
        try:
            async with environment.open(task) as session:
                history = History(await session.observe())
                outcome = Outcome(reference_patch=make_patch(history.initial, await session.golden()))
                checks = Checks([outcome], task.keys, task.ignore, unordered=bench.unordered)
                judge, ours, theirs = Judge(checks, history.initial), [], []
                for call in [None, *calls]:
                    if call:
                        await session.call(*call, 60)
                        history.append(make_patch(history.final, await session.observe()))
                    ours.append(judge.judge(history, [], "done").verdict == "pass")
                    theirs.append(reports[0]["result_db_hash"] == reports[0]["golden_db_hash"])
        finally:
            await environment.stop()
        record_property("hashes_equal", "".join(str(int(equal)) for equal in theirs))
        return ours, theirs

    return play


def test_all_tasks_load(bench):
    assert len(bench.tasks) == TASKS
    assert sum(bool(task.rubric) for task in bench.tasks) == 30
    assert all(task.prompt and task.system and task.user and task.reference for task in bench.tasks)


@pytest.mark.parametrize("index", SAMPLE)
async def test_the_golden_calls_pass_and_every_prefix_is_judged_as_the_server_does(bench, verdicts, index):
    task = bench.tasks[index]
    ours, theirs = await verdicts(task, [(move.tool, move.args) for move in task.reference])
    assert ours == theirs
    assert ours[-1]


@pytest.mark.parametrize("index", SAMPLE)
async def test_a_spoiled_trial_is_judged_as_the_server_does(bench, verdicts, index):
    task, chance = bench.tasks[index], random.Random(index)
    calls = [(move.tool, copy.deepcopy(move.args)) for move in task.reference]
    at = chance.choice([i for i, (tool, _) in enumerate(calls) if bench.policy(tool).effect != "read"])
    how = chance.choice(["drop", "repeat", "delay", "alter", "alter"])
    if how == "drop":
        del calls[at]
    elif how == "repeat":
        calls.insert(at, calls[at])
    elif how == "delay":
        calls.append(calls.pop(at))
    else:
        holder, name = chance.choice(list(scalars(calls[at][1])))
        value = holder[name]
        holder[name] = not value if isinstance(value, bool) else value + type(value)(1)
    ours, theirs = await verdicts(task, calls)
    assert ours == theirs, f"{task.id}: {how} call {at + 1}"


def scalars(args):
    for name, value in args.items():
        if isinstance(value, dict):
            yield from scalars(value)
        elif isinstance(value, str | int | float):
            yield args, name


@pytest.mark.parametrize(
    "name",
    ["bench-scripted-flaky.jsonl", "bench-scripted-wrong.yaml", "bench-scripted-wrong-no-context.jsonl"],
)
def test_a_replay_adds_the_call_behind_each_difference(cli, bench, proxy_url, shared_data, monkeypatch, name):
    monkeypatch.setenv("PROXY_URL", proxy_url)
    log = shared_data / "thinkingbox" / name
    cli("import", log, "--suite", bench.file)
    assert not cli.json("trials", "--disputed")
    for answer, shown in answered(cli, log):
        assert shown["verdict"] == answer["verdict"]
        assert found_differences(shown) == true_differences(answer)


def test_a_replay_finds_the_deletion_that_a_python_test_overlooked(cli, proxy_url, shared_data):
    Path("suite.yaml").write_text(f"""
environment: {{kind: thinkingbox, url: "{proxy_url}", dataset: {variable("THINKINGBOX_CHECKOUT")}/dataset}}
keys: {{/cloud_drive/files: path}}
ignore: [/cloud_drive/effects]
tasks:
  - id: cloud_drive.py:test_slotfilling_deletefile
    reference: [{{tool: delete_file, args: {{path: Documents/file.txt}}}}]
""")
    log = shared_data / "thinkingbox" / "cloud-drive-scripted-flaky.jsonl"
    cli("import", log, "--suite", "suite.yaml")
    for answer, shown in answered(cli, log):
        found = {
            path: (expected and "present", actual and "present", step)
            for path, (expected, actual, step) in found_differences(shown).items()
        }
        assert found == true_differences(answer, "/cloud_drive")
    assert [trial["repeat"] for trial in cli.json("trials", "--disputed")] == [3]
