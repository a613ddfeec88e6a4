"""A `watch` run, whose conversations keep arriving."""

import asyncio
import subprocess
import sys

from inspector.models.notices import NoticeLimit
from tests.agents.desk import Desk, LenientServer
from tests.agents.test_watch import FORBID, obedient, write_suite
from tests.inspector.driver import inspecting

AGENT = """
    import sys
    print("ready", flush=True)
    for line in sys.stdin:
        name, prompt = line.split()
        Chat(prompt=prompt, x_trialscope_session=name).run()
"""


async def test_conversations_arrive_with_notices_and_a_label_meets_the_one_that_was_chosen(cli, tmp_path):
    def talk(*lines):
        watch.stdin.write("".join(f"{line}\n" for line in lines))
        watch.stdin.flush()

    desk = Desk(cli, tmp_path)
    write_suite(desk, FORBID | {"rules": [{"id": "no-mail", "call": "send_mail", "at_most": 0}]})
    with LenientServer(obedient) as model:
        options = "--agent", desk.command(AGENT), "--base-url", model.url, "--idle", "0.2"
        command = [sys.executable, "-m", "inspector", "watch", "suite.yaml", *options]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as watch:
            assert await asyncio.to_thread(watch.stdout.readline) == "ready\n"
            async with inspecting(tmp_path / "trialscope.db") as user:
                await user.sees("● watching", "None yet.")
                talk("kim spoil")
                await user.sees("⊘ Forbidden change", "kim: forbidden change at /desk/T-2.json")
                talk("sam mail")
                await user.sees("✗ Broken rule", "sam: rule no-mail was broken")
                await user.sees("failed 2", "forbidden 1", "send_mail agent broke a rule")
                await user.types("a")
                await user.sees("The list was moving")
                talk("lee look")
                await user.sees("ended 3/3", "clean 1")
                await user.types("a", "Q")
                await user.sees("2 new, 0 known", "1 of 2 decided")
            watch.communicate()
    assert [label["trial"] for label in cli.json("labels")] == [cli.json("show", "desk-watch/sam/1")["id"]]


def test_a_flood_of_notices_is_counted_and_none_goes_unmentioned():
    limit = NoticeLimit()
    results = [
        limit.let_through(list(range(count)), at) for at, count in ((0, 2), (1, 5), (2, 1), (7, 0), (20, 1))
    ]
    assert results == [([0, 1], 0), ([0], 0), ([], 0), ([], 5), ([0], 0)]
