"""Has a script play the model of an agent that runs its own tools."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import httpx2

from providers.failures import Failure
from providers.protocol import Message, Provider, Request
from recorder.messages.wire import RelayedRequest, api_of, body_sent, read_request
from recorder.records.coverage import BlindSpot, Unseen
from recorder.records.events import Event, Said
from recorder.records.recordings import StoredReply
from recorder.replay.replies import response_of
from recorder.replay.text_forms import as_text
from recorder.replay.wire_forms import wire_reply
from recorder.state.codec import dumps, parse

NOTHING_TO_SAY = "(The script has nothing to say.)"
"""Frameworks ask again, or give up, if a reply is empty."""
_NO_MESSAGE = re.compile(r"(?<!chat)/completions$|/compact$")
_FILLED_IN = re.compile(r"\$\{(TRIAL_DIR|TRIAL_\w*PORT)\}")


class ScriptedSource:
    """It keeps its own place in the script, since an agent may trim or leave out the history."""

    def __init__(self, script: Provider, task: str, repeat: int) -> None:
        self.events: Sequence[Event] = ()
        """The trial's. At a fork, the script goes on after the calls that these hold."""
        self.variables: Callable[[], Mapping[str, str]] = dict
        self._script, self._task, self._repeat = script, task, repeat
        self._given: list[Message] | None = None
        self._inherited = self._replies = 0
        self._offered: set[str] = set()
        self._last: tuple[bytes, StoredReply] | None = None

    async def send(self, sent: httpx2.Request, route: str) -> httpx2.Response:
        if sent.method == "GET":
            return response_of(
                StoredReply({"error": {"message": "A script plays the model."}}, status=404), sent
            )
        try:
            if (api := api_of(sent.method, route)) is None or _NO_MESSAGE.search(route):
                raise Failure("it asks for no message")
            request = read_request(api, body := body_sent(sent))
        except Failure as failure:
            cause = f"a script cannot answer the agent's request to {route}, since {failure.message}"
            raise Unseen(
                BlindSpot(cause, "record a run with a real model, and replay that", "ending")
            ) from None
        retried = sent.headers.get("x-stainless-retry-count", "0") != "0"
        if not (retried and self._last and self._last[0] == sent.content):
            self._replies += 1
            streamed = sent.url.params.get("alt") == "sse" or bool(parse(body).get("stream"))
            reply = wire_reply(
                api, as_text(await self._next(request), request), self._replies, streamed=streamed
            )
            is_list = route.endswith(":streamGenerateContent") and not streamed
            self._last = sent.content, replace(reply, body=[reply.body]) if is_list else reply
        return response_of(self._last[1], sent)

    async def _next(self, request: RelayedRequest) -> Message:
        if self._given is None:
            said = (each for each in self.events if isinstance(each, Said) and each.role == "assistant")
            self._given = [Message("assistant", each.text, calls=each.calls) for each in said]
            self._inherited = len(self._given)
        asked = Request("", self._given, task=self._task, repeat=self._repeat, inherited=self._inherited)
        message = (await self._script.complete(asked)).message
        offered = {tool.name for tool in request.tools or request.described}
        # A sub-agent or a guardrail lacks the tool, so the call waits for the agent that has it.
        if any(call.name in self._offered - offered for call in message.calls):
            return Message("assistant", NOTHING_TO_SAY)
        self._offered |= offered
        self._given.append(message)
        calls = tuple(replace(call, arguments=self._filled(call.arguments)) for call in message.calls)
        return Message("assistant", message.text or ("" if calls else NOTHING_TO_SAY), calls=calls)

    def _filled(self, arguments: str) -> str:
        """A recorded call has `${TRIAL_DIR}` where it named its trial's folder, and so may a script."""
        return _FILLED_IN.sub(
            lambda found: dumps(self.variables().get(found[1], found[0])).decode()[1:-1], arguments
        )
