"""Compares a request with a recorded one, part by part, and says where they first differ."""

from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

import regex

from recorder.errors import TrialFault
from recorder.limits import REGEX_SECONDS
from recorder.records.recordings import Divergence
from recorder.replay.deltas import identical, shared_start
from recorder.replay.generated import GeneratedValues, ValuePair
from recorder.replay.tokens import tokens_of
from recorder.state.codec import Json, to_text
from recorder.state.paths import format_path
from recorder.state.values import ABSENT, LeafRoute, name_at, same
from recorder.text import shortened

_BOOKKEEPING = ("user", "metadata", "labels", "prompt_cache_key", "safety_identifier")
"""Fields of a request that the model never reads. Frameworks fill them with ids of their own."""
_CONVERSATIONS = ("messages", "input", "contents")
_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
_ROLES = {"system": "the system prompt", "developer": "the system prompt", "user": "a user's message"}
_BEFORE, _AFTER = 300, 700
"""How much of a text is kept around a difference."""
_SHORTEST_IGNORED = 4


class ValueDifference(NamedTuple):
    route: LeafRoute
    recorded: str | None
    now: str | None
    offsets: tuple[int, int] = (0, 0)


class Comparer:
    """Compares the values of one replay with those of its recording."""

    def __init__(self, values: GeneratedValues, ignore: Sequence[str] = ()) -> None:
        self._values, self._ignore = values, ignore
        self._alike: set[tuple[str, str]] = set()
        """Texts that differ only in values that are paired already. Every later request repeats them."""

    def requests(self, recorded: Json, now: Json, pairs: list[ValuePair]) -> Iterator[ValueDifference]:
        """Adds the generated values that it meets to `pairs`, which the caller may then learn."""
        if isinstance(recorded, dict) and isinstance(now, dict):
            recorded, now = (
                {k: v for k, v in each.items() if k not in _BOOKKEEPING} for each in (recorded, now)
            )
        return self.values(recorded, now, pairs)

    def values(
        self, recorded: Json, now: Json, pairs: list[ValuePair], route: LeafRoute = ()
    ) -> Iterator[ValueDifference]:
        if recorded is ABSENT or now is ABSENT:
            yield ValueDifference(route, _shown(recorded), _shown(now))
        elif identical(recorded, now):
            return
        elif isinstance(recorded, dict) and isinstance(now, dict):
            renamed = self._renamed(recorded, now, pairs, route)
            fields = {str(renamed.get(name, name)): value for name, value in recorded.items()}
            for name in fields | now:
                yield from self.values(fields.get(name, ABSENT), now.get(name, ABSENT), pairs, (*route, name))
        elif isinstance(recorded, list) and isinstance(now, list):
            ordered = _in_order_of(now, recorded)
            for index, (was, item) in enumerate(zip_longest(ordered, now, fillvalue=ABSENT)):
                yield from self.values(was, item, pairs, (*route, index))
        elif isinstance(recorded, str) and isinstance(now, str):
            yield from self._texts(recorded, now, pairs, route)
        elif type(recorded) in (int, float) and type(now) in (int, float):
            # With its name, as it would stand in a result that is text.
            was, new = (to_text({name_at(route): each})[1:-1] for each in (recorded, now))
            yield from () if same(recorded, now) else self._texts(was, new, pairs, route)
        else:
            yield ValueDifference(route, to_text(recorded, 1), to_text(now, 1))

    def _renamed(
        self, recorded: dict[str, Json], now: dict[str, Json], pairs: list[ValuePair], route: LeafRoute
    ) -> dict[str, str]:
        """A mapping's names may be generated keys."""
        gone, added = (
            [name for name in recorded if name not in now],
            [name for name in now if name not in recorded],
        )
        named = (*route, f"{name_at(route)}_id")
        return {
            old: new
            for old, new in zip(gone, added, strict=False)
            if not any(self._texts(old, new, pairs, named))
        }

    def _texts(
        self, recorded: str, now: str, pairs: list[ValuePair], route: LeafRoute
    ) -> Iterator[ValueDifference]:
        if (recorded, now) in self._alike:
            return
        old, new = self._without_ignored(self._values.in_present_places(recorded), now, pairs)
        holder, ends, first = name_at(route), (0, 0), None
        for was, token in zip(tokens_of(old, holder), tokens_of(new, holder), strict=False):
            if old[ends[0] : was.start] != new[ends[1] : token.start]:
                break
            if was.text != token.text:
                found = self._values.pairs_for(was, token, pairs)
                pairs += found or ()
                first = first or ((was.start, token.start) if found is None else None)
            ends = was.start + len(was.text), token.start + len(token.text)
        if first is None and old[ends[0] :] != new[ends[1] :]:
            alike = shared_start(old[ends[0] :], new[ends[1] :])
            first = ends[0] + alike, ends[1] + alike
        if first:
            yield ValueDifference(route, old, new, first)
        elif not pairs:
            self._alike.add((recorded, now))

    def _without_ignored(self, recorded: str, now: str, pairs: list[ValuePair]) -> tuple[str, str]:
        for pattern in self._ignore:
            try:
                found = [
                    [each[0] for each in regex.finditer(pattern, text, timeout=REGEX_SECONDS)]
                    for text in (recorded, now)
                ]
                recorded, now = (
                    regex.sub(pattern, "", text, timeout=REGEX_SECONDS) for text in (recorded, now)
                )
            except TimeoutError:
                raise TrialFault(f"the regex {pattern!r} ran past the limit of {REGEX_SECONDS:g} s") from None
            for old, new in zip(*found, strict=True) if len(found[0]) == len(found[1]) else ():
                pair = ValuePair(old, new)
                if (
                    old != new
                    and len(old) >= _SHORTEST_IGNORED
                    and pair not in self._values.pairs.get(old, ())
                ):
                    pairs.append(pair)
        return recorded, now


def divergence_at(number: int, difference: ValueDifference, recorded: Json, now: Json) -> Divergence:
    """For a difference between these two requests."""
    part = _part(difference.route, now if difference.now is not None else recorded)
    where = f"{part} ({format_path(map(str, difference.route))})" if difference.route else part
    starts = [max(offset - _BEFORE, 0) for offset in difference.offsets]
    texts = [
        text and "…" * bool(start) + text[start : offset + _AFTER] + "…" * (len(text) > offset + _AFTER)
        for text, start, offset in zip(difference[1:3], starts, difference.offsets, strict=True)
    ]
    offsets = [offset - start + bool(start) for start, offset in zip(starts, difference.offsets, strict=True)]
    return Divergence(number, where, texts[0], texts[1], offsets)


def conversation_field(request: Json) -> str | None:
    """The field of a request that lists its messages."""
    fields = request if isinstance(request, dict) else {}
    return next((name for name in _CONVERSATIONS if isinstance(fields.get(name), list)), None)


def messages_of(request: Json) -> list[Json]:
    return request[name] if (name := conversation_field(request)) else []


def newest_part(request: Json) -> str:
    """What a request adds to its conversation, for a person to know it by."""
    return shortened(to_text((messages_of(request) or [request])[-1], 1), _BEFORE + _AFTER)


def call_answered_by(item: Json) -> str | None:
    """For a result in a request, the id of its call or else its tool's name. None for any other part."""
    if not isinstance(item, dict):
        return None
    if isinstance(answer := item.get("functionResponse") or item.get("function_response"), dict):
        return str(answer.get("id") or answer.get("name"))
    if str(item.get("type")).endswith("_output"):
        return str(item.get("call_id"))
    if item.get("role") in ("tool", "function") or item.get("type") == "tool_result":
        return str(item.get("tool_call_id") or item.get("tool_use_id") or item.get("name"))
    return None


def _in_order_of(now: list[Json], recorded: list[Json]) -> list[Json]:
    """The recorded items, with the results of parallel calls in the order in which they now finished."""
    ordered: list[Json] = []
    for are_results, group in groupby(recorded, lambda item: call_answered_by(item) is not None):
        items = list(group)
        if are_results and len(items) > 1:
            wanted = [call_answered_by(item) for item in now[len(ordered) : len(ordered) + len(items)]]
            left = items.copy()
            if sorted(map(str, wanted)) == sorted(str(call_answered_by(item)) for item in items):
                items = [left.pop([*map(call_answered_by, left)].index(call)) for call in wanted]
        ordered += items
    return ordered


def _part(route: LeafRoute, request: Json) -> str:
    if not route:
        return "the request"
    if route[0] in _SYSTEM_FIELDS:
        return "the system prompt"
    if route[0] in ("tools", "functions"):
        return "the tools"
    part, value = f"the field {route[0]}", request
    for name in route:
        try:
            value = value[name]
        except (LookupError, TypeError):
            break
        if (call := call_answered_by(value)) is not None:
            return f"the result of {next(_tools_called(request, call), 'a call')}"
        if isinstance(value, dict) and isinstance(name, int) and ("role" in value or "call_id" in value):
            part = _ROLES.get(str(value.get("role")), "an earlier reply")
    return part


def _tools_called(value: Json, call: str) -> Iterator[str]:
    if isinstance(value, dict) and call in (value.get("id"), value.get("call_id"), value.get("name")):
        named = value["function"] if isinstance(value.get("function"), dict) else value
        yield from [str(named["name"])] if "name" in named else ()
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _tools_called(member, call)


def _shown(value: Json) -> str | None:
    return None if value is ABSENT else value if isinstance(value, str) else to_text(value, 1)
