"""What an edit to the checks would do, before it is made."""

from collections.abc import Iterator, Sequence

from inspector.drawing.lines import Block, Line, Lines, heading, prose, wrap
from inspector.drawing.marks import VERDICTS
from inspector.text import counted, percent
from recorder.repair.proposals import Proposal
from recorder.repair.regrade import Regrade

_MOST_FLIPS = 40
_DIFF_TONES = {"+": "good", "-": "bad"}


def regrade_lines(regrade: Regrade, width: int) -> Iterator[Line]:
    flips = regrade.flips
    before, after = (percent(figures.pass_at.get("1")) for figures in (regrade.before, regrade.after))
    effect = f"{counted(len(flips), 'verdict')} of {regrade.judged:,} would flip; pass@1 {before} → {after}."
    yield from prose(effect, width, "bold")
    for flip in flips[:_MOST_FLIPS]:
        change = [("  ", ""), VERDICTS[flip.before], (" → ", "muted"), VERDICTS[flip.after], ("  ", "")]
        yield from wrap([(f"{flip.task} #{flip.repeat}", "")], width, change)
    if len(flips) > _MOST_FLIPS:
        yield from prose(f"  and {len(flips) - _MOST_FLIPS:,} more", width)
    changed = f"The discrepancies would change in {counted(regrade.changed, 'trial')}."
    for note in (changed, *regrade.notes):
        yield from prose(note, width)


def proposal_lines(proposals: Sequence[Proposal], width: int) -> Lines:
    for number, proposal in enumerate(proposals, 1):
        yield Block(proposal)
        yield heading(f"{number} of {len(proposals)}: {proposal.kind}", width, "accent bold")
        yield from prose(proposal.summary, width, "")
        yield from regrade_lines(proposal.effect, width)
        for line in proposal.edit.diff.splitlines()[2:]:
            yield from wrap(
                [(line[1:], _DIFF_TONES.get(line[:1], "muted"))], width, [(f"  {line[:1]}", "bold")]
            )
        yield from (Block(None), [])
