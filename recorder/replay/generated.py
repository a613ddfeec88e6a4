"""Pairs the values that a system generated for a recorded trial with those that it generates in a replay.

Two values are paired only on evidence: both are keys of new records that are alike, both are times of their
own trials, or both are random and new. Whatever else differs is a divergence.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from recorder.inputs import secrets
from recorder.judging.times import TimeSpan
from recorder.replay import times
from recorder.replay.changed_records import ChangedRecord, counterparts
from recorder.replay.tokens import MASK, RESULT_FIELDS, TOKEN, Token, are_random, cores, differing_places
from recorder.state.links import is_key_field, looks_like_key, name_words, stems

_Naming: TypeAlias = Literal["surely", "perhaps", "unnamed", "otherwise"]
"""How the text around a number says that it is the key of a record in some collection."""
_NUMBER = re.compile(r"-?[\d.]+")
_NUMBERED = re.compile(r"(\D*)(\d{1,18})(\D*)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DISTINCTIVE = 8
"""A token of this length does not occur inside another by chance."""
_LARGE_NUMBER, _RANDOM_NUMBER, _SHORT_CODE = 3, 6, 6
"""In characters."""


class ValuePair(NamedTuple):
    old: str
    new: str
    collection: str = ""
    """For a key that is a number, whose value alone does not say what it is."""
    field: str = ""


@dataclass(frozen=True, slots=True)
class Trials:
    """What is known of the recorded trial and of the one that replays it."""

    recorded_span: TimeSpan
    present_span: Callable[[], TimeSpan]
    recorded_records: Sequence[ChangedRecord] = ()
    present_records: Callable[[], Sequence[ChangedRecord]] = tuple
    is_given: Callable[[str], bool] = lambda _: False
    """Whether the task or the model's own replies supplied a value."""
    is_initial: Callable[[str], bool] = lambda _: False
    """Whether the initial state holds a value."""
    collections_in: Callable[[str], Set[str]] = lambda _: frozenset()
    """The collections of the state that a name speaks of."""
    is_issued: Callable[[str], bool] = lambda _: False
    """Whether a stand-in of the present trial gave a value out as an id."""


class GeneratedValues:
    def __init__(self, trials: Trials) -> None:
        self.pairs: dict[str, list[ValuePair]] = {}
        """By the recorded value."""
        self._trials = trials
        self.places: dict[str, str] = {}
        """From each folder of the recorded trial to that of the present one."""

    def in_present_places(self, text: str) -> str:
        return _replaced(text, self.places)

    def pairs_for(self, old: Token, new: Token, pending: Sequence[ValuePair]) -> list[ValuePair] | None:
        """What there is to learn from two tokens that differ. None if the system did not generate them."""
        known = [*self.pairs.get(old.text, ()), *(each for each in pending if each.old == old.text)]
        if old.text.isdigit() and new.text.isdigit():
            stamps = self._are_stamps(old.text, new.text) and not old.is_never_generated
            pair = ValuePair(old.text, new.text)
            return ([] if pair in known else [pair]) if stamps else self._numbers(old, new, known, pending)
        if (
            any(each.new == new.text for each in known)
            or _replaced(old.text, self._distinctive()) == new.text
        ):
            return []
        if re.fullmatch(MASK, old.text):
            is_that_secret = old.text.startswith("[") or secrets.unmasked(old.text) == new.text
            return [ValuePair(old.text, new.text)] if is_that_secret else None
        if old.is_never_generated:
            return None
        if times.is_time(old.text):
            return self._times(old.text, new.text)
        if known or self._is_taken(new.text, "", pending) or not self._are_ids(old, new):
            return None
        core = cores(old.text, new.text)
        return [ValuePair(old.text, new.text), *([ValuePair(*core)] if len(core[0]) >= _DISTINCTIVE else [])]

    def learn(self, pairs: Sequence[ValuePair]) -> None:
        for pair in pairs:
            if pair not in (known := self.pairs.setdefault(pair.old, [])):
                known.append(pair)

    def rewritten(
        self, text: str, holder: str, tools: Sequence[str], read_as: Callable[[str], Sequence[Token]]
    ) -> str:
        """A text of a recorded reply, with the present values.

        `tools` are those that the reply calls. `read_as` gives the places where the model has read a
        recorded value in this trial too, and where it must so mean something else.
        """
        text = self.in_present_places(text)
        if not any(old in text for old in self.pairs):
            return text
        inner = self._distinctive()
        swapped = {pair.new for each in self.pairs.values() for pair in each}

        def present(found: re.Match[str]) -> str:
            token = Token(found[0], found.start(), text, holder)
            if not (pairs := self.pairs.get(token.text)):
                return _replaced(token.text, inner)
            if not (token.text.isdigit() or times.is_time(token.text)):
                return pairs[0].new if len(pairs) == 1 else token.text
            others = () if token.text in swapped else read_as(token.text)
            # A key is not taken for an amount that happens to equal it.
            in_doubt = any(not (token.is_named_as_key and each.is_named_otherwise) for each in others)
            return next(self._meant(token, pairs, tools, in_doubt), token.text)

        return TOKEN.sub(present, text)

    def _meant(
        self, token: Token, pairs: Sequence[ValuePair], tools: Sequence[str], in_doubt: bool
    ) -> Iterator[str]:
        """The present values that a number or a time in a reply may stand for, the likeliest first."""
        if times.is_time(token.text):
            yield from () if in_doubt else (pair.new for pair in pairs)
        elif token.is_port:
            yield from (pair.new for pair in pairs if not pair.collection)
        elif not token.is_never_generated:
            named = [(self._naming(token, pair), pair) for pair in pairs]
            yield from (pair.new for naming, pair in named if naming == "surely")
            for naming, pair in named:
                is_about_it = any(_speaks_of(tool, pair.collection) for tool in tools)
                is_plain_id = is_about_it and stems(token.field) == ("id",)
                if naming == "perhaps" and (is_plain_id or _speaks_of(token.field, pair.collection)):
                    yield pair.new
            if not in_doubt and len(pairs) == 1:
                naming = named[0][0]
                if naming == "perhaps" or (naming == "unnamed" and len(token.text) >= _LARGE_NUMBER):
                    yield pairs[0].new

    def _naming(self, token: Token, pair: ValuePair) -> _Naming:
        if name := token.field:
            if token.is_named_as_key:
                is_as_before = name == pair.field and len(name_words(name)) > 1
                return (
                    "surely"
                    if is_as_before or _speaks_of(name, pair.collection)
                    else self._unless_of_another(name)
                )
            if _speaks_of(" ".join(name_words(name)[-1:]), pair.collection):
                return "perhaps"
            return "unnamed" if token.is_all and name in RESULT_FIELDS else "otherwise"
        last = name_words(token.before)[-3:]
        marked = token.before.endswith("#") or is_key_field("_".join(last))
        subject = " ".join(last[-2:] if is_key_field("_".join(last)) else last[-1:])
        if _speaks_of(subject, pair.collection):
            return "surely" if marked or token.before.endswith("/") else "perhaps"
        if pair.collection and self._trials.collections_in(subject):
            return "otherwise"
        return "perhaps" if marked or any(map(is_key_field, last[-2:])) else "unnamed"

    def _unless_of_another(self, name: str) -> _Naming:
        """`order_id` is no key of a refund, where the state has orders."""
        return "otherwise" if self._trials.collections_in(name) else "perhaps"

    def _distinctive(self) -> dict[str, str]:
        """The pairs that hold even inside a longer token, as a UUID does in a file's name."""
        return {
            old: each[0].new
            for old, each in self.pairs.items()
            if len(old) >= _DISTINCTIVE and len(each) == 1 and not (old.isdigit() or times.is_time(old))
        }

    def _are_stamps(self, old: str, new: str) -> bool:
        """Whether two tokens differ only in a time in figures, as `backup_20260508_101500` may."""
        was, now = times.STAMP.split(old), times.STAMP.split(new)
        return len(was) > 1 and was[::2] == now[::2] and all(map(self._times, was[1::2], now[1::2]))

    def _times(self, old: str, new: str) -> list[ValuePair] | None:
        trials = self._trials
        spans = trials.recorded_span, trials.present_span()
        if trials.is_given(new) or not (
            times.are_trial_times(old, new, *spans)
            or (times.are_shifted_times(old, new, *spans) and self._are_new(old, new))
        ):
            return None
        dates = _ISO_DATE.match(old), _ISO_DATE.match(new)
        return [
            ValuePair(old, new),
            *([ValuePair(dates[0][0], dates[1][0])] if dates[0] and dates[1] else []),
        ]

    def _are_ids(self, old: Token, new: Token) -> bool:
        was, now = old.text, new.text
        if old.is_temporary_name and len(was) == len(now):
            return self._are_new(was, now)
        if not looks_like_key(was + now) or _NUMBER.fullmatch(was) or self._trials.is_given(was):
            return False
        if any(self._new_keys(was, now)) or self._are_stamps(was, now):
            return True
        if any(self._new_keys(*cores(was, now))) or (self._trials.is_issued(now) and looks_like_key(was)):
            return self._are_new(was, now)
        numbered = _NUMBERED.fullmatch(was), _NUMBERED.fullmatch(now)
        if numbered[0] and numbered[1] and numbered[0].group(1, 3) == numbered[1].group(1, 3):
            digits = numbered[0][2], numbered[1][2]
            # `R-0007` stands for the record 7.
            if numbered[0][1].strip("-") and any(self._new_keys(*(str(int(each)) for each in digits))):
                return self._are_new(was, now)
            if numbered[0][1].strip("-") and _are_random_numbers(*digits):
                return self._are_new(was, now)
        fields = [
            name for name in self._fields_holding(was, now) if not Token(was, 0, was, name).is_never_generated
        ]
        named = any(Token(was, 0, was, name).is_named_as_key for name in fields)
        looks_random = are_random(was, now, _SHORT_CODE) if fields else are_random(was, now)
        return (named or looks_random) and self._are_new(was, now)

    def _numbers(
        self, old: Token, new: Token, known: Sequence[ValuePair], pending: Sequence[ValuePair]
    ) -> list[ValuePair] | None:
        if old.is_port and new.is_port:
            return [] if (pair := ValuePair(old.text, new.text)) in known else [pair]
        if old.is_never_generated:
            return None
        is_large = len(old.text) >= _LARGE_NUMBER
        for pair in known:
            naming = self._naming(old, pair)
            if pair.new == new.text and (
                naming in ("surely", "perhaps") or (naming == "unnamed" and is_large)
            ):
                return []
        for was, now in self._new_keys(old.text, new.text):
            pair = ValuePair(old.text, new.text, was.collection, old.field if old.is_named_as_key else "")
            if any(each.collection == pair.collection and each.new != pair.new for each in known):
                continue
            if self._is_taken(new.text, pair.collection, pending, old.text):
                continue
            # The record may hold the same two numbers as an amount too.
            is_only_key = not any(
                text == old.text and [name, new.text] in now.values for name, text in was.values
            )
            naming = self._naming(old, pair._replace(field=""))
            is_alone = naming == "unnamed" and (is_large or len(re.findall(r"\d+", old.within)) == 1)
            if (
                naming == "surely"
                or (naming == "perhaps" and old.is_named_as_key)
                or (is_only_key and (naming == "perhaps" or is_alone))
            ):
                return [pair]
        in_records = is_large and any(map(is_key_field, self._fields_holding(old.text, new.text)))
        is_id = in_records or (
            old.is_named_as_key
            and (self._trials.is_issued(new.text) or _are_random_numbers(old.text, new.text))
        )
        pair = ValuePair(old.text, new.text, "", old.field if old.is_named_as_key else "")
        if (
            is_id
            and not known
            and self._naming(old, pair) != "otherwise"
            and self._are_new(old.text, new.text)
        ):
            return [pair]
        return None

    def _new_keys(self, old: str, new: str) -> Iterator[tuple[ChangedRecord, ChangedRecord]]:
        """The new records that have these keys, where the present one is what the recorded one became."""
        for was in self._trials.recorded_records:
            if was.key == old:
                yield from (
                    (was, now) for now in counterparts(was, self._trials.present_records()) if now.key == new
                )

    def _fields_holding(self, old: str, new: str) -> set[str]:
        """The fields to which the recorded trial wrote one value, and the present one the other."""
        fields = _fields(self._trials.recorded_records, old)
        return {name for _, name in fields and fields & _fields(self._trials.present_records(), new)}

    def _are_new(self, old: str, new: str) -> bool:
        trials = self._trials
        return not any(trials.is_given(each) or trials.is_initial(each) for each in (old, new))

    def _is_taken(self, new: str, collection: str, pending: Sequence[ValuePair], old: str = "") -> bool:
        """Two recorded values cannot both have become one."""
        every = (*pending, *(pair for each in self.pairs.values() for pair in each))
        return any(each.new == new and each.collection == collection and each.old != old for each in every)


def _speaks_of(name: str, collection: str) -> bool:
    return bool(set(stems(name)).intersection(stems(collection.rpartition("/")[2])[-1:]))


def _are_random_numbers(old: str, new: str) -> bool:
    return len(old) == len(new) >= _RANDOM_NUMBER and 2 * differing_places(old, new) >= _RANDOM_NUMBER


def _fields(records: Sequence[ChangedRecord], value: str) -> set[tuple[str, str]]:
    return {(record.collection, name) for record in records for name, text in record.values if text == value}


def _replaced(text: str, table: Mapping[str, str]) -> str:
    if not (held := [old for old in table if old in text]):
        return text
    pattern = "|".join(map(re.escape, sorted(held, key=len, reverse=True)))
    return re.sub(f"(?:{pattern})(?![A-Za-z0-9])", lambda found: table[found[0]], text)
