"""The front of one trial under `run`, which lasts for the whole trial, and the agent behind it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from providers.outages import Outages
from providers.protocol import Provider, Throttle
from providers.reasoning import split_reasoning
from recorder.agents.call_queue import CallQueue, TurnOver
from recorder.agents.relay.client import Relay
from recorder.agents.relay.conversation import Conversation
from recorder.agents.relay.front import Front
from recorder.agents.relay.server import SCOPE_KEY, AgentServer, Refusal, body_of, json_response, route_of
from recorder.agents.relay.upstreams import SERVICES, with_traced
from recorder.environments.protocol import Environment, through_relay
from recorder.environments.scratch import scratch_folder
from recorder.errors import BadInput, TrialFault
from recorder.records.coverage import BlindSpot, Unseen
from recorder.records.events import Returned, Said
from recorder.records.runs import TrialRecord
from recorder.records.settings import RunSettings
from recorder.replay.models import TrialModels
from recorder.replay.relayed import RecordedSource
from recorder.replay.scripts import ScriptedSource
from recorder.state.codec import Json
from recorder.trial.hooks import TrialEnded
from recorder.trial.live import LiveTrial
from recorder.trial.preparation import Act
from recorder.trial.runner import TrialRunner, TrialSpec

_NO_REQUEST = "the relay saw no request; does the agent set a base URL of its own?"
_NOT_ANSWERED = "The agent crashed before it told its model this call's result."


class RelayedAgent(ABC):
    """An agent that runs outside this process. A subclass says how it is made to take a turn."""

    scratch: Path
    includes_services = False
    """Whether the trial's services are part of the agent. Otherwise they are the tools that we call."""

    def __init__(self, settings: RunSettings, throttle: Throttle | None = None) -> None:
        self.server, self.relay = AgentServer(), Relay(settings, throttle)
        self.own_tools = False
        self.script: Provider | None = None
        """Plays the agent's model, where the run names a scripted one."""
        self._fronts: dict[str, TrialFront] = {}
        self._stack = ExitStack()

    @abstractmethod
    async def answer(self, trial: LiveTrial, front: "TrialFront") -> None:
        """Gives the agent the user's newest message, waits for its answer, and calls `front.end_turn`."""

    async def start(self, environment: Environment) -> None:
        """All that is slow happens here, and not on a trial's clock."""
        self.own_tools = environment.agent_has_tools
        self.includes_services |= self.own_tools
        self.scratch = self._stack.enter_context(scratch_folder())
        await self.relay.start()
        if self.own_tools:
            await self.server.start()
        else:
            from recorder.agents.relay.mcp_tools import mcp_manager

            await self.server.start(mcp_manager())

    async def run_trial(self, runner: TrialRunner, spec: TrialSpec) -> TrialRecord:
        script = ScriptedSource(self.script, spec.task.id, spec.summary.repeat) if self.script else None
        with self.fronting(spec.summary.id, spec.models, script) as front:
            return await runner.run(replace(spec, act=partial(front.serve, spec.act)))

    @contextmanager
    def fronting(
        self, trial_id: str, models: TrialModels, script: ScriptedSource | None
    ) -> Iterator["TrialFront"]:
        """The front is up before the session opens, so that the trial's services can be given its address."""
        front = self._fronts[trial_id] = TrialFront(self, trial_id, models, script)
        outer = through_relay.set(front.variables if self.includes_services else through_relay.get())
        try:
            with self.server.answering(trial_id, front):
                yield front
        finally:
            front.traffic.stop()
            through_relay.reset(outer)
            del self._fronts[trial_id]

    async def take_turn(self, trial: LiveTrial) -> None:
        front = self._fronts[trial.id]
        await front.queue.ask(trial.checkpoint)
        front.conversation.on_prompt()
        await self.answer(trial, front)

    async def aclose(self) -> None:
        with self._stack:
            await self.server.aclose()
            await self.relay.aclose()


class TrialFront(Front):
    """It has one conversation. A fault or a refusal ends the trial, and the agent then gets a 410."""

    def __init__(
        self, agent: RelayedAgent, trial_id: str, models: TrialModels, script: ScriptedSource | None
    ) -> None:
        self.queue, self.url = CallQueue(), agent.server.url_for(trial_id)
        super().__init__(agent.relay, self.url)
        self._unrelayed: BlindSpot | None = None
        """What the relay has refused, unless the agent has since asked its model in another way."""
        self._agent, self._secret = agent, agent.server.secret_of(trial_id)
        self._conversation: Conversation | None = None
        self._models, self._script = models, script
        self.traffic.source = RecordedSource(models, (script or self.traffic.source).send)

    @property
    def conversation(self) -> Conversation:
        if self._conversation is None:
            raise Refusal(409, "The trial has not begun.")
        return self._conversation

    @property
    def trial(self) -> LiveTrial:
        return self.conversation.trial

    @property
    def outages(self) -> Outages:
        return self._conversation.trial.outages if self._conversation else Outages()

    def variables(self, env: Mapping[str, str], cwd: Path, command: Sequence[str]) -> dict[str, str]:
        """Points a process at this front, given the environment, folder and command that it starts with."""
        ours = self.traffic.routes.variables(
            env, cwd, command, SERVICES if self._script else self._models.services
        )
        return with_traced({**env, **ours}, self._agent.scratch)

    def masked(self, text: str) -> str:
        """Takes the trial's secrets out of text that the agent wrote."""
        return str(self.trial.masked(text.replace(self._secret, "[secret]")))

    async def serve(self, act: Act, trial: LiveTrial) -> None:
        """Records requests for as long as `act` runs, between its turns too."""
        self._conversation = conversation = Conversation(trial, self.queue.ask, self._agent.own_tools)
        if self._script:
            self._script.events, self._script.variables = trial.events, trial.agent_variables
        acting = asyncio.ensure_future(act(trial))
        try:
            await self.queue.serve(until=acting)
        finally:
            acting.cancel()
            try:
                await asyncio.gather(acting, return_exceptions=True)
            finally:
                self.queue.close()
                self.traffic.stop()
                conversation.record_messages()
        acting.result()
        trial.outages.check_turn(crashed=False)  # a worker may have met one after the last turn

    def on_answer(self, text: str) -> None:
        self.conversation.on_answer(Said("assistant", *split_reasoning(self.masked(text))))

    async def end_turn(self, answer: str, crash: str | None = None) -> None:
        """Records the agent's answer. With `crash`, which says how the agent failed, the trial ends."""
        trial = self.trial

        async def record() -> None:
            if trial.own_calls.open:
                await trial.record_changes()
                trial.own_calls.close(_NOT_ANSWERED if crash else None)
            self.on_answer(answer)
            if self._agent.relay.enabled and not self.traffic.requests:
                trial.note("info", _NO_REQUEST, "no_request")
            if self._unrelayed:
                raise Unseen(self._unrelayed)
            if ending := trial.outages.check_turn(crashed=bool(crash)):
                raise TrialEnded(*ending)
            if crash:
                raise TrialEnded("crashed", crash)

        await self.queue.ask(record)

    def on_unrelayed(self, spot: BlindSpot) -> None:
        self._unrelayed = spot

    async def conversation_of_request(self, *_: object) -> Conversation | None:
        self._unrelayed = None
        return self._conversation

    async def conversation_of_report(self, *_: object) -> Conversation | None:
        return self._conversation

    @contextmanager
    def recording(self, conversation: Conversation | None = None) -> Iterator[None]:
        try:
            yield
        except TurnOver:
            raise Refusal(410, "The trial is over.") from None

    async def refuse(self, reason: str) -> NoReturn:
        cause = "a person refused a call, and only the agent could tell its model so"
        await self._end(TrialEnded("handed_off", f"{cause}; the model's reply was not passed on"))

    async def call(self, tool: str, arguments: str) -> Returned:
        """Sends a call to one of the environment's tools."""

        async def step() -> Returned:
            self.conversation.record_messages()
            return await self.trial.call(tool, arguments)

        return await self.queue.ask(step)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, rest = route_of(scope)
        try:
            if route == "mcp" and not rest and (mcp := self._agent.server.mcp):
                await mcp.handle_request({**scope, SCOPE_KEY: self}, receive, send)
            elif route == "tools":
                await json_response(await self._over_http(Request(scope, receive), rest))(
                    scope, receive, send
                )
            else:
                await super().__call__(scope, receive, send)
        except (TrialEnded, TrialFault, BadInput) as error:  # such as from the source of the replies
            await self._end(error)

    async def _end(self, error: Exception) -> NoReturn:
        async def fail() -> None:
            raise error

        failed = self.queue.submit(fail)
        if self._conversation:  # the agent waits, so that it is stopped before it can act on the refusal
            with self.recording():
                await asyncio.wrap_future(failed)
        raise Refusal(410, "The trial is over.")

    async def _over_http(self, request: Request, tool: str) -> Json:
        if request.method == "GET" and not tool:
            return [asdict(spec) for spec in self.trial.tools]
        if request.method != "POST" or not tool:
            raise Refusal(405, "GET this address to list the tools, or POST to /NAME to call one.")
        with self.recording():
            returned = await self.call(tool, (await body_of(request)).decode("utf-8-sig", "replace"))
        # A tool's error comes with 200 too: HTTP clients send a call again on some other statuses.
        return {"result": returned.result, "error": returned.error}
