"""Reads a part of the state from a server, by GETs or by an MCP tool."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping

import httpx

from recorder.environments.system.http_client import (
    HttpClient,
    Site,
    fill_json,
    fill_path,
    names_in,
    plain,
    same_origin,
    shown,
)
from recorder.environments.system.sources.pages import NextPage, NoSuchPage, ResultPage, read_pages
from recorder.environments.system.sources.settings import StateSource, selector
from recorder.errors import TrialFault
from recorder.limits import MIB, STATE_BYTES
from recorder.state.codec import Json, dumps
from recorder.state.keys import Keys, key_text
from recorder.state.paths import Path, Patterns, format_path
from recorder.state.values import ABSENT
from recorder.suite.errors import did_you_mean
from recorder.suite.model import Suite, Task

_AT_ONCE = 4

AskTool = Callable[[str, dict[str, Json], bool], Awaitable[Json]]
"""Calls a tool with arguments, and gives its text or, if the flag is false, its JSON."""


class Blocks(list[Json]):
    """What a tool gave as separate values, without saying whether they are the items of a list."""


class ServerReader:
    _ask_tool: AskTool
    """`begin` sets it."""

    def __init__(
        self,
        sources: Iterable[StateSource],
        suite: Suite,
        task: Task,
        web: HttpClient,
        site: Site,
        timeout: float,
    ) -> None:
        """Raises ValueError for a request that cannot be sent."""
        self._keys, self._web, self._site, self._timeout = Keys(suite.keys | task.keys), web, site, timeout
        self._shapes, self._bytes_left = ListShapes(suite, task), STATE_BYTES
        for source in sources:
            if source.get is not None:
                site.headers(site.url(source.get), source.headers)

    def begin(self, ask_tool: AskTool) -> None:
        """Starts one reading of the state. The limit on size holds for all of its sources together."""
        self._ask_tool, self._bytes_left = ask_tool, STATE_BYTES

    async def read(self, source: StateSource, path: Path, state: Json) -> Json:
        """`state` is what has been read so far, in which `each` finds its collection."""
        if source.each:
            return await self._read_each(source, path, state)
        return await self._read(source, path, source.get, source.args)

    async def _read_each(self, source: StateSource, path: Path, state: Json) -> Json:
        records = self._records(source, state)
        _refuse_mistyped_fields(source, records)
        found: dict[str, Json] = dict.fromkeys(records)
        waiting = iter(records.items())

        async def work() -> None:
            for key, record in waiting:
                fields = {"key": key, **(record if isinstance(record, dict) else {})}
                try:
                    get = source.get and fill_path(source.get, fields)
                    args = fill_json(source.args, fields, required=True)
                except ValueError:
                    continue  # a draft with no slug has no page, which is for the checks to judge
                found[key] = await self._read(source, (*path, key), get, args)

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(_AT_ONCE):
                    workers.create_task(work())
        except ExceptionGroup as faults:
            raise faults.exceptions[0] from None
        return found

    def _records(self, source: StateSource, state: Json) -> dict[str, Json]:
        path = selector(source.each or "")
        collection = self._keys.get(state, path)
        if not isinstance(collection, dict | list):
            found = "not in the state" if collection is ABSENT else "not a list or a mapping"
            raise TrialFault(f"`each` names {format_path(path)}, which is {found}")
        if (keyed := self._keys.children(collection, path)) is not None:
            return keyed
        names = self._keys.fields(path) or names_in([source.get, source.args])
        return {
            key_text([record.get(name) for name in names] if isinstance(record, dict) else [record]): record
            for record in collection
        }

    async def _read(self, source: StateSource, path: Path, get: str | None, args: dict[str, Json]) -> Json:
        counter = source.paging.number if source.paging else None
        if get is not None:
            return await self._get(source, self._site.url(get), counter)

        async def fetch(next_page: NextPage) -> ResultPage:
            more = next_page if isinstance(next_page, dict) else {}
            body = await self._ask_tool(str(source.tool), args | more, source.form == "text")
            self._count_bytes(len(dumps(body)) if source.pages or source.each else 0)
            if isinstance(body, Blocks):
                body = self._shapes.value_of(list(body), source, path)
            return ResultPage(body)

        return await read_pages(source, fetch, _first_number(args.get(counter or "")))

    async def _get(self, source: StateSource, first: httpx.URL, counter: str | None) -> Json:
        headers, url = self._site.headers(first, source.headers), first
        if source.form == "status":
            reply = await self._web.ask(httpx.Request("GET", url, headers=headers), self._timeout, 0)
            return reply.head.status_code

        async def fetch(next_page: NextPage) -> ResultPage:
            nonlocal url
            url = _page_url(first, url, next_page)
            request = httpx.Request("GET", url, headers=headers)
            reply = await self._web.ask(request, self._timeout, STATE_BYTES)
            self._count_bytes(len(reply.body))
            if not reply.head.is_success:
                fault = NoSuchPage if reply.head.status_code == 404 else TrialFault
                raise fault(f"{shown(request)} gave {reply.summary}")
            if reply.head.status_code == 206 and not source.pages:
                raise TrialFault(f"{shown(request)} gave HTTP 206, which is only a part; give `pages`")
            if source.form == "text":
                return ResultPage(reply.text)
            try:
                return ResultPage(
                    reply.json(), reply.head.headers, reply.head.links.get("next", {}).get("url")
                )
            except ValueError as error:
                cause = f"{shown(request)} did not give JSON ({error}; `as: text` keeps text)"
                raise TrialFault(f"{cause}: {reply.text}") from None

        return await read_pages(source, fetch, _first_number(first.params.get(counter or "")))

    def _count_bytes(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise TrialFault(f"the state is larger than the limit of {STATE_BYTES // MIB} MiB")


class ListShapes:
    """Tells a list of one record from a record.

    The MCP SDK sends a list as one block for each item, so where a tool declares no return type the two
    look the same. The suite, or an earlier reply in the trial, says which it is.
    """

    def __init__(self, suite: Suite, task: Task) -> None:
        self._suite, self._keys = suite, Keys(suite.keys | task.keys)
        self._seen_as_list: set[Path] = set()

    def value_of(self, blocks: list[Json], source: StateSource, path: Path) -> Json:
        if len(blocks) != 1:
            self._seen_as_list.add(path)
            return blocks
        (only,) = blocks
        if path in self._seen_as_list or source.form == "list":
            return blocks
        if isinstance(only, list) or source.select:
            return only
        return blocks if source.pages or self._suite_means_list(only, path) else only

    def _suite_means_list(self, only: Json, path: Path) -> bool:
        fields = only if isinstance(only, dict) else {}
        if (key := self._keys.fields(path)) and all(name in fields for name in key):
            return True
        # A mapping of records takes `$added` too, but holds nothing besides records.
        is_record = not all(isinstance(value, dict) for value in fields.values())
        pointer = format_path(path)
        for place, expected in self._expectations():
            matchers = expected.keys() if isinstance(expected, dict) else set()
            wants_list = isinstance(expected, list) or "$unordered" in matchers
            if place == pointer and (wants_list or ("$added" in matchers and is_record)):
                return True
            if f"{place}/".startswith(f"{pointer}/0/") and "0" not in fields and is_record:
                return True
        return is_record and Patterns(self._suite.unordered).matches(path)

    def _expectations(self) -> Iterator[tuple[str, Json]]:
        """Gives the expectations of every task, since all start from one state."""
        for task in self._suite.tasks:
            for conditions in (task, *task.any_of):
                yield from (conditions.expect or {}).items()


def _refuse_mistyped_fields(source: StateSource, records: Mapping[str, Json]) -> None:
    """A record that lacks the field gives null, so with a typo nothing at all would be read."""
    fields = {"key"}.union(*(record for record in records.values() if isinstance(record, dict)))
    for name in names_in([source.get, source.args]):
        if name not in fields and (hint := did_you_mean(name, fields)):
            raise TrialFault(f"no record of {source.each} has the field {name!r}{hint}")


def _first_number(given: Json) -> int | None:
    return int(given) if str(given).isdecimal() else None


def _page_url(first: httpx.URL, last: httpx.URL, next_page: NextPage) -> httpx.URL:
    try:
        if isinstance(next_page, dict):
            return (
                first.copy_merge_params({k: plain(v) for k, v in next_page.items()}) if next_page else first
            )
        url = last.join(next_page)
    except (httpx.InvalidURL, ValueError):
        raise TrialFault(f"the next page has no valid address: {next_page}") from None
    if not same_origin(url, first):  # it would be sent our credentials
        raise TrialFault(f"the next page is on another server, {url.scheme}://{url.netloc.decode()}")
    return url.copy_with(userinfo=first.userinfo) if first.userinfo else url
