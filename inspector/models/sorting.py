"""The orders that one list can be put in."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

Sorted = TypeVar("Sorted")


class Sorting(Generic[Sorted]):
    def __init__(self, orders: Mapping[str, Callable[[Sorted], Any] | None]) -> None:
        """Each order has a name and a key. With no key, the items stay as they come."""
        self._orders = orders
        self.name = next(iter(orders))

    def turn(self) -> str:
        """Goes on to the next order, and says so in words."""
        names = list(self._orders)
        self.name = names[(names.index(self.name) + 1) % len(names)]
        return f"Sorted by {self.name}"

    def applied_to(self, items: Iterable[Sorted]) -> list[Sorted]:
        key = self._orders[self.name]
        return sorted(items, key=key) if key else list(items)
