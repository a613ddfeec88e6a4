"""Pairs what was expected with what was found, one to one."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

Wanted = TypeVar("Wanted")
Found = TypeVar("Found")


def pair_up(
    wanted: Sequence[Wanted], found: Iterable[Found], fits: Callable[[Wanted, Found], bool]
) -> dict[Wanted, Found]:
    """As many pairs of a wanted and a found item as can be made, using the earliest of `found`."""
    pairs: dict[Wanted, Found] = {}

    def place(item: Found, tried: set[Wanted]) -> bool:
        for slot in wanted:
            if slot not in pairs and fits(slot, item):
                pairs[slot] = item
                return True
        for slot in wanted:
            if slot in pairs and slot not in tried and fits(slot, item):
                tried.add(slot)
                if place(pairs[slot], tried):
                    pairs[slot] = item
                    return True
        return False

    for item in found:
        if len(pairs) < len(wanted):
            place(item, set())
    return pairs


def all_pair_up(
    wanted: Sequence[Wanted], found: Sequence[Found], fits: Callable[[Wanted, Found], bool]
) -> bool:
    """Whether two lists hold the same things in any order."""
    if len(wanted) != len(found):
        return False
    places = range(len(wanted))
    return len(pair_up(places, places, lambda i, j: fits(wanted[i], found[j]))) == len(wanted)
