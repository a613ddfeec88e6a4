"""Reads a list to its last page. A state that silently stopped short would hide changes."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field

from recorder.environments.system.sources.settings import Paging, StateSource, selector
from recorder.errors import TrialFault
from recorder.state.codec import Json, digest, dumps
from recorder.state.keys import Keys
from recorder.state.paths import Path, format_path
from recorder.state.values import ABSENT, same

MOST_PAGES = 10_000

# How widely used APIs say that a list goes on, without case or punctuation. A bare `next` must be a URL
# with a query, and a bare `total` or `count` is as often a price or a quantity.
_HAS_MORE = {"hasmore", "hasnext", "hasnextpage", "istruncated"}
_NEXT_PAGE = {
    "nextpage",
    "nextcursor",
    "nextpagetoken",
    "nextlink",
    "odatanextlink",
    "nextpageurl",
    "xnextpage",
}
_TOTALS = {"totalcount", "totalresults", "totalelements", "totalrecords", "xtotalcount", "xwptotal"}
_ABOUT_PAGES = {"meta", "links", "paging", "pagination", "pageinfo", "responsemetadata"}


@dataclass(frozen=True, slots=True)
class ResultPage:
    body: Json
    headers: Mapping[str, str] = field(default_factory=dict)
    link: str | None = None


class NoSuchPage(TrialFault):
    """The server answered 404."""


NextPage = str | dict[str, Json]
"""A link to follow, or parameters to add to the first request."""
Fetch = Callable[[NextPage], Awaitable[ResultPage]]


async def read_pages(source: StateSource, fetch: Fetch, first_number: int | None) -> Json:
    """`first_number` is the page number that the first request gives, if any."""
    page = await fetch({})
    items, paging = selected(page.body, source.select), source.paging
    if source.pages == "first":
        return items
    if paging is None and not page.link:
        _require_whole(page, source, items, "give `pages`, or `pages: first` if that page is enough")
        return items
    counted = bool(paging and (paging.number or paging.offset))
    number = 1 if first_number is None else first_number
    whole: list[Json] = []
    seen = set()
    for count in range(1, MOST_PAGES + 1):
        if not isinstance(items, list):
            raise TrialFault("it has pages, so each must be a list; `select` the list in the reply")
        whole += items
        if (next_page := _next(paging, page, number + 1, len(whole) if items else None)) is None:
            break
        if (fingerprint := digest(dumps(items or next_page))) in seen:
            raise TrialFault(f"page {count} repeats an earlier one; check `pages`")
        seen.add(fingerprint)
        try:
            if paging and paging.number and count == 1 and first_number is None:
                number, page = await _second_page(paging.number, items, source, fetch)
            else:
                number, page = number + 1, await fetch(next_page)
        except NoSuchPage:
            if not counted:  # the server itself named this page
                raise
            break
        items = selected(page.body, source.select)
    else:
        raise TrialFault(f"it has more than the limit of {MOST_PAGES:,} pages")
    _require_whole(page, source, whole, "check `pages`", totals_only=counted)
    return whole


def selected(value: Json, select: str | None) -> Json:
    found = Keys().get(value, selector(select or ""))
    if found is ABSENT:
        has = f"; it has {', '.join(list(value)[:20])}" if isinstance(value, dict) and value else ""
        raise TrialFault(f"the reply has no {select}{has}")
    return found


async def _second_page(name: str, first: Json, source: StateSource, fetch: Fetch) -> tuple[int, ResultPage]:
    """Gives the second page and its number, which is 1 where the server counts from 0."""
    page = await fetch({name: 1})
    if same(selected(page.body, source.select), first):
        return 2, await fetch({name: 2})
    if not same(selected((await fetch({})).body, source.select), first):
        cause = "its first page differs at each read, so its number cannot be found out"
        raise TrialFault(f"{cause}; give it, as in {name}=1")
    return 1, page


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


def _require_whole(
    last: ResultPage, source: StateSource, read: Json, advice: str, totals_only: bool = False
) -> None:
    """Refuses a list whose own server says that it goes on."""
    if isinstance(read, dict):  # a page that is kept whole, with its one list inside
        lists = [value for value in read.values() if isinstance(value, list)]
        read = lists[0] if len(lists) == 1 else None
    if not isinstance(read, list):
        return
    said: list[tuple[str, str, Json]] = [(f"the header {k}", k, v) for k, v in last.headers.items()]
    said += [(format_path(path), path[-1], value) for path, value in _beside(last.body, source.select)]
    for place, name, value in said:
        word = "".join(filter(str.isalpha, name.lower()))
        if word in _TOTALS and str(value).isdecimal() and int(value) > len(read):
            raise TrialFault(f"{len(read):,} records were read, and {place} says {value}; {advice}")
        is_url = isinstance(value, str) and "?" in value and "=" in value
        goes_on = (word in _HAS_MORE and value is True) or (word in _NEXT_PAGE and value)
        if not totals_only and (goes_on or (word == "next" and is_url)):
            raise TrialFault(f"{place} says that the list goes on; {advice}")


def _beside(body: Json, select: str | None) -> Iterator[tuple[Path, Json]]:
    """The fields of a reply that may be about its list."""
    path = selector(select or "")
    for holder in (path[:depth] for depth in range(len(path) + 1)):
        fields = Keys().get(body, holder)
        for name, value in fields.items() if isinstance(fields, dict) else ():
            yield (*holder, name), value
            if isinstance(value, dict) and name.lower().replace("_", "") in _ABOUT_PAGES:
                yield from (((*holder, name, inner), each) for inner, each in value.items())
