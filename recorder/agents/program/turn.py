"""What the agent program can reach during one turn, and what is recorded of it."""

import json
from dataclasses import asdict, replace

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from recorder.agents.call_queue import CallQueue, TurnOver
from recorder.agents.program.relay import Relay, Traffic
from recorder.agents.program.server import SCOPE_KEY, AgentServer, Refusal, body_of
from recorder.records.events import Returned, Said
from recorder.state.codec import Json
from recorder.trial.live import LiveTrial


class ProgramTurn:
    def __init__(self, trial: LiveTrial, server: AgentServer, relay: Relay | None) -> None:
        self.tools = trial.tools
        self.queue = CallQueue()
        self.traffic = Traffic(relay, self) if relay else None
        self.stream = trial.stream
        self._trial, self._server = trial, server
        self._unrecorded: list[Said] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, _, rest = scope["path"][1:].partition("/")[2].partition("/")
        request = Request(scope, receive)
        try:
            if route == "mcp" and not rest:
                await self._server.mcp.handle_request({**scope, SCOPE_KEY: self}, receive, send)
            elif route == "tools":
                answer = json.dumps(await self._over_http(request, rest))
                await Response(answer, media_type="application/json")(scope, receive, send)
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

    async def before_request(self) -> None:
        async def checkpoint() -> None:
            self._record_replies()
            await self._trial.checkpoint()

        await self.queue.ask(checkpoint)

    def on_reply(self, message: Said) -> None:
        """It is recorded with the program's next act, since it may turn out to be the reply."""
        self._unrecorded.append(message)

    def finish(self, reply: str) -> None:
        """A reply that the model wrote is recorded once, with its reasoning and usage."""
        self.queue.close()
        if self.traffic:
            self.traffic.stop()
        said = Said("assistant", reply)
        if reply and self._unrecorded and self._unrecorded[-1].text.strip() == reply:
            said = replace(self._unrecorded.pop(), text=reply, relayed=False)
        self._record_replies()
        if reply:
            self._trial.say(said)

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
