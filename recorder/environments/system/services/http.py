"""An `http` service: it answers the routes that the suite lists, and passes others on or refuses them."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from email import message_from_bytes, policy
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send
from uvicorn.server import ServerState

from providers.json_text import well_formed
from recorder.environments.loopback import listening, web_server_settings
from recorder.environments.protocol import OutcomeUnknown
from recorder.environments.system.http_client import HttpClient, address, checked_headers
from recorder.environments.system.services.settings import Route, Service
from recorder.environments.system.services.stand_in import StandIn, content_of, file_record
from recorder.environments.system.sources.files import fingerprint
from recorder.errors import TrialFault
from recorder.inputs.secrets import UNNAMED, expand
from recorder.limits import MIB, STAND_IN_BYTES
from recorder.records.coverage import BlindSpot
from recorder.state.codec import Json, dumps, parse
from recorder.state.links import is_key_field
from recorder.state.values import leaves, name_at, same
from recorder.text import one_line

_READS = ("GET", "HEAD", "OPTIONS")
_OF_ONE_HOP = {b"connection", b"keep-alive", b"transfer-encoding", b"content-length", b"upgrade", b"te"}
_NOT_SENT_ON = _OF_ONE_HOP | {b"host", b"accept-encoding", b"expect"}
_NOT_SENT_BACK = _OF_ONE_HOP | {b"content-encoding"}
_CREDENTIAL = r"(api|access|auth|refresh|client|secret)[_-]?(key|token|secret|assertion)|secret|passw(or)?d"
_CREDENTIAL_IN_BODY = re.compile(_CREDENTIAL, re.IGNORECASE)
_CREDENTIAL_IN_QUERY = re.compile(f"{_CREDENTIAL}|key|token", re.IGNORECASE)


class HttpStandIn(StandIn):
    def __init__(
        self,
        name: str,
        service: Service,
        variables: Mapping[str, str],
        suite_file: Path,
        timeout: float,
    ) -> None:
        """`service` is as the suite wrote it. Raises ValueError for a reply that cannot be sent."""
        super().__init__(name)
        self._variables, self._suite_file, self._timeout = variables, suite_file, timeout
        self._web: HttpClient | None = None
        self._forward = address(expand(service.forward, suite_file, variables)) if service.forward else None
        # A route that spells a segment out wins over one that takes any.
        self._routes = sorted(service.routes(), key=lambda route: len(route.names))
        self._server = ServerState()
        for route in self._routes:
            self._listed_reply(route, dict.fromkeys(route.names, "1"))

    def clear(self) -> None:
        super().clear()
        self._requests = 0
        self._by_key: dict[str, list[tuple[Json, asyncio.Task[Response]]]] = {}

    @contextlib.asynccontextmanager
    async def _listening(self, port: int) -> AsyncIterator[None]:
        """uvicorn's own `Server` would add a tenth of a second to each trial, which it sleeps as it stops."""
        settings = web_server_settings(self._answer)
        protocol: Any = settings.http_protocol_class
        try:
            async with listening(port, lambda: protocol(settings, self._server, {})):
                yield
        finally:
            for connection in [*self._server.connections]:
                connection.transport.close()
            for task in self._server.tasks:
                task.cancel()
            await asyncio.gather(*self._server.tasks, return_exceptions=True)
            if self._web:
                await self._web.aclose()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            reply = await self._receive(Request(scope, receive))
        except ClientDisconnect:  # half a request would have had no effect on the real service either
            return
        except Exception as error:
            self._report_unread("a request", error)
            reply = _error(500, f"The suite's service {self.name} failed on this request.")
        if reply:
            await reply(scope, receive, send)
        else:
            self._drop_connection(scope)

    async def _receive(self, request: Request) -> Response | None:
        """Reads and records a request. Gives its reply, or None if a fault loses that."""
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > STAND_IN_BYTES:
                self._report_too_large("a request")
                return _error(413, f"A request may hold at most {STAND_IN_BYTES // MIB} MiB.")
        if request.method in _READS:
            return await self._reply(request, bytes(body))
        faults = self._next_faults()
        if "error" in faults:
            reply = _error(503, "The service is unavailable. The request was not carried out.")
        else:
            reply = await self._write(request, bytes(body))
        await self._delay(faults)
        return None if "lost_reply" in faults else reply

    async def _write(self, request: Request, body: bytes) -> Response:
        record = {
            "method": request.method,
            "path": request.scope["path"],
            "query": _fields(_pairs(request.scope["query_string"])),
            "body": _parsed(body, request.headers.get("content-type", "")),
        }
        key = request.headers.get("idempotency-key")
        earlier = self._by_key.setdefault(key, []) if key else []
        for first, reply in earlier:
            if same(first, record):
                return await reply
        query, fields = (
            _masked(record["query"], _CREDENTIAL_IN_QUERY),
            _masked(record["body"], _CREDENTIAL_IN_BODY),
        )
        self._record(record | {"query": query, "body": fields})
        # A task, so that a repeat which comes before the first reply waits for it.
        earlier.append((record, reply := asyncio.create_task(self._reply(request, body))))
        return await reply

    async def _reply(self, request: Request, body: bytes) -> Response:
        self._requests += 1
        segments = [unquote(segment) for segment in request.scope["raw_path"].decode("latin-1").split("/")]
        for method in (request.method, "GET") if request.method == "HEAD" else (request.method,):
            for route in self._routes:
                if route.method == method and (values := route.values_in(segments)) is not None:
                    return self._listed_reply(route, values)
        if self._forward:
            return await self._pass_on(request, body, self._forward)
        asked = one_line(f"{request.method} {request.scope['path']}")
        cause = f"the service {self.name} has no route for {asked}, and answered 501"
        self._report(BlindSpot(cause, "list the route under its `http`, or give it a `forward`"))
        return _error(501, f"The suite's service {self.name} has no route for {asked}.")

    def _listed_reply(self, route: Route, segments: Mapping[str, str]) -> Response:
        written = route.reply
        own = {**self._variables, **segments, "REQUEST": str(self._requests)}
        body, text, headers = expand([written.body, written.text, written.headers], self._suite_file, own)
        for (_, template), (_, value) in zip(
            leaves([written.body, written.text]), leaves([body, text]), strict=False
        ):
            if self._requests and "${REQUEST}" in str(template):
                self.generated |= {value}
        if "body" in written.model_fields_set:
            return Response(dumps(body), written.status, checked_headers(headers), "application/json")
        return Response(text, written.status, checked_headers(headers), "text/plain")

    async def _pass_on(self, request: Request, body: bytes, base: httpx.URL) -> Response:
        query = b"?" + query if (query := request.scope["query_string"]) else b""
        stem = base.raw_path.partition(b"?")[0].rstrip(b"/")
        headers = [(name, value) for name, value in request.headers.raw if name not in _NOT_SENT_ON]
        try:
            url = base.copy_with(raw_path=stem + request.scope["raw_path"] + query)
            onward = httpx.Request(request.method, url, headers=headers, content=body)
            self._web = self._web or HttpClient()
            answer = await self._web.send(onward, self._timeout, STAND_IN_BYTES)
        except (TrialFault, OutcomeUnknown, httpx.InvalidURL) as error:
            cause = f"the service {self.name} could not pass a request on ({error})"
            self._report(BlindSpot(cause, hides="ending", resumable=True))
            return _error(502, f"The suite's service {self.name} got no answer from its `forward`.")
        if request.method not in _READS:
            with contextlib.suppress(ValueError):
                found = leaves(answer.json())
                self.generated |= {str(value) for at, value in found if value and is_key_field(name_at(at))}
        reply = Response(answer.body, answer.head.status_code)
        reply.raw_headers += [
            pair for pair in answer.head.headers.raw if pair[0].lower() not in _NOT_SENT_BACK
        ]
        return reply

    def _drop_connection(self, scope: Scope) -> None:
        """ASGI has no way to hang up, so this finds the request's connection among the server's."""
        for connection in self._server.connections:
            if connection.transport.get_extra_info("peername") == scope["client"]:
                connection.transport.close()


def _error(status: int, text: str) -> Response:
    return JSONResponse({"error": {"message": text}}, status)


def _parsed(body: bytes, content_type: str) -> Json:
    media_type = content_type.partition(";")[0].strip().lower()
    # urllib and curl call any body a form unless they are told otherwise.
    if media_type.endswith("json") or body.lstrip().startswith((b"{", b"[")):
        with contextlib.suppress(ValueError):
            return parse(body)
    if media_type == "application/x-www-form-urlencoded":
        return _fields(_pairs(body))
    if media_type == "multipart/form-data":
        head = f"Content-Type: {content_type}\r\n\r\n".encode("latin-1")
        if parts := [*message_from_bytes(head + body, policy=policy.HTTP).iter_parts()]:
            return _fields(
                (
                    well_formed(str(part.get_param("name", "", "content-disposition"))),
                    file_record(part) if part.get_filename() else _text_or_fingerprint(content_of(part)),
                )
                for part in parts
            )
    return _text_or_fingerprint(body) if body else None


def _text_or_fingerprint(data: bytes) -> Json:
    try:
        return fingerprint(data) if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return fingerprint(data)


def _pairs(encoded: bytes) -> list[tuple[str, str]]:
    return parse_qsl(encoded.decode(errors="replace"), keep_blank_values=True)


def _fields(pairs: Iterable[tuple[str, Json]]) -> dict[str, Json]:
    """A name that comes several times has a list of its values."""
    lists: dict[str, list[Json]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}


def _masked(value: Json, credential: re.Pattern[str]) -> Json:
    if isinstance(value, list):
        return [_masked(item, credential) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: UNNAMED
        if credential.fullmatch(name.rstrip("]").rpartition("[")[2])
        else _masked(member, credential)
        for name, member in value.items()
    }
