"""What an edit to the checks would do, before it is made."""

from collections.abc import Iterator, Sequence

from inspector.drawing.lines import Block, Line, Lines, heading, prose, wrap
from inspector.drawing.marks import VERDICTS
from recorder.repair.proposals import Proposal
from recorder.repair.regrade import Regrade
from recorder.wording.regrades import MOST_FLIPS, effect_headline, effect_notes

_DIFF_TONES = {"+": "good", "-": "bad"}


def regrade_lines(regrade: Regrade, width: int) -> Iterator[Line]:
    yield from prose(effect_headline(regrade), width, "bold")
    for flip in regrade.flips[:MOST_FLIPS]:
        change = [("  ", ""), VERDICTS[flip.before], (" → ", "muted"), VERDICTS[flip.after], ("  ", "")]
        yield from wrap([(f"{flip.task} #{flip.repeat}", "")], width, change)
    for note in effect_notes(regrade):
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
