"""The recorded request and the new one side by side, at their first difference."""

import shutil
from collections.abc import Sequence
from itertools import zip_longest

from inspector.cli.output import table_lines
from recorder.records.runs import TrialSummary
from recorder.text import one_line
from recorder.wording.replays import difference_places, divergence_sides, divergence_title

_MOST_LINES, _MOST_TRIALS = 6, 3
_NARROWEST = 24


def divergence_lines(summary: TrialSummary) -> list[str]:
    """A `^` stands under the first difference, which is always on the first line."""
    width = max((shutil.get_terminal_size().columns - 4) // 2, _NARROWEST)
    if not (sides := divergence_sides(summary, lead := width * 2 // 3)):
        return []
    columns = []
    for side, marked in zip(sides, difference_places(summary, lead), strict=True):
        text = side.value.replace("\n", "↵").replace("\t", " ")
        first, *rest = (text[at : at + width] for at in range(0, len(text) or 1, width))
        more = [*rest[: _MOST_LINES - 1], *(["…"] if len(rest) >= _MOST_LINES else [])]
        columns.append([first, " " * marked + "^", *more])
    return table_lines([side.name for side in sides], zip_longest(*columns), "  ")


def first_divergences(trials: Sequence[TrialSummary]) -> list[str]:
    """Trials that diverged at the same place are shown once."""
    places = {trial.diverged["where"]: trial for trial in reversed(trials) if trial.diverged}
    return [
        line
        for trial in [*reversed(places.values())][:_MOST_TRIALS]
        for line in (
            one_line(f"{trial.task}/{trial.repeat} {divergence_title(trial)}", 400),
            *divergence_lines(trial),
        )
    ]
