"""Decides which new record is which expected one, whatever keys the system gave them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, permutations, product

from recorder.judging.matchers import Scope, has_fields, is_matcher, unmatched_fields
from recorder.judging.pairing import pair_up
from recorder.state.codec import Json
from recorder.state.paths import Path

# Records that look alike can swap names, and only their uses elsewhere tell which way round is right.
_MOST_NAMINGS = 720


@dataclass(frozen=True, slots=True)
class Collection:
    path: Path
    wanted: list[Json]
    names: list[str | None]
    """The `$as` name of each wanted record."""
    found: dict[str, Json]
    """The new records by key, earliest first."""

    def scoped(self, scope: Scope) -> Scope:
        """The scope in which its records are matched."""
        return scope.at((*self.path, "*"))


@dataclass(frozen=True, slots=True)
class Assignment:
    pairs: list[dict[int, str]]
    """For each collection, the key found for each wanted record: a match, or else its lone near match."""
    bindings: dict[str, str]


def assignments(collections: Sequence[Collection], scope: Scope) -> Iterator[Assignment]:
    """Every sensible way to pair the wanted records with the new ones, the most natural first."""
    loose = [_pairs(collection, scope, {}) for collection in collections]
    if not any(name for collection in collections for name in collection.names):
        yield Assignment(loose, {})
        return
    choices = [list(_namings(*both, scope)) for both in zip(collections, loose, strict=True)]
    for naming in islice(product(*choices), _MOST_NAMINGS):
        bound = scope.bound(_bindings(collections, naming))
        pairs = [
            _pairs(collection, bound, _settled(collection, named, bound))
            for collection, named in zip(collections, naming, strict=True)
        ]
        yield Assignment(pairs, _bindings(collections, pairs))


def _pairs(collection: Collection, scope: Scope, settled: dict[int, str]) -> dict[int, str]:
    wanted, found, scope = collection.wanted, collection.found, collection.scoped(scope)

    def fits(index: int, key: str) -> bool:
        return has_fields(wanted[index], found[key], scope)

    slots = [index for index in range(len(wanted)) if index not in settled]
    pairs = settled | pair_up(slots, (key for key in found if key not in settled.values()), fits)
    if len(pairs) < len(wanted):
        taken = set(pairs.values())
        spare = [key for key in found if key not in taken and not any(fits(index, key) for index in pairs)]
        pairs |= _near_matches(collection, [index for index in slots if index not in pairs], spare, scope)
    return pairs


def _near_matches(collection: Collection, slots: list[int], spare: list[str], scope: Scope) -> dict[int, str]:
    """Each wanted record with its lone near match: the one that shares the most fields with it."""
    distances: dict[tuple[int, str], int] = {}
    for index, key in product(slots, spare):
        fields, record = collection.wanted[index], collection.found[key]
        if isinstance(fields, dict) and isinstance(record, dict) and not is_matcher(fields):
            distance = len(unmatched_fields(fields, record, scope))
            if distance < len(fields) or len(fields) == len(slots) == len(spare) == 1:
                distances[index, key] = distance
    pairs: dict[int, str] = {}
    for (index, key), distance in sorted(distances.items(), key=lambda item: item[1]):
        free = [other for other in spare if other not in pairs.values()]
        if index not in pairs and [
            k for k in free if distances.get((index, k), distance + 1) <= distance
        ] == [key]:
            pairs[index] = key
    return pairs


def _namings(collection: Collection, pairs: dict[int, str], scope: Scope) -> Iterator[dict[int, str]]:
    yield pairs
    if any(collection.names):
        scope = collection.scoped(scope)
        for keys in islice(permutations(pairs.values()), 1, _MOST_NAMINGS):
            swapped = dict(zip(pairs, keys, strict=True))
            moved = ((index, key) for index, key in swapped.items() if key != pairs[index])
            if all(
                has_fields(collection.wanted[index], collection.found[key], scope) for index, key in moved
            ):
                yield swapped


def _settled(collection: Collection, named: dict[int, str], scope: Scope) -> dict[int, str]:
    scope = collection.scoped(scope)
    return {
        index: key
        for index, key in named.items()
        if collection.names[index] and has_fields(collection.wanted[index], collection.found[key], scope)
    }


def _bindings(collections: Sequence[Collection], pairs: Sequence[dict[int, str]]) -> dict[str, str]:
    return {
        name: key
        for collection, paired in zip(collections, pairs, strict=True)
        for index, key in paired.items()
        if (name := collection.names[index])
    }
