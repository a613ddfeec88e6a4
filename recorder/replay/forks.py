"""A fork of an agent with its own tools: a replay up to a step, whose state must then be the recorded one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from recorder.errors import BadInput
from recorder.records.recordings import Recording
from recorder.records.runs import TrialRecord
from recorder.replay.changed_records import record_likeness
from recorder.replay.generated import ValuePair
from recorder.replay.matching import Comparer
from recorder.replay.playback import Playback, PresentTrial
from recorder.state.codec import Json
from recorder.state.diff import changes
from recorder.state.keys import Keys
from recorder.state.paths import Path, Patterns, format_path, parse_path
from recorder.state.values import ABSENT


@dataclass(frozen=True, slots=True)
class ForkPoint:
    step: int
    playback: Playback
    """With only the exchanges that led to the step."""
    initial: Json
    states: list[Json]
    """The state that the step left, and that state with what changed outside before the next."""

    @classmethod
    def of(cls, trial: TrialRecord, recording: Recording, step: int) -> "ForkPoint":
        """Raises `BadInput` for a step after which the model was not asked."""
        history, exchanges = trial.history, [each for each in recording.exchanges if each.speaker != "judge"]
        assert history is not None
        possible = recording.steps_asked_after(history.steps)
        if step not in possible:
            before, after = max(n for n in possible if n < step), min(n for n in possible if n > step)
            raise BadInput(
                f"cannot fork after step {step}: one reply asked for steps {before + 1} to {after} "
                f"together; fork after step {before} or step {after}"
            )
        cut = next((at for at, each in enumerate(exchanges) if each.steps >= step), len(exchanges))
        later = history.before(step + 1) if step < history.steps else history.final
        playback = Playback.of(trial, replace(recording, exchanges=exchanges[:cut]))
        return cls(step, playback, history.initial, [history.at(step), later])

    def differing_paths(self, present: PresentTrial, comparer: Comparer) -> list[str]:
        """Where the present trial has not changed the state as the recorded one had."""
        keys, ignored = Keys(present.checks.keys), Patterns(present.checks.ignore)
        now = _changes(present.initial, present.state(), keys, ignored)
        found = (
            _differing(_changes(self.initial, each, keys, ignored), now, comparer) for each in self.states
        )
        return min(map(list, found), key=len)


def _changes(initial: Json, state: Json, keys: Keys, ignored: Patterns) -> dict[Path, tuple[str, Json]]:
    def without_ignored(value: Json, path: Path) -> Json:
        if not isinstance(value, dict | list) or not ignored.leads_below(path):
            return value
        members = keys.members(value, path) or {}
        kept = {
            k: without_ignored(v, (*path, k)) for k, v in members.items() if not ignored.covers((*path, k))
        }
        return kept if isinstance(value, dict) else list(kept.values())

    found = ((parse_path(change.path), change) for change in changes(initial, state, keys))
    return {
        path: (each.op, without_ignored(each.after, path)) for path, each in found if not ignored.covers(path)
    }


def _differing(
    recorded: dict[Path, tuple[str, Json]], now: dict[Path, tuple[str, Json]], comparer: Comparer
) -> Iterator[str]:
    left, pairs = dict(now), list[ValuePair]()
    for path, (operation, value) in recorded.items():
        place = path
        if operation == "add":  # A new record may have got another key.
            beside = [each for each, (op, _) in left.items() if op == "add" and each[:-1] == path[:-1]]
            place = max(
                beside, key=lambda each: (record_likeness(value, left[each][1]), each == path), default=path
            )
        made, present = left.pop(place, ("", ABSENT))
        if place != path and any(comparer.values(path[-1], place[-1], pairs, ("id",))):
            yield format_path(path)
        elif difference := next(comparer.values(value, present, pairs, path), None):
            yield format_path(map(str, difference.route))
        elif made != operation:
            yield format_path(path)
    yield from map(format_path, left)
