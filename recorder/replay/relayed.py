"""The source of a relay's replies under `run`: the recording while it fits, and otherwise the model."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import httpx2

from recorder.messages.wire import body_sent
from recorder.records.recordings import StoredReply
from recorder.replay.models import TrialModels
from recorder.replay.replies import REPLAYED, end_as_recorded, has_last_event, response_of, stored_reply
from recorder.replay.takeover import Takeover
from recorder.state.codec import Json, digest, dumps, parse

Send: TypeAlias = Callable[[httpx2.Request, str], Awaitable[httpx2.Response]]


class RecordedSource:
    def __init__(self, models: TrialModels, model: Send) -> None:
        """`model` is the real service, or a script."""
        self._takeover = Takeover(models.added_message)
        self._models, self._model = models, model

    async def send(self, sent: httpx2.Request, route: str) -> httpx2.Response:
        request, retried = _request_json(sent), sent.headers.get("x-stainless-retry-count", "0") != "0"
        number, recorded = self._models.open("agent", f"{sent.method} {route}", request, retried=retried)
        if recorded:
            self._takeover.note(request, recorded)
            if not recorded.status:
                await end_as_recorded(recorded)
            return response_of(recorded, sent)
        if (changed := self._takeover.for_the_model(request)) is not request:
            headers = [
                pair
                for pair in sent.headers.raw
                if pair[0].lower() not in (b"content-length", b"content-encoding")
            ]
            sent = httpx2.Request(
                sent.method, sent.url, headers=headers, content=dumps(changed), extensions=sent.extensions
            )
        try:
            response = await self._model(sent, route)
        except httpx2.RequestError:
            self._models.close(number, StoredReply(status=0, ending="cut"))
            raise
        headers = [pair for pair in response.headers.raw if pair[0].lower() != b"content-encoding"]
        copying = _Copying(response, lambda reply: self._models.close(number, reply))
        extensions = {REPLAYED: response.extensions.get(REPLAYED)}
        return httpx2.Response(
            response.status_code, headers=headers, stream=copying, request=sent, extensions=extensions
        )


class _Copying(httpx2.AsyncByteStream):
    """Passes a reply's body on as it comes, and hands over a copy however it ends."""

    def __init__(self, response: httpx2.Response, keep: Callable[[StoredReply], None]) -> None:
        self._response, self._keep, self._body, self._kept = response, keep, bytearray(), False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._response.aiter_bytes():
                self._body += chunk
                yield chunk
        except httpx2.RequestError:
            self._end("cut")
            raise
        self._end("whole")

    async def aclose(self) -> None:
        self._end("abandoned")
        await self._response.aclose()

    def _end(self, ending: Json) -> None:
        if not self._kept:
            self._kept, response = True, self._response
            reply = stored_reply(
                response.status_code, response.headers.get("content-type", ""), bytes(self._body)
            )
            self._keep(reply if has_last_event(reply) else replace(reply, ending=ending))


def _request_json(sent: httpx2.Request) -> Json:
    """A body that is not JSON, such as a sound file, is known only by its digest."""
    with suppress(ValueError):
        return parse(body_sent(sent) or b"null")
    boundary = sent.headers.get("content-type", "").partition("boundary=")[2].strip('"').encode()
    return {"body": f"sha256 {int(digest(sent.content.replace(boundary, b'')), 16)}"}
