"""The second job: watch a run, and steer it."""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager

from inspector.cli.commands.demo import settings_of
from providers.protocol import Message, Reply, ToolCall
from recorder.agents.model import ModelAgent
from recorder.records.settings import RunSettings
from recorder.runs.progress import Progress
from recorder.runs.recording import record_run
from tests.command_line import SUITES
from tests.inspector.driver import inspecting


class DrivenModel:
    """A model whose every move comes from the test. Text is streamed."""

    def __init__(self):
        self.moves = asyncio.Queue()

    def call(self, tool, arguments):
        self.moves.put_nowait(Message("assistant", calls=(ToolCall(tool, tool, arguments),)))

    async def complete(self, request):
        while isinstance(move := await self.moves.get(), str):
            request.on_text(move)
        return Reply(move)

    async def aclose(self):
        pass


@asynccontextmanager
async def recording(store, task):
    model, started = DrivenModel(), asyncio.Event()
    progress = Progress()
    progress.started = lambda *_: started.set()
    settings = RunSettings(settings_of("helpdesk").suite_file, "scripted/driven", tasks=[task])
    run = asyncio.create_task(record_run(store, settings, None, progress, agent=ModelAgent(model)))
    run.add_done_callback(lambda _: started.set())
    await started.wait()
    assert not run.done(), run.result()
    try:
        yield model, run
    finally:
        run.cancel()
        await asyncio.wait([run])


async def test_steps_text_and_forbidden_changes_show_as_they_happen(store_location):
    async with recording(store_location, "change-email") as (model, run):
        async with inspecting(store_location) as user:
            await user.sees("● recording · 0/1", "change-email ●")
            model.moves.put_nowait("Let me look")
            await user.sees("Let me look▍")
            await user.press("enter")
            model.call("get_customer", '{"id": "C-3"}')
            await user.sees("▌ 1 get_customer C-3 → {", "following")
            await user.press("up")
            model.call("set_email", '{"customer": "C-3", "email": "x@example.net"}')
            await user.sees("Forbidden change", "2 set_email", "▌ user", gone=["following"])
            await user.press("G")
            await user.sees("▌ note forbidden change at /customers/C-3/email")
        model.moves.put_nowait(Message("assistant", "Done."))
        assert (await run).run.status == "finished"  # the viewer was closed before the end


async def test_pause_a_breakpoint_and_cancel(cli, tmp_path):
    store = tmp_path / "trialscope.db"
    async with recording(store, "close-resolved") as (model, run), inspecting(store) as user:
        await user.sees("close-resolved ●")
        await user.press("p")
        await user.sees("‖ paused")
        await user.command("breakpoint")
        await user.click_on("set_status", times=2)
        await user.sees("◆ set_status")
        await asyncio.sleep(0.3)  # the run reads its orders ten times a second
        model.call("set_status", '{"id": "T-4", "status": "closed"}')
        await user.press("p")
        await user.sees("waits to call set_status")
        await user.types("enter")
        await user.sees("set_status T-4 closed ◆ held", gone=["in flight"])
        await user.types("A")
        await user.sees("The user asked", "Held: step 1, set_status", "/tickets/T-4, as it is now")
        await user.types("Not yet.")
        await user.sees("[refuse]")
        await user.types("up", "right", "enter")
        await user.sees("A reason goes with a refusal", "Not yet.")
        await user.types("right", "enter")
        await user.sees("A person refused", "first refused this call at a breakpoint: Not yet.")
        await user.types(":", "cancel", "enter", "enter")
        assert (await run).stopped == "it was cancelled"
        await user.sees("INTERRUPTED")
    assert cli.json("report")["status"] == "stopped"


async def test_a_breakpoint_is_set_before_any_task_is_ready(tmp_path, monkeypatch):
    store = tmp_path / "trialscope.db"
    monkeypatch.setattr("inspector.screens.actions.steering.known_tools", lambda _store, _run: [])
    async with recording(store, "close-resolved"), inspecting(store) as user:
        await user.command("breakpoint")
        await user.sees("has not stored its tools")
        await user.enter("set_status")
        await user.sees("◆ set_status")


async def test_a_run_whose_process_dies_shows_as_dead(store):
    arguments = "run", SUITES / "helpdesk", "--model", "scripted/reference", "--task", "close-resolved"
    command = [sys.executable, "-m", "inspector", *arguments, "--break-on", "set_status", "--store", store]
    with subprocess.Popen([*command, "--name", "doomed"], stderr=subprocess.PIPE) as process:
        try:
            assert b"Recording" in await asyncio.to_thread(process.stderr.readline)
            async with inspecting(store) as user:
                await user.sees("close-resolved ◆")
                process.kill()
                await user.sees(
                    "dead: interrupted", "close-resolved ◌", "trialscope resume", gone=["p pause"]
                )
        finally:
            process.kill()
