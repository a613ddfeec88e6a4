"""The forks of a bisection, step by step, and what they show."""

from collections.abc import Iterator

from inspector.drawing.lines import Line, clip, prose
from inspector.drawing.marks import VERDICTS
from inspector.models.bisection import BisectionProgress

_MOST_MARKS = 20
_SEARCHING = (
    "Searching. It goes on if you close this or quit, and a notice gives its result. "
    "To stop it, open its newest fork from the list of runs and cancel that."
)


def bisection_lines(search: BisectionProgress, width: int) -> Iterator[Line]:
    yield from prose(search.finding or _SEARCHING, width, "bold" if search.finding else "muted")
    yield []
    for step, verdicts, run in search.probes:
        passed, failed = verdicts.count("pass"), verdicts.count("fail")
        score = f"from step {step:<3} {passed} of {passed + failed} passed  "
        marks = [VERDICTS[verdict] for verdict in verdicts[:_MOST_MARKS]]
        line = [(score, "bad bold" if step == search.culprit else ""), *marks, (f"  {run}", "muted")]
        yield clip(line, width)
