"""What judging a run by edited checks would change."""

from collections.abc import Iterator

from recorder.repair.regrade import Regrade
from recorder.text import counted, percent

MOST_FLIPS = 40
"""How many flipped verdicts are listed one by one."""


def effect_headline(regrade: Regrade) -> str:
    before, after = (percent(figures.pass_at.get("1")) for figures in (regrade.before, regrade.after))
    flips = counted(len(regrade.flips), "verdict flips", "verdicts flip")
    return f"{flips} in {counted(regrade.judged, 'trial')}. pass@1 {before} -> {after}."


def effect_notes(regrade: Regrade) -> Iterator[str]:
    """All that follows the list of flipped verdicts."""
    if len(regrade.flips) > MOST_FLIPS:
        yield f"{len(regrade.flips) - MOST_FLIPS:,} more flip, which `regrade --json` lists."
    if (others := regrade.changed - len(regrade.flips)) > 0:
        yield f"{counted(others, 'trial keeps its', 'trials keep their')} verdict, with other discrepancies."
    if regrade.before.silent_failures != regrade.after.silent_failures:
        yield f"Silent failures: {regrade.before.silent_failures:,} -> {regrade.after.silent_failures:,}."
    if regrade.references_run:
        yield f"Ran {counted(regrade.references_run, 'changed reference')} in a fresh environment."
    yield from regrade.notes
