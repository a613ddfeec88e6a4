"""Finds what the next good trial will not repeat, so that `accept` does not require it."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Literal, TypeAlias

from recorder.judging.matchers import exactly, is_matcher
from recorder.judging.times import is_during, moment_of, stored_span
from recorder.records.checks import Checks
from recorder.records.events import ChangedOutside, Said, replies
from recorder.records.runs import Step, TrialRecord
from recorder.repair.private_data import is_login, is_secret
from recorder.state.codec import Json, dumps
from recorder.state.history import narrowed
from recorder.state.keys import Keys
from recorder.state.links import Records, is_key_field, name_words, pattern_of, stems
from recorder.state.paths import Path, format_path, parse_path
from recorder.state.values import ABSENT, leaves, name_at, same, text_of
from recorder.trial.state_tracker import changed_paths, named

_Sign: TypeAlias = Literal["conversation", "early", "by_call"]
ANY_VALUE, DURING_TRIAL = {"$absent": False}, {"$during": "trial"}
# A UUID, a long token that mixes letters with digits, or a port on this machine.
_RANDOM = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{20,}"
    r"|(127\.0\.0\.1|localhost):[0-9]{4,5}",
    re.IGNORECASE,
)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_PROSE_FIELDS = {
    *("subject", "title", "note", "notes", "comment", "reason", "body", "text", "message", "content"),
    *("description", "summary", "memo"),
}
_JOBS = set(stems("job task queue outbox"))
_TIME_FIELD = re.compile(r"\b(exp|expir\w*|until|deadline|due|at|after|time|timestamp)\b")
_WORDS_IN_PROSE, _LONGEST_TEXT, _FURTHEST = 4, 120, timedelta(days=3660)


class VaryingValues:
    """Judges each value of one trial by where it came from."""

    def __init__(self, trial: TrialRecord, keys: Keys) -> None:
        assert trial.history is not None
        self.left_open: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """For each reason, the patterns at which any value will do."""
        self._trial, self._initial, self._keys, self._span = (
            trial,
            trial.history.initial,
            keys,
            stored_span(trial),
        )
        self._final = trial.history.final
        told = [e.text for e in trial.events if isinstance(e, Said) and e.role != "assistant" and not e.agent]
        told += [trial.task.system, *(dumps(tool.parameters).decode() for tool in trial.task.tools)]
        told += [step.returned.text for step in trial.steps if step.returned and _only_read(step)]
        self._told = _words(" ".join([trial.task.prompt, *told]))
        passed = [each for step in trial.steps for each in leaves(step.called.args)]
        self._passed = {text_of(leaf) for _, leaf in passed}
        own = [leaf for route, leaf in passed if self._is_own_wording(name_at(route), leaf)]
        own += [reply for reply in replies(trial.events) if self._is_own_wording("", reply)]
        self._own_words = set(map(_words, own))

    def matcher_for(self, path: Path, value: Json) -> Json:
        """None for a value that can be required as it is."""
        is_given = text_of(value) in self._passed or _words(text_of(value)) in self._told
        if self._span and not is_given and is_during(value, self._span):
            return DURING_TRIAL
        if (reason := self._why_open(path, value, is_given)) is None:
            return None
        self.left_open[reason][pattern_of(path, [self._final], self._keys)] = None
        was = self._keys.get(self._initial, path)
        return (
            ANY_VALUE if was is ABSENT or is_secret(path, was) or same(was, value) else {"$not": exactly(was)}
        )

    def writes(self) -> list[bytes]:
        """The calls that may have changed something, without the model's own words."""
        is_late = any(isinstance(event, ChangedOutside) and event.after_step for event in self._trial.events)
        return [
            dumps(
                [
                    step.called.tool,
                    [
                        [list(route), leaf]
                        for route, leaf in sorted(leaves(step.called.args), key=str)
                        if not self._holds_own_words(leaf)
                    ],
                ]
            )
            for step in self._trial.steps
            if step.returned and (step.returned.patch or (is_late and step.called.effect != "read"))
        ]

    def notes(self) -> list[str]:
        return [f"Not required, as {reason}: {named([*paths])}." for reason, paths in self.left_open.items()]

    def _why_open(self, path: Path, value: Json, is_given: bool) -> str | None:
        if self._holds_own_words(value):
            return "the model's own words"
        if is_secret(path, value):
            return "a secret"
        if is_given:
            return None
        if self._is_from_the_clock(path[-1], value):
            return "a time that depends on when the trial ran"
        if isinstance(value, str) and len(value) > _LONGEST_TEXT:
            return "a long text"
        if isinstance(value, str) and (found := _RANDOM.search(value)) and _words(found[0]) not in self._told:
            return None if self._names_a_record(path[-1], value) else "a generated value"
        return None

    def _names_a_record(self, field: str, value: str) -> bool:
        """The key of a record that was already there looks random, and is the same in every trial."""
        return is_key_field(field) and bool(Records(self._initial, self._keys).with_key(value))

    def _is_from_the_clock(self, field: str, value: Json) -> bool:
        if self._span is None:
            return False
        earliest, latest = self._span.started - timedelta(days=1), self._span.ended + _FURTHEST
        if isinstance(value, str):
            days = (moment_of(day) for day in _DATE.findall(value) if _words(day) not in self._told)
            return any(day and earliest - timedelta(days=1) <= day <= latest for day in days)
        if type(value) not in (int, float) or not _TIME_FIELD.search(" ".join(name_words(field))):
            return False
        return any(earliest.timestamp() * scale <= value <= latest.timestamp() * scale for scale in (1, 1000))

    def _is_own_wording(self, field: str, value: Json) -> bool:
        """Text that the model was never told. In a field that is not for prose, two words may be a status."""
        fewest = 2 if _PROSE_FIELDS.intersection(name_words(field)) else _WORDS_IN_PROSE
        return isinstance(value, str) and len(value.split()) >= fewest and _words(value) not in self._told

    def _holds_own_words(self, value: Json) -> bool:
        """The system may have set them in a template, or escaped them."""
        text = _words(html.unescape(value)) if isinstance(value, str) else ""
        return any(own in text for own in self._own_words)


def background_tables(trials: Sequence[TrialRecord], checks: Checks) -> list[str]:
    """The collections that change in every trial whatever the agent does, such as sessions and transcripts.

    That a table changed in every trial is not enough, since so does the one that the task is about. It must
    also hold sessions or both sides of the conversation, or have changed before any call that could write,
    and never by a call. Where the first trial has no steps, its calls may only have gone unseen.
    """
    changes = [_changes_by_table(trial, checks) for trial in trials]
    signs = {
        table: set().union(*(each[table] for each in changes))
        for table in changes[0]
        if all(table in each for each in changes)
    }
    return [
        table
        for table, seen in signs.items()
        if "conversation" in seen or ("early" in seen and "by_call" not in seen and trials[0].steps)
    ]


def job_queues(trial: TrialRecord, waited_for: Iterable[str]) -> list[str]:
    """The tables of jobs that `settle.until` waits for. What a job does is checked where it does it."""
    tables = dict.fromkeys(pattern.partition("/*")[0] for pattern in waited_for)
    assert trial.history is not None
    keys, states = Keys(), (trial.history.initial, trial.history.final)
    return [
        table
        for table in tables
        if _JOBS.intersection(stems(table))
        and not same(*(keys.get(state, parse_path(table)) for state in states))
    ]


def common_to(ours: Json, theirs: Json, path: str, differing: list[str]) -> Json:
    """Our expectation, opened wherever a twin left another value. Those paths are added to `differing`."""
    if same(ours, theirs) or ours == ANY_VALUE:
        return ours
    if isinstance(ours, dict) and isinstance(theirs, dict) and "$added" in ours:
        if len(records := list(theirs.get("$added", ()))) != len(ours["$added"]):
            return ours
        merged = []
        for record in ours["$added"]:
            nearest = max(records, key=lambda other: sum(same(v, other.get(k)) for k, v in record.items()))
            records.remove(nearest)
            merged.append(_common_fields(record, nearest, f"{path}/*", differing))
        return {"$added": merged}
    if (is_matcher(ours) and ours.keys() & {"$ref", "$not"}) or ours == {"$absent": True}:
        return ours
    if isinstance(ours, dict) and isinstance(theirs, dict) and not (is_matcher(ours) or is_matcher(theirs)):
        return _common_fields(ours, theirs, path, differing)
    if isinstance(ours, list) and isinstance(theirs, list):
        if len(ours) != len(theirs):
            return ours
        return [common_to(*pair, f"{path}/*", differing) for pair in zip(ours, theirs, strict=True)]
    differing.append(path)
    return ANY_VALUE


def _common_fields(ours: dict[str, Json], theirs: dict[str, Json], path: str, differing: list[str]) -> Json:
    return {
        name: value
        if name == "$as" or name not in theirs
        else common_to(value, theirs[name], f"{path}/{name}", differing)
        for name, value in ours.items()
    }


def _changes_by_table(trial: TrialRecord, checks: Checks) -> dict[str, set[_Sign]]:
    """Each collection that the trial changed, with what its changes show."""
    history, keys, found = trial.history, Keys(checks.keys), dict[str, set[_Sign]]()
    assert history is not None
    first_write = next(
        (s.called.step for s in trial.steps if s.called.effect != "read"), len(trial.steps) + 1
    )
    asked = next((e.text for e in trial.events if isinstance(e, Said) and e.role == "user"), "")
    sides = [_words(text) for text in (asked, *replies(trial.events)[-1:]) if text.strip()]
    texts: defaultdict[str, str] = defaultdict(str)
    for version, write in enumerate(history.writes):
        before, after = history.version(version), history.version(version + 1)
        for path in map(parse_path, changed_paths(*narrowed(before, after, write.patch), checks)):
            pattern = parse_path(pattern_of(path, (before, after), keys))
            depth = pattern.index("*") if "*" in pattern else len(path)
            table, record = format_path(path[:depth]), keys.get(after, path[: depth + 1])
            texts[table] += "".join(_words(leaf) for _, leaf in leaves(record) if isinstance(leaf, str))
            is_transcript = len(sides) == 2 and all(side in texts[table] for side in sides)
            signs = found.setdefault(table, set())
            if is_transcript or is_login(path[: depth + 1], record):
                signs.add("conversation")
            if not write.outside:
                signs.add("by_call")
            elif write.step < first_write:
                signs.add("early")
    return found


def _only_read(step: Step) -> bool:
    """A result that reports a write, or repeats the call's own text, tells the model nothing new."""
    assert step.returned is not None
    texts = (leaf for _, leaf in leaves(step.called.args) if isinstance(leaf, str) and " " in leaf)
    echoes = any(_words(text) in _words(step.returned.text) for text in texts)
    return not (step.returned.patch or echoes)


def _words(text: str) -> str:
    """A text's letters and digits alone, between spaces, so that its layout and punctuation do not matter."""
    return " " + " ".join(re.findall(r"[^\W_]+", text.casefold().replace("\\n", " "))) + " "
