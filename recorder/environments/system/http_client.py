"""HTTP requests to a user's system. Each is sent once: no retry, no redirect, no reused connection."""

import asyncio
import codecs
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import quote
from urllib.request import getproxies

import httpx

from recorder.environments.protocol import OutcomeUnknown
from recorder.errors import TrialFault, describe
from recorder.limits import MIB, TOOL_RESULT_BYTES
from recorder.state.codec import Json, parse, to_text
from recorder.state.values import ABSENT

PLACEHOLDER = re.compile(r"\{(\+?)([\w.-]+)\}")
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_EXIT_SECONDS = 0.05
_PROBE_SECONDS = 2


class ServerUnreachable(TrialFault):
    """No connection was made, so the request was not sent."""


class ServerGone(TrialFault):
    """The server took the request, and ended before it answered."""


@dataclass(frozen=True, slots=True)
class HttpReply:
    head: httpx.Response
    body: bytes

    @property
    def text(self) -> str:
        try:
            encoding = codecs.lookup(self.head.charset_encoding or "utf-8").name
            return self.body.decode("utf-8-sig" if encoding == "utf-8" else encoding, errors="replace")
        except (LookupError, ValueError):
            return self.body.decode(errors="replace")

    def json(self) -> Json:
        """Raises ValueError."""
        return parse(self.text if self.head.charset_encoding else self.body)

    @property
    def summary(self) -> str:
        location = self.head.headers.get("location")
        status = f"HTTP {self.head.status_code}" + (f" to {location}" if location else "")
        return f"{status}: {self.text}" if self.body else status


class HttpClient:
    def __init__(self) -> None:
        # Loading the trusted certificates takes a tenth of a second, and plain HTTP on loopback needs none.
        self._plain = _new_client(verify=False, trust_env=False)
        self._client: httpx.AsyncClient | None = None

    async def send(self, request: httpx.Request, timeout: float, most_bytes: int) -> HttpReply:
        """`TrialFault` if the server is down. `OutcomeUnknown` if it took the request and gave no reply."""
        try:
            async with asyncio.timeout(timeout):
                return await self._exchange(request, most_bytes)
        except TimeoutError:
            raise OutcomeUnknown(f"no reply within {timeout:g} s") from None
        except (httpx.ConnectError, httpx.ProxyError) as error:
            raise ServerUnreachable(
                f"{shown(request)}: the server cannot be reached ({describe(error)})"
            ) from None
        except httpx.HTTPError as error:
            if isinstance(error, httpx.DecodingError) or str(error).startswith("illegal "):
                raise TrialFault(f"{shown(request)}: the reply is not HTTP ({describe(error)})") from None
            if await has_gone(str(request.url)):
                raise ServerGone(f"{shown(request)}: the server went down before it answered") from None
            raise OutcomeUnknown(f"the connection was lost ({describe(error)})") from None

    async def ask(self, request: httpx.Request, timeout: float, most_bytes: int) -> HttpReply:
        """Sends a request of our own, for which a lost reply is a `TrialFault`."""
        try:
            return await self.send(request, timeout, most_bytes)
        except OutcomeUnknown as unknown:
            raise TrialFault(f"{shown(request)}: {unknown}") from None

    async def require(self, request: httpx.Request, timeout: float, accept: Collection[int] = ()) -> None:
        """Raises `TrialFault` unless the status is 2xx or in `accept`."""
        reply = await self.ask(request, timeout, TOOL_RESULT_BYTES)
        if not reply.head.is_success and reply.head.status_code not in accept:
            raise TrialFault(f"{shown(request)} gave {reply.summary}")

    async def aclose(self) -> None:
        await self._plain.aclose()
        if self._client:
            await self._client.aclose()

    async def _exchange(self, request: httpx.Request, most_bytes: int) -> HttpReply:
        if request.url.scheme == "http" and request.url.host in LOOPBACK:
            client = self._plain
        else:
            client = self._client = self._client or _new_client(verify=True, trust_env=True)
        request.headers.setdefault("User-Agent", "trialscope")
        request.headers.setdefault("Accept", "application/json, */*;q=0.8")
        head, body = await client.send(request, stream=True), bytearray()
        try:
            if most_bytes:
                async for chunk in head.aiter_bytes():
                    body += chunk
                    if len(body) > most_bytes:
                        raise TrialFault(f"{shown(request)}: {too_large(most_bytes)}")
        finally:
            await head.aclose()
        return HttpReply(head, bytes(body))


def _new_client(verify: bool, trust_env: bool) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        verify=verify,
        trust_env=trust_env,
        timeout=None,
        # A kept connection that the server is just closing would leave a call's outcome unknown.
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        mounts=dict.fromkeys(("all://127.0.0.1", "all://localhost", "all://[::1]")),  # never by proxy
    )


class Site:
    """Where a suite's paths lead. Its headers go to its own origin and nowhere else."""

    def __init__(self, base_url: str | None, headers: Mapping[str, str]) -> None:
        """Raises ValueError, as do its methods, for what cannot be sent."""
        self._base = None if base_url is None else address(base_url)
        self._headers = checked_headers(headers)

    def url(self, path: str) -> httpx.URL:
        if is_url(path):
            return address(path)
        if self._base is None:
            raise ValueError(f"{path!r} must be a whole http:// or https:// address")
        stem = str(self._base.copy_with(query=None, fragment=None)).rstrip("/")
        url = address(f"{stem}/{path.lstrip('/')}")
        return url.copy_merge_params(self._base.params) if self._base.query else url

    def request(
        self, method: str, path: str, headers: Mapping[str, str | None], body: Json = None
    ) -> httpx.Request:
        url = self.url(path)
        return httpx.Request(method, url, json=body, headers=self.headers(url, headers))

    def headers(self, url: httpx.URL, more: Mapping[str, str | None]) -> httpx.Headers:
        """A header that is None in `more` is left out."""
        headers = httpx.Headers(self._headers if self._base and same_origin(url, self._base) else None)
        for name, value in more.items():
            headers.pop(name, None)
            if value is not None:
                headers.update(checked_headers({name: value}))
        return headers


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def address(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL as error:
        raise ValueError(f"{text!r} is not an address: {error}") from None
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise ValueError(f"{text!r} is not an http:// or https:// address")
    return url


def same_origin(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    checked = {name: value.strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and re.fullmatch("[ -~]*", value)):
            raise ValueError(f"the header {name!r} must be one line of printable ASCII")
    return checked


def fill_path(template: str, values: Mapping[str, Json]) -> str:
    """`{name}` is one segment, and `{+name}` may be several. Raises ValueError for a value that cannot be."""

    def fill(found: re.Match[str]) -> str:
        several, name = found.groups()
        if values.get(name) is None:
            raise ValueError(f"{name} is required")
        text = plain(values[name])
        # Each of these would send the request to another route.
        if not text or {".", ".."} & set(text.split("/")):
            raise ValueError(f"{name} cannot be {text!r}")
        return quote(text, safe="/" if several else "")

    return PLACEHOLDER.sub(fill, template)


def names_in(template: Json) -> list[str]:
    return list(dict.fromkeys(name for _, name in PLACEHOLDER.findall(to_text(template))))


def fill_json(template: Json, values: Mapping[str, Json], required: bool = False) -> Json:
    """A text that is one placeholder takes the value with its type.

    Where there is no value, its member is left out, or with `required` a ValueError is raised.
    """
    if isinstance(template, dict):
        members = {key: fill_json(member, values, required) for key, member in template.items()}
        return {key: member for key, member in members.items() if member is not ABSENT}
    if isinstance(template, list):
        return [item for member in template if (item := fill_json(member, values, required)) is not ABSENT]
    if not isinstance(template, str):
        return template
    for name in names_in(template):
        if required and values.get(name) is None:
            raise ValueError(f"{name} is required")
        if name not in values:
            return ABSENT
    if whole := PLACEHOLDER.fullmatch(template):
        return values[whole[2]]
    return PLACEHOLDER.sub(lambda found: plain(values[found[2]]), template)


def plain(value: Json) -> str:
    """A value as it is written in a path, a query or a form."""
    return value if isinstance(value, str) else to_text(value)


def shown(request: httpx.Request) -> str:
    """Names a request in a message, without the user and the query, which may hold credentials."""
    return f"{request.method} {request.url.copy_with(userinfo=b'', query=None)}"


def too_large(most_bytes: int) -> str:
    return f"the reply is larger than the limit of {most_bytes / MIB:g} MiB"


async def has_gone(url: str) -> bool:
    """Tells a server that died from one that dropped a connection. It sends no request."""
    place = httpx.URL(url)
    if place.host not in LOOPBACK and {place.scheme, "all"} & getproxies().keys():
        return False
    await asyncio.sleep(_EXIT_SECONDS)  # a process that is exiting closes its sockets one at a time
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            port = place.port or (443 if place.scheme == "https" else 80)
            _, writer = await asyncio.open_connection(place.host, port)
    except OSError:
        return True
    writer.close()
    return False
