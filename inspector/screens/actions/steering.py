"""Pausing, cancelling and breakpoints, for a run that is recording."""

import asyncio
from functools import partial
from typing import cast

from inspector.drawing.events import held_lines
from inspector.drawing.lines import Line
from inspector.drawing.marks import trial_name
from inspector.messages import ShowTrial
from inspector.screens.base import SharedActions
from inspector.screens.dialogs import Answers, Field, Form, Menu
from inspector.widgets.form_parts import Choice
from recorder.errors import BadInput
from recorder.store import steering
from recorder.store.tasks import known_tools


class SteerActions(SharedActions):
    NAME = "steer"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        run = self.live_run.run
        when = {
            "pause": run.live,
            "breakpoint": run.live,
            "cancel_run": run.live,
            "answer": bool(self.live_run.held),
        }
        return when.get(action, True)

    async def action_pause(self) -> None:
        await self._request("pause" if self.live_run.run.status == "running" else None)

    def action_cancel_run(self) -> None:
        async def submit(_: Answers) -> None:
            await self._request("cancel")

        about = "Trials that are running will be interrupted. `trialscope resume` can finish the run later."
        self.app.push_screen(Form(f"Cancel {self.live_run.run.name}?", [], submit, about, "cancel the run"))

    async def action_breakpoint(self) -> None:
        store, run = self.review.store, self.live_run.run
        known = await asyncio.to_thread(known_tools, store, run)
        tools = list(dict.fromkeys([*run.breakpoints, *known]))

        def row(tool: str, _width: int) -> Line:
            return [("◆ ", "warn bold"), (tool, "bold")] if tool in run.breakpoints else [("  " + tool, "")]

        async def toggle(tool: str | None) -> None:
            if tool:
                wanted = sorted({*self.live_run.run.breakpoints} ^ {tool})
                await self.screen.attempt(asyncio.to_thread(steering.set_breakpoints, store, run, wanted))
                self.screen.tell(f"Calls to {tool} " + ("wait for you" if tool in wanted else "go through"))

        async def typed(given: Answers) -> None:
            await toggle(given["tool"])

        title = "Hold calls to a tool for approval"
        if known:
            self.app.push_screen(Menu(title, tools, row), toggle)
        else:
            about = "The run has not stored its tools yet. Type the name of one."
            if tools:
                about += f" Held now: {', '.join(tools)}."
            self.app.push_screen(Form(title, [Field("tool")], typed, about, "set or clear"))

    async def action_answer(self) -> None:
        here, held, reviewer = self.screen.current(), self.live_run.held, self.review.reviewer
        call = next((each for each in held if here and each.trial == here.id), held[0])
        reviewed = await self.feed.reviewed(call.trial)

        async def submit(given: Answers) -> None:
            approved = given["answer"] == "approve"
            if approved and given["reason"]:
                raise BadInput("A reason goes with a refusal. Choose refuse, or clear the reason to approve.")
            answer = call.trial, call.step, approved, reviewer, given["reason"]
            if not await asyncio.to_thread(steering.decide, self.review.store, *answer):
                self.screen.alert("Someone else has answered this call already.", "warning")
            await self.feed.catch_up()

        title = f"{trial_name(reviewed.trial.summary)} wants to call {call.tool}"
        fields = [
            Field("answer", "approve", ("approve", "refuse")),
            Field("reason", hint="typing one refuses the call; the agent is told"),
        ]
        self.app.clear_notifications()  # they would cover the dialog
        self.app.post_message(ShowTrial(self.feed, reviewed.trial.summary))
        form = Form(title, fields, submit, partial(held_lines, reviewed.reader, call), "answer", quick=True)
        answer = cast(Choice, form.inputs["answer"])
        form.lines[0].on_edit = lambda reason: answer.choose("refuse" if reason else answer.value)
        self.app.call_next(self.app.push_screen, form)

    async def _request(self, wanted: steering.Request) -> None:
        await asyncio.to_thread(steering.request, self.review.store, self.live_run.run, wanted)
        await self.feed.catch_up()
