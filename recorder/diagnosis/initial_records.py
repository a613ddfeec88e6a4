"""The records that a trial began with, which tell what an id stands for.

Databases number every table from 1, so a number alone names no record: loan 2 is not member 2.
"""

from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from recorder.diagnosis.language import text_of, words
from recorder.records.runs import TrialRecord
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Path, parse_path
from recorder.state.rows import NotKept

_MOST_COLLECTIONS, _MOST_RECORDS = 500, 5000


class Record(NamedTuple):
    noun: str
    """What one member of its collection is called."""
    fields: dict[str, Json]

    def is_shown_by(self, shown: dict[str, Json], key: str) -> bool:
        """Whether part of a result agrees with it in more than the key."""
        return any(value == self.fields.get(name) and text_of(value) != key for name, value in shown.items())


class InitialRecords:
    """It knows none where the trial has no state, or where a large table's row was not kept."""

    def __init__(self, trial: TrialRecord, keys: Keys) -> None:
        self._trial, self._keys = trial, keys

    def with_key(self, value: Json) -> list[Record]:
        found = []
        for noun, members in self._collections.items():
            with suppress(NotKept):
                if isinstance(fields := members.get(text_of(value)), dict):
                    found.append(Record(noun, fields))
        return found

    def meant_by(self, field: str, value: Json) -> Record | None:
        """The record that an argument names. A number needs more than its value to be taken for a key."""
        nouns = self.nouns_in(field)
        found = [each for each in self.with_key(value) if each.noun in nouns or not nouns]
        if not nouns and text_of(value).isdigit():
            is_key = words(field).split()[-1:] in (["id"], ["key"], ["number"])
            found = [each for each in found if is_key and (len(found) == 1 or each.noun in self._at_fault)]
        return found[0] if len(found) == 1 else None

    def nouns_in(self, text: str) -> set[str]:
        """The collections that a name such as `loan_id` or `list_loans` speaks of."""
        return {noun for noun in self._collections if f" {noun} " in _singular(text)}

    def hold(self, field: str, value: Json) -> bool:
        """Whether some record has this value in this field."""
        for members in self._collections.values():
            with suppress(NotKept):
                for each in islice(members.values(), _MOST_RECORDS):
                    if not isinstance(each, dict) or field not in each:
                        break
                    if each[field] == value:
                        return True
        return False

    @cached_property
    def _collections(self) -> dict[str, dict[str, Json]]:
        """Those at the top of the state, and those beside one that a discrepancy lies in."""
        found, history = {}, self._trial.history
        for root in dict.fromkeys([(), *(path[:-1] for path in self._paths_at_fault)]) if history else ():
            holder = self._keys.get(history.initial, root) if history else None
            for name, value in islice(holder.items(), _MOST_COLLECTIONS) if isinstance(holder, dict) else ():
                if (members := self._keys.children(value, (*root, name))) is not None:
                    found[noun_of(name)] = members
        return found

    @cached_property
    def _paths_at_fault(self) -> list[Path]:
        written = dict.fromkeys(each.pattern for each in self._trial.judgement.discrepancies if each.path)
        patterns = [parse_path(each or "") for each in written]
        return [pattern[: pattern.index("*")] for pattern in patterns if "*" in pattern]

    @cached_property
    def _at_fault(self) -> set[str]:
        return {noun_of(path[-1]) for path in self._paths_at_fault if path}


def noun_of(collection: str) -> str:
    return _singular(collection).strip()


def _singular(name: str) -> str:
    """`words` drops a plural's s, which leaves `branche` and `categorie`."""
    text = words(name)
    for plural, singular in (("che ", "ch "), ("she ", "sh "), ("xe ", "x "), ("sse ", "s "), ("ie ", "y ")):
        text = text.replace(plural, singular)
    return text
