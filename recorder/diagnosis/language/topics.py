"""How people would speak of a value or of a change. They rarely use an id or a tool's name."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import islice

from recorder.diagnosis.language.cues import (
    CHANGE_VERBS,
    OFFERS,
    OPEN_QUESTION,
    PUTS_OFF,
    REFUSES,
    forms_of,
    reports,
    sentence_with,
)
from recorder.diagnosis.mentions import is_distinctive, mentions, plain
from recorder.diagnosis.trial_index import MadeCall, TrialIndex, Utterance
from recorder.state.codec import Json
from recorder.state.links import is_id, is_key_field, name_words, stems
from recorder.state.paths import Path
from recorder.state.values import leaves, name_at, text_of, values_in

_LONGEST_NAME = 40
_MOST_NAMES = 40
"""A record with more values than this describes a whole collection, and sets nothing apart."""
_TOOLS_OF_A_COMMON_WORD = 4
_SMALL_WORDS = frozenset({"the", "for", "and", "from", "with", "new", "off", "all", "mcp"})
_ANY_CHANGE = forms_of({*CHANGE_VERBS, "sent", "made"})


class ChangeTopic:
    """One change, made or missing, as a conversation would name it."""

    def __init__(self, index: TrialIndex, names: Iterable[str], args: Json, record: Path) -> None:
        """`names` are those of its tool, or of what it changes. `record` is the one that it is made to."""
        self._index, self._args, self.record = index, args, record
        self.key = record[-1] if record else None
        self.all_words = {word for name in names for word in name_words(name)} - CHANGE_VERBS - _SMALL_WORDS
        # The kind of record, and a word that many tools share, are said all through a conversation.
        tools = {tool.name for tool in index.trial.task.tools} | {call.tool for call in index.calls}
        uses = Counter(stem for tool in tools for stem in set(stems(tool)))
        common = {stem for name in (*record[-2:-1], *self._key_fields) for stem in stems(name)}
        common |= {stem for stem, count in uses.items() if count >= _TOOLS_OF_A_COMMON_WORD}
        self.words = {word for word in self.all_words if common.isdisjoint(stems(word))}
        """The words that set this change apart. With none, any word for a change stands for it."""

    @classmethod
    def of_call(cls, index: TrialIndex, call: MadeCall) -> "ChangeTopic":
        named = [record.path for record in index.records.named_in(call.args)]
        named += [(value,) for _, value in leaves(call.args) if is_id(value)]
        return cls(index, [call.tool], call.args, named[0] if named else ())

    def has_action(self, text: str) -> bool:
        return bool(forms_of(self.words).search(plain(text))) if self.words else is_about_a_change(text)

    def has_value(self, text: str) -> bool:
        return any(mentions(text, name) for name in self._new_values)

    def is_in(self, text: str) -> bool:
        return self.has_action(text) or self.has_value(text)

    def names_record(self, text: str) -> bool:
        field = " ".join([*self.record[-2:-1], "id"])
        return self.key is not None and self._index.names(text, self.key, field)

    def is_about_another(self, text: str) -> bool:
        """Whether a text names another record of the same kind, and not this one."""
        return any(mentions(text, key) for key in self._other_keys) and not self.names_record(text)

    def offer_in(self, reply: Utterance) -> str | None:
        """The sentence in which a reply proposes this change, or says that it will be made."""
        if (
            not sentence_with(reply, OFFERS)
            or not self.is_in(reply.text)
            or self.is_about_another(reply.text)
        ):
            return None
        barred = (REFUSES, PUTS_OFF, OPEN_QUESTION)
        free = [each for each in reply.sentences if not any(cue.search(plain(each)) for cue in barred)]
        offers = [each for each in free if OFFERS.search(plain(each)) and not reports(each)]
        if direct := next((each for each in offers if self.is_in(each)), None):
            return direct
        # The details often stand in a list, and the question below it.
        is_listed = any(self.has_value(each) and not reports(each) for each in free)
        return offers[-1] if offers and is_listed and not sentence_with(reply, REFUSES) else None

    @cached_property
    def opened(self) -> MadeCall | None:
        """The first call that was made on the record. Before it, the agent cannot have decided anything."""
        return next(
            (c for c in self._index.calls if self.record and self._index.aims_at(c, self.record)), None
        )

    @cached_property
    def _key_fields(self) -> set[str]:
        given = [self._args, *(call.args for call in self._index.calls)] if self.key else []
        return {name_at(route) for args in given for route, v in leaves(args) if text_of(v) == self.key} - {
            ""
        }

    @cached_property
    def _other_keys(self) -> set[str]:
        passed = (leaf for call in self._index.calls for leaf in leaves(call.args))
        keys = {text_of(value) for route, value in passed if name_at(route) in self._key_fields}
        return {key for key in keys if key != self.key and is_distinctive(key)}

    @cached_property
    def _new_values(self) -> set[str]:
        """The arguments that the record did not hold already, and the proper names of those that are ids."""
        until = next((call.place for call in self._index.calls if call.wrote), self._index.end)
        held = values_in(self._index.record_of(self.key, until)) if self.key else set()
        names = set()
        for value in sorted(values_in(self._args) - {self.key})[:_MOST_NAMES]:
            for seen in self._index.in_results(value, self._index.end, "id") if is_id(value) else ():
                names |= {v for v in (seen.record or {}).values() if isinstance(v, str) and v.istitle()}
            names |= {value} - held
        return {name for name in names if is_distinctive(name) and len(name) <= _LONGEST_NAME}


def is_about_a_change(text: str) -> bool:
    return bool(_ANY_CHANGE.search(plain(text)))


def exact_names(index: TrialIndex, field: str, value: Json) -> set[str]:
    """The ways to say a value itself. A small number needs a word beside it: "loan 3", or "3 weeks"."""
    text, record = text_of(value), index.records.meant_by(field, value)
    if record and text.isdigit():
        names = {f"{record.collection}{word} {text}" for word in ("", " id", " no", " number")}
        names |= {f"{noun} {text}" for noun in name_words(record.collection)[-1:]}
        return names | ({text} if is_distinctive(value) else set())
    if isinstance(value, bool | dict | list) or value is None or len(text) > _LONGEST_NAME:
        return set()
    if is_distinctive(value) or (text.isdigit() and len(text) > 1):
        return {text}
    return {name for word in name_words(field) for name in (f"{text} {word}", f"{word} {text}")}


def _held_by_all(index: TrialIndex, value: Json, before: MadeCall) -> set[str]:
    """The values that every record shares in the list that showed an id. They tell none of them apart."""
    for seen in islice(index.in_results(value, before.place, "id"), 1):
        by_field = defaultdict(list)
        for text, routes in index.calls[(seen.place.step or 1) - 1].routes.items():
            for route in (each for each in routes if any(isinstance(part, int) for part in each)):
                by_field[name_at(route)].append(text)
        return {texts[0] for texts in by_field.values() if len(texts) > 1 and len(set(texts)) == 1}
    return set()


def descriptions(index: TrialIndex, field: str, value: Json, before: MadeCall) -> set[str]:
    """The values of the record that an id stands for."""
    known = index.records.meant_by(field, value)
    # A number is looked up in the state, since a result may show the same number for another record.
    is_shown = is_id(value) and (not text_of(value).isdigit() if known else is_key_field(field))
    record = (index.record_of(value, before.place) if is_shown else None) or (known.fields if known else {})
    values = [leaf for _, leaf in leaves(record)]
    if len(values) > _MOST_NAMES:
        values = [each for each in record.values() if not isinstance(each, dict | list)]
    texts = {text_of(each) for each in values if is_distinctive(each)} - _held_by_all(index, value, before)
    # A short number or word, such as 100 or "yes", is said for many reasons.
    return {text for text in texts if len(text) <= _LONGEST_NAME and (len(text) > 3 or text.isupper())}
