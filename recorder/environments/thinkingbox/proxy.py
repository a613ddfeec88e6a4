"""A client for the Session Proxy. It sends each request once."""

import asyncio
import json
from pathlib import Path
from typing import TypeVar

import httpx

from recorder.environments.protocol import OutcomeUnknown
from recorder.errors import BadInput, TrialFault, describe
from recorder.inputs.secrets import masked_error
from recorder.limits import MIB, STATE_BYTES
from recorder.state.codec import Json, parse

Value = TypeVar("Value", str, dict[str, Json])
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_QUOTED = 400


class Proxy:
    def __init__(self, url: str, key: str | None, suite_file: Path) -> None:
        self._suite_file = suite_file
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise BadInput("should be an http:// or https:// address", suite_file, "environment.url")
        if key and not (key.isascii() and key.isprintable()):
            raise BadInput("should be printable ASCII", suite_file, "environment.api_key")
        self._name = f"the Session Proxy at {url.replace(address.userinfo.decode() + '@', '')}"
        self._client = httpx.AsyncClient(
            base_url=address,
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=None,
            trust_env=address.host not in _LOOPBACK,
            # A kept connection that the proxy is just closing would leave a call's outcome unknown.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    async def send(self, route: str, request: Json, expected: type[Value], timeout: float) -> Value:
        """Raises `OutcomeUnknown` when the request may have been carried out with no answer to say so."""
        try:
            async with asyncio.timeout(timeout):
                status, body = await self._post(route, request)
        except TimeoutError:
            # The proxy would have answered had the call ended, and it has no way to cancel one.
            raise OutcomeUnknown(f"no reply within {timeout:g} s", still_running=True) from None
        except (httpx.ConnectError, httpx.ProxyError) as error:
            raise self.fault(f"cannot be reached ({describe(error)})") from None
        except httpx.HTTPError as error:
            raise OutcomeUnknown(f"the connection was lost ({describe(error)})") from None
        if status == httpx.codes.UNAUTHORIZED:
            raise BadInput(f"{self._name} wants a valid `api_key`", self._suite_file, "environment")
        try:
            reply = parse(body)
            succeeded, value = reply["success"] is True, reply["content"]["value"]
        except (ValueError, LookupError, TypeError):
            succeeded, value = False, body.decode(errors="replace")
        if succeeded and status == httpx.codes.OK and isinstance(value, expected):
            return value
        said = " ".join(masked_error(str(value)).split())[:_QUOTED]
        if status == httpx.codes.GATEWAY_TIMEOUT:
            raise OutcomeUnknown(f"the proxy gave up waiting: {said}")
        raise self.fault(f"answered {route} with HTTP {status}: {said}")

    async def ask(self, route: str, request: Json, timeout: float) -> dict[str, Json]:
        """Sends a request of our own, for which a lost reply is a `TrialFault`."""
        try:
            return await self.send(route, request, dict, timeout)
        except OutcomeUnknown as unknown:
            raise self.fault(f"did not answer {route}: {unknown}") from None

    def fault(self, cause: str) -> TrialFault:
        return TrialFault(masked_error(f"{self._name} {cause}"))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _post(self, route: str, request: Json) -> tuple[int, bytes]:
        body = bytearray()
        async with self._client.stream("POST", route, content=json.dumps(request)) as response:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > STATE_BYTES:
                    raise self.fault(f"answered {route} with more than the limit of {STATE_BYTES // MIB} MiB")
        return response.status_code, bytes(body)
