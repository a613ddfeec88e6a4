"""Stored records with their secrets put back, for code that judges them again or compares them with a system.

Nothing that these return may be shown or sent to a model, unless it says so.
"""

import re
from dataclasses import replace

from recorder.inputs.secrets import unmasked, unmasked_json
from recorder.records.checks import Checks
from recorder.records.events import Called, Event, Returned, Said, event_from_json, event_to_json
from recorder.records.runs import TaskRecord, TrialRecord
from recorder.records.verdicts import Judgement
from recorder.state.codec import Json
from recorder.state.paths import format_path, parse_path
from recorder.state.tables import with_bytes_changed

_MASK = re.compile(r"\[key(?::[\w.]+)?\]|\$\{(?!TRIAL_)\w+\}")


class Unmasker:
    """Puts known secrets back into stored records. Tasks that share an initial state share its copy too."""

    def __init__(self) -> None:
        self._stored_initial: Json = None
        self._initial: Json = None

    def task(self, task: TaskRecord) -> TaskRecord:
        if task.initial is not self._stored_initial:
            self._stored_initial = task.initial
            self._initial = with_bytes_changed(task.initial, unmasked_json)
        prompt, system, instructions = unmasked([task.prompt, task.system, task.instructions])
        checks = task.checks
        if checks and (filled := unmasked(stored := checks.to_json())) is not stored:
            checks = Checks.from_json(filled)
        texts = replace(task, prompt=prompt, system=system, instructions=instructions)
        return replace(texts, initial=self._initial, checks=checks)

    def trial(self, trial: TrialRecord) -> TrialRecord:
        """A trial with its secrets back, to be judged again."""
        stored = trial.judgement.to_json()
        for found in stored["discrepancies"]:  # a path escapes some characters
            found["path"] = found["path"] and format_path(tuple(unmasked(parse_path(found["path"]))))
        judgement = Judgement.from_json(unmasked(stored))
        return replace(
            self._with_events(trial, list(map(_unmasked_event, trial.events))), judgement=judgement
        )

    def states_of(self, trial: TrialRecord) -> TrialRecord:
        """A trial with its secrets back in its states and arguments. What a model would read stays masked."""
        events = [
            replace(event, patch=unmasked(event.patch))
            if isinstance(event, Returned)
            else (event if isinstance(event, Said) else _unmasked_event(event))
            for event in trial.events
        ]
        return self._with_events(trial, events)

    def _with_events(self, trial: TrialRecord, events: list[Event]) -> TrialRecord:
        start, closing = unmasked([trial.start, trial.closing])
        return replace(trial, task=self.task(trial.task), events=events, start=start, closing=closing)


def masks_in(value: Json) -> list[str]:
    """The masks in a value, which may be a state with large tables and is read a part at a time."""
    found: set[str] = set()

    def scan(part: bytes) -> bytes:
        found.update(_MASK.findall(part.decode()))
        return part

    with_bytes_changed(value, scan)
    return sorted(found)


def masks_that_matter(trial: TrialRecord, new: Judgement) -> list[str]:
    """The masks left in an unmasked trial that may be why `new` differs from its own judgement."""
    before, after = ({each.id: each for each in one.discrepancies} for one in (trial.judgement, new))
    differing = [(before | after)[name] for name in before.keys() ^ after.keys()]
    judged: list[Json] = [[each.path, each.expected, each.actual] for each in differing]
    kinds = {each.kind for each in differing}
    # These kinds do not quote what they were judged on.
    for event in trial.events if kinds & {"unsaid", "check", "rule"} else ():
        if isinstance(event, Said):
            judged.append(event.text)
        elif kinds != {"unsaid"}:
            judged.append(event.args if isinstance(event, Called) else getattr(event, "patch", None))
    return masks_in(judged)


def _unmasked_event(event: Event) -> Event:
    """An event with its secrets back. An error was masked before the agent read it, so it stays as it is."""
    stored = event_to_json(event)
    if (filled := unmasked(stored)) is stored:
        return event
    return event_from_json(filled | {name: stored[name] for name in ("error",) if name in stored})
