"""What the agent program can reach during one turn, and what is recorded of it."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from providers.protocol import ToolSpec
from providers.reasoning import split_reasoning
from recorder.agents.call_queue import CallQueue, TurnOver
from recorder.agents.relay.calls import RelayedCalls, Round
from recorder.agents.relay.forwarding import Relay, RelayedReply, Traffic, is_retry
from recorder.agents.relay.reported import ReportedCalls
from recorder.agents.relay.server import (
    SCOPE_KEY,
    AgentServer,
    Refusal,
    body_of,
    json_response,
    report_of,
    route_of,
)
from recorder.messages.wire import RelayedRequest
from recorder.records.events import Returned, Said
from recorder.state.codec import Json
from recorder.trial.hooks import TrialEnded
from recorder.trial.live import LiveTrial


class ProgramTurn:
    def __init__(self, trial: LiveTrial, server: AgentServer, relay: Relay | None, own_tools: bool) -> None:
        """With `own_tools`, the calls in the model's replies are steps."""
        self.queue, self.outages = CallQueue(), trial.outages
        self.traffic = Traffic(relay, self) if relay else None
        self.stream, self.instructions = trial.stream, trial.instructions
        self._trial, self._server = trial, server
        self._relayed = RelayedCalls(trial) if own_tools else None
        self._reported = ReportedCalls(trial, self.queue.ask)
        self._unrecorded: list[Said] = []

    @property
    def tools(self) -> Sequence[ToolSpec]:
        return self._trial.tools

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, rest = route_of(scope)
        request = Request(scope, receive)
        try:
            if route == "mcp" and not rest and self._server.mcp:
                await self._server.mcp.handle_request({**scope, SCOPE_KEY: self}, receive, send)
            elif route == "tools":
                await json_response(await self._over_http(request, rest))(scope, receive, send)
            elif route == "calls":
                report = await report_of(request, rest)
                self._record_replies()
                await json_response(await self._reported.on_report(rest, report))(scope, receive, send)
            elif self.traffic:
                await self.traffic.forward(route, rest, request, send)
            else:
                raise Refusal(404, "There is nothing at this address.")
        except TurnOver:
            raise Refusal(410, "The trial is over.") from None

    async def call(self, tool: str, arguments: str) -> Returned:
        async def step() -> Returned:
            self._record_replies()
            return await self._trial.call(tool, arguments)

        return await self.queue.ask(step)

    async def on_request(self, request: RelayedRequest | None, headers: Mapping[str, str]) -> "_TurnSink":
        async def before_it_is_sent() -> Round | None:
            self._record_replies()
            round = await self._relayed.on_request(request, is_retry(headers)) if self._relayed else None
            await self._trial.checkpoint()
            return round

        return _TurnSink(self, await self.queue.ask(before_it_is_sent))

    async def on_reply(self, round: Round | None, reply: RelayedReply) -> None:
        if round and (reply.message.calls or reply.served):
            await self.queue.ask(partial(self._take_calls, round, reply))
            return
        if round:
            round.reply_id = reply.id
        # It is recorded with the program's next act, since it may turn out to be the program's reply.
        self._unrecorded.append(
            self._relayed.said(round, reply.message) if self._relayed and round else reply.message
        )

    def on_lost(self, round: Round | None) -> None:
        async def doubt_its_calls() -> None:
            if self._relayed and round:
                self._relayed.on_lost(round)

        self.queue.submit(doubt_its_calls)

    def finish(self, stdout: str) -> None:
        """A reply that the model wrote is recorded once, with its reasoning and usage."""
        self.queue.close()
        if self.traffic:
            self.traffic.stop()
        text, reasoning = split_reasoning(stdout)
        said = Said("assistant", text, reasoning)
        if said.text and self._unrecorded and self._unrecorded[-1].text.strip() == said.text:
            said = replace(self._unrecorded.pop(), text=said.text, relayed=False, agent="")
        self._record_replies()
        if stdout:
            self._trial.say(said)

    async def _take_calls(self, round: Round, reply: RelayedReply) -> None:
        assert self._relayed is not None
        self._record_replies()
        await self._relayed.on_served(round, reply.served)
        self._unrecorded.append(self._relayed.said(round, reply.message))
        if reply.message.calls:
            self._record_replies()
        if await self._relayed.on_reply(round, reply.id, reply.message.calls):
            cause = "a person refused a call, and only the agent could tell its model so"
            raise TrialEnded("handed_off", f"{cause}; the model's reply was not passed on")
        if reply.message.calls:
            await self._trial.committed()  # so that after a crash a person can see what was in flight

    def _record_replies(self) -> None:
        while self._unrecorded:
            self._trial.say(self._unrecorded.pop(0))

    async def _over_http(self, request: Request, tool: str) -> Json:
        if request.method == "GET" and not tool:
            return [asdict(spec) for spec in self.tools]
        if request.method != "POST" or not tool:
            raise Refusal(405, "GET this address to list the tools, or POST to /NAME to call one.")
        # A tool's error comes with 200 too: HTTP clients send a call again on some other statuses.
        returned = await self.call(tool, (await body_of(request)).decode("utf-8-sig", "replace"))
        return {"result": returned.result, "error": returned.error}


class _TurnSink:
    def __init__(self, turn: ProgramTurn, round: Round | None) -> None:
        self.stream = turn.stream
        self._turn, self._round = turn, round

    async def on_reply(self, reply: RelayedReply) -> None:
        try:
            await self._turn.on_reply(self._round, reply)
        except TurnOver:
            raise Refusal(410, "The trial is over.") from None
        except asyncio.CancelledError:  # the program has hung up
            self._turn.on_lost(self._round)
            raise

    def on_end(self) -> None:
        pass
