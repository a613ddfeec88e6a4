"""What a run that is recording must tell its viewer at once, each thing once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from recorder.records.runs import TrialSummary
from recorder.review.queue import Group
from recorder.store.watching import Update

_FORBIDDEN, _RULE = "⊘ Forbidden change", "✗ Broken rule"
_TITLES = {
    "forbidden": _FORBIDDEN,
    "rule": _RULE,
    "late": "? Late change",
    "overlap": "? Overlapping conversations",
}
_MOST_AT_ONCE = 3
_PERIOD_SECONDS = 6


class Notice(NamedTuple):
    trial: TrialSummary
    title: str
    text: str


class NoticeFinder:
    def __init__(self) -> None:
        self._alerts_seen: dict[str, int] = {}
        self._told: set[tuple[str, str]] = set()

    def new_in(
        self, update: Update, groups: Sequence[Group], trials: Mapping[str, TrialSummary]
    ) -> Iterator[Notice]:
        """A quick trial ends between two readings, so its summary and its causes are looked at too."""
        for trial, activity in update.activity.items():
            for note in activity.alerts[self._alerts_seen.get(trial, 0) :]:
                title = _TITLES[note.kind]
                self._told.add((trial, title))
                yield Notice(trials[trial], title, note.text.removeprefix("broken rule: "))
        self._alerts_seen = {trial: len(activity.alerts) for trial, activity in update.activity.items()}
        ended = [(each.id, _FORBIDDEN, "forbidden change") for each in update.changed if each.forbidden]
        for group in groups:
            if group.cause.kind == "rule":
                ended += [(trial, _RULE, f"rule {group.cause.pattern} was broken") for trial in group.trials]
        fresh = [each for each in ended if each[:2] not in self._told and each[0] in trials]
        self._told.update(each[:2] for each in fresh)
        yield from (Notice(trials[trial], title, text) for trial, title, text in fresh)


class NoticeLimit:
    """Keeps a busy run's notices from covering the screen. Those beyond the limit are counted."""

    def __init__(self) -> None:
        self._began, self._shown, self._held_back = float("-inf"), 0, 0

    def let_through(self, notices: Sequence[Notice], now: float) -> tuple[Sequence[Notice], int]:
        """Returns the notices to show, and how many that were held back must be mentioned now."""
        more = 0
        if now - self._began >= _PERIOD_SECONDS and (notices or self._held_back):
            more, self._held_back = self._held_back, 0
            self._began, self._shown = now, 1 if more else 0
        shown = notices[: _MOST_AT_ONCE - self._shown]
        self._shown += len(shown)
        self._held_back += len(notices) - len(shown)
        return shown, more
