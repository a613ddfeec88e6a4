"""Reads a list to its last page. A state that silently stopped short would hide changes."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from recorder.environments.observing.settings import Paging, StateSource, selector
from recorder.errors import TrialFault
from recorder.state.codec import Json, digest, dumps
from recorder.state.keys import Keys
from recorder.state.values import ABSENT

MOST_PAGES = 10_000


@dataclass(frozen=True, slots=True)
class ResultPage:
    body: Json
    headers: Mapping[str, str] = field(default_factory=dict)
    link: str | None = None


NextPage = str | dict[str, Json]
"""A link to follow, or parameters to add to the first request."""


async def read_pages(
    source: StateSource, fetch: Callable[[NextPage], Awaitable[ResultPage]], first_number: int
) -> Json:
    page = await fetch({})
    items = selected(page.body, source.select)
    if not (source.pages or page.link):
        return items
    whole: list[Json] = []
    seen = set()
    for count in range(1, MOST_PAGES + 1):
        if not isinstance(items, list):
            raise TrialFault("it has pages, so each must be a list; `select` the list in the reply")
        whole += items
        next_page = _next(source.pages, page, first_number + count, len(whole) if items else None)
        if next_page is None:
            return whole
        fingerprint = digest(dumps(items or next_page))
        if fingerprint in seen:
            raise TrialFault(f"page {count} repeats an earlier one; check `pages`")
        seen.add(fingerprint)
        page = await fetch(next_page)
        items = selected(page.body, source.select)
    raise TrialFault(f"it has more than the limit of {MOST_PAGES:,} pages")


def selected(value: Json, select: str | None) -> Json:
    found = Keys().get(value, selector(select or ""))
    if found is ABSENT:
        has = f"; it has {', '.join(list(value)[:20])}" if isinstance(value, dict) and value else ""
        raise TrialFault(f"the reply has no {select}{has}")
    return found


def _next(paging: Paging | None, page: ResultPage, number: int, offset: int | None) -> NextPage | None:
    """`offset` is None after an empty page."""
    if paging is None:
        return page.link
    if counter := paging.number or paging.offset:
        return None if offset is None else {counter: number if paging.number else offset}
    token: Json
    if paging.header:
        token = page.headers.get(paging.header)
    else:
        token = Keys().get(page.body, selector(paging.next or ""))
    if token is ABSENT or token is None or token is False or token == "":
        return None
    return {paging.cursor: token} if paging.cursor else str(token)
