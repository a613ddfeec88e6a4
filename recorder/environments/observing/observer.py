"""Puts the state together from its sources."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Protocol

import httpx

from recorder.environments.observing.files import SQLITE_SUFFIXES, read_files
from recorder.environments.observing.lists import ListShapes
from recorder.environments.observing.pages import NextPage, NoSuchPage, ResultPage, read_pages, selected
from recorder.environments.observing.settings import StateSource, selector, state_path
from recorder.environments.protocol import OutcomeUnknown
from recorder.environments.servers.http_client import HttpClient, Site, fill_path, plain, same_origin, shown
from recorder.environments.servers.templates import fill_json, names_in
from recorder.errors import TrialFault
from recorder.limits import MIB, STATE_BYTES
from recorder.state.codec import Json, dumps
from recorder.state.keys import Keys, key_text
from recorder.state.paths import Path as StatePath
from recorder.state.paths import format_path
from recorder.state.values import ABSENT
from recorder.suite.errors import did_you_mean
from recorder.suite.model import Suite, Task
from recorder.threads import ToolThread

_AT_ONCE = 4

Readers = dict[str, Callable[[], Awaitable[Json]]]
"""For paths of the state whose database is our own copy, what reads it."""


class Blocks(list[Json]):
    """What a tool gave as separate values, without saying whether they are the items of a list."""


class AskTool(Protocol):
    def __call__(self, tool: str, args: dict[str, Json], as_text: bool) -> Awaitable[Json]: ...


class Observer:
    def __init__(
        self,
        sources: Mapping[str, StateSource],
        suite: Suite,
        task: Task,
        web: HttpClient,
        site: Site,
        timeout: float,
        mask: Callable[[Json], Json],
        copies: Readers,
    ) -> None:
        """Raises ValueError for a source that cannot be used. It reads nothing yet."""
        # A parent is read before its parts, and a collection before the `each` that names it.
        direct = sorted((path for path in sources if not sources[path].each), key=state_path)
        self._sources = {path: sources[path] for path in (*direct, *sources)}
        self._keys, self._web, self._site, self._timeout = Keys(suite.keys | task.keys), web, site, timeout
        self._suite_file, self._shapes = suite.file, ListShapes(suite, task)
        self._bytes_left = STATE_BYTES
        self._mask, self._readers, self._databases = mask, dict(copies), ExitStack()
        for path, source in sources.items():
            if source.get is not None:
                site.headers(site.url(source.get), source.headers)
            elif source.tool is None and path not in copies:
                self._readers[path] = partial(off_loop, self._blocking_reader(source), timeout)

    async def observe(self, ask_tool: AskTool) -> Json:
        state: Json = {}
        self._bytes_left = STATE_BYTES
        for path, source in self._sources.items():
            try:
                if path in self._readers:
                    value = selected(await self._readers[path](), source.select)
                elif source.each:
                    value = await self._read_each(source, state_path(path), state, ask_tool)
                else:
                    value = await self._read(source, state_path(path), source.get, source.args, ask_tool)
                # A database masks the rows that changed. Going through all of it would cost what it holds.
                state = _placed(state, state_path(path), value if source.sql else self._mask(value))
            except (TrialFault, OutcomeUnknown) as fault:
                raise TrialFault(f"observing {path}: {fault}") from None
        return state

    def close(self) -> None:
        self._databases.close()

    def _blocking_reader(self, source: StateSource) -> Callable[[], Json]:
        folder = self._suite_file.parent
        if source.sql is not None:
            from recorder.databases.shared import Database  # SQLAlchemy is slow to import

            database = Database(source.sql, self._suite_file, source.tables, source.keep, self._mask)
            self._databases.callback(database.close)
            return database.read
        # A SQLite file that is read as tables is not a file as well: its bytes change when its rows do not.
        urls = [each.sql.partition("?")[0] for each in self._sources.values() if each.sql]
        files = [folder / url.removeprefix("sqlite:///") for url in urls if url.startswith("sqlite:///")]
        skipped = {os.path.abspath(f"{file}{suffix}") for file in files for suffix in SQLITE_SUFFIXES}
        return partial(read_files, folder / str(source.files), source.exclude, source.form == "text", skipped)

    async def _read_each(self, source: StateSource, path: StatePath, state: Json, ask_tool: AskTool) -> Json:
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
                found[key] = await self._read(source, (*path, key), get, args, ask_tool)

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

    async def _read(
        self, source: StateSource, path: StatePath, get: str | None, args: dict[str, Json], ask_tool: AskTool
    ) -> Json:
        counter = source.paging.number if source.paging else None
        if get is not None:
            return await self._get(source, self._site.url(get), counter)

        async def fetch(next_page: NextPage) -> ResultPage:
            more = next_page if isinstance(next_page, dict) else {}
            body = await ask_tool(str(source.tool), args | more, source.form == "text")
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


async def off_loop(call: Callable[[], Json], timeout: float) -> Json:
    with closing(ToolThread()) as thread:
        return await thread.run(call, timeout)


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


def _placed(state: Json, path: StatePath, value: Json) -> Json:
    if not path:
        return value
    if not isinstance(state, dict) or (len(path) == 1 and path[0] in state):
        raise TrialFault("another source, such as a table, has already filled this path")
    return {**state, path[0]: _placed(state.get(path[0], {}), path[1:], value)}
