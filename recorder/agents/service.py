"""An agent that is a chat service: each turn is an HTTP request, and its answer is read from the reply."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import quote
from weakref import WeakKeyDictionary

import httpx
import httpx2

from providers.json_text import well_formed
from providers.protocol import Throttle
from recorder.agents.call_queue import messages_so_far, newest_prompt
from recorder.agents.program.agent import end_in_crash, how_it_ended, tool_addresses
from recorder.agents.relay.trial_front import RelayedAgent, TrialFront
from recorder.environments.protocol import OutcomeUnknown
from recorder.environments.system.http_client import (
    LOOPBACK,
    HttpClient,
    HttpReply,
    ServerGone,
    ServerUnreachable,
    Site,
)
from recorder.errors import BadInput, TrialFault
from recorder.inputs import secrets
from recorder.limits import TOOL_RESULT_BYTES
from recorder.records.coverage import BlindSpot, Unseen
from recorder.records.settings import RunSettings
from recorder.state.codec import Json, parse
from recorder.state.keys import Keys
from recorder.state.paths import parse_path
from recorder.state.values import ABSENT, brief, text_of
from recorder.suite.model import AgentRequest, ChatService, Suite
from recorder.text import shortened
from recorder.trial.live import LiveTrial

_QUOTED_CHARACTERS = 300
_WHOLE_VARIABLE = re.compile(r"\$\{(\w+)\}")


class _Crash(Exception):
    """The service failed to answer, which is the agent's failure unless its model had an outage."""


@dataclass(slots=True)
class _Client:
    """What one trial's user holds between turns."""

    site: Site
    cookies: httpx.Cookies
    kept: dict[str, Json] = field(default_factory=dict)


class ServiceAgent(RelayedAgent):
    includes_services = True

    def __init__(
        self, settings: RunSettings, suite: Suite, chat: ChatService, throttle: Throttle | None
    ) -> None:
        super().__init__(settings, throttle)
        self._chat, self._file, self._http = chat, suite.file, HttpClient()
        self._clients = WeakKeyDictionary[TrialFront, _Client]()

    async def answer(self, trial: LiveTrial, front: TrialFront) -> None:
        chat, variables = self._chat, self._variables(trial, front)
        service = trial.speak_to(chat.service) if chat.service else None
        try:
            if (client := self._clients.get(front)) is None:
                url = service.url if service else self._filled(chat.url, variables)
                client = self._clients[front] = self._client_for(url)
                if chat.start:
                    await self._ask("start", chat.start, client, variables)
            answer = _answer_in(await self._ask("send", chat.send, client, variables), chat.send.reply)
        except _Crash as crash:
            code = await service.exit_code() if service else None
            log = secrets.masked_error(front.masked(service.stderr().strip())) if service else ""
            cause = how_it_ended(code, log) if code else secrets.masked_error(front.masked(str(crash)))
            await end_in_crash(front, "", cause, log)
        except TrialFault:
            await front.end_turn("")  # What it did before is still judged.
            raise
        else:
            await front.end_turn(answer)

    async def aclose(self) -> None:
        await self._http.aclose()
        await super().aclose()

    def _variables(self, trial: LiveTrial, front: TrialFront) -> dict[str, Json]:
        messages = messages_so_far(trial.events)
        return {
            **trial.agent_variables(),
            **({} if self.own_tools else tool_addresses(front)),
            "TRIALSCOPE_TRIAL": trial.id,
            "TRIALSCOPE_PROMPT": well_formed(newest_prompt(messages)),
            "TRIALSCOPE_SYSTEM": well_formed(trial.system),
            "TRIALSCOPE_MESSAGES": [{"role": m["role"], "content": well_formed(m["text"])} for m in messages],
        }

    def _client_for(self, url: str) -> _Client:
        try:
            site = Site(url, {})
        except ValueError as error:
            raise BadInput(str(error), self._file, "agent.url") from None
        # As in a browser, a `Secure` cookie goes to this machine without TLS.
        secure = ("https", "http") if site.url("").host in LOOPBACK else ("https",)
        return _Client(site, httpx.Cookies(CookieJar(DefaultCookiePolicy(secure_protocols=secure))))

    async def _ask(
        self, name: str, template: AgentRequest, client: _Client, variables: Mapping[str, Json]
    ) -> HttpReply:
        """Sends the request once, since the agent may have acted even if no reply comes."""
        request = self._request(name, template, client, {**variables, **client.kept})
        about = f"{request.method} {template.path}"
        try:
            reply = await self._http.send(request, math.inf, TOOL_RESULT_BYTES)
        except (OutcomeUnknown, ServerGone):
            raise _Crash(f"the agent dropped the connection of {about}") from None
        except ServerUnreachable:
            if self._chat.service:  # It listened when the trial began.
                raise _Crash(f"the agent no longer listened for {about}") from None
            raise
        if not reply.head.is_success:
            cause = f"the agent answered {about} with {shortened(reply.summary, _QUOTED_CHARACTERS)}"
            if reply.head.is_server_error:
                raise _Crash(cause)
            is_busy = reply.head.status_code in (408, 429)
            raise Unseen(BlindSpot(cause, "" if is_busy else f"check `agent.{name}`", "ending", is_busy))
        client.cookies.extract_cookies(reply.head)
        for variable, pointer in template.keep.items():
            client.kept[variable] = _values_at(reply, pointer, f"agent.{name}.keep")[0]
        return reply

    def _request(
        self, name: str, template: AgentRequest, client: _Client, variables: Mapping[str, Json]
    ) -> httpx.Request:
        path = self._filled(template.path, {key: _segment(value) for key, value in variables.items()})
        headers = {key: self._filled(value, variables) for key, value in template.headers.items()}
        try:
            body = self._body(template.body, variables)
            request = client.site.request(template.method.upper(), path, headers, body)
        except ValueError as error:
            raise TrialFault(f"agent.{name} cannot be sent: {error}") from None
        client.cookies.set_cookie_header(request)
        return request

    def _body(self, template: Json, variables: Mapping[str, Json]) -> Json:
        """A text that is one variable takes its value with its type, so that a kept number stays one."""
        if isinstance(template, dict):
            return {key: self._body(member, variables) for key, member in template.items()}
        if isinstance(template, list):
            return list(map(partial(self._body, variables=variables), template))
        if not isinstance(template, str):
            return template
        whole = _WHOLE_VARIABLE.fullmatch(template)
        return variables[whole[1]] if whole and whole[1] in variables else self._filled(template, variables)

    def _filled(self, template: str | None, variables: Mapping[str, Json]) -> str:
        try:
            texts = {name: text_of(value) for name, value in variables.items()}
            return str(secrets.expand(template, self._file, texts))
        except BadInput as error:
            raise BadInput(error.cause, self._file, "agent") from None


def _segment(value: Json) -> str:
    """Writes a value so that it cannot lead the request to another route."""
    text = quote(text_of(value), safe="")
    return text.replace(".", "%2E") if text in (".", "..") else text


def _answer_in(reply: HttpReply, pointer: str | None) -> str:
    if pointer is None:
        return "".join(_events(reply)).strip()
    values = _values_at(reply, pointer, "agent.send.reply")
    return "".join(text_of(value) for value in values if value is not None).strip()


def _values_at(reply: HttpReply, pointer: str, setting: str) -> list[Json]:
    """Gives the value at a path of the reply's JSON or, in a stream, of each event that has one."""
    path = parse_path(pointer)
    if values := [value for each in _documents(reply) if (value := Keys().get(each, path)) is not ABSENT]:
        return values
    cause = f"the agent's reply has nothing at {pointer}: {brief(reply.text, _QUOTED_CHARACTERS)}"
    raise Unseen(BlindSpot(cause, f"check `{setting}`", "ending"))


def _documents(reply: HttpReply) -> Iterator[Json]:
    for event in _events(reply):
        try:
            yield parse(event)
        except ValueError:  # It is JSON lines, or a mark such as `[DONE]`.
            for line in event.split("\n"):
                with suppress(ValueError):
                    yield parse(line)


def _events(reply: HttpReply) -> list[str]:
    """Gives the data of each server-sent event, or else the whole body."""
    if not (kind := reply.head.headers.get("content-type", "")).lower().startswith("text/event-stream"):
        return [reply.text]
    request = httpx2.Request("GET", str(reply.head.url))
    stream = httpx2.Response(
        200, headers={"content-type": kind}, content=reply.body + b"\n\n", request=request
    )
    return [event.data for event in httpx2.EventSource(stream, None) if event.data != "[DONE]"]
