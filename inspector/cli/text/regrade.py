"""A regrade, and a proposed edit with its effect, as plain lines."""

import shlex

from inspector.cli.output import print_table, say
from recorder.repair.proposals import Proposal
from recorder.repair.regrade import Regrade
from recorder.text import one_line
from recorder.wording.regrades import MOST_FLIPS, effect_headline, effect_notes


def print_regrade(regrade: Regrade) -> None:
    say(effect_headline(regrade))
    if flips := regrade.flips[:MOST_FLIPS]:
        print_table(
            None, [(f.trial, f"{f.task}/{f.repeat}", f"{f.before} -> {f.after}") for f in flips], "  "
        )
    for note in effect_notes(regrade):
        say(one_line(note, 600))
    if broken := [(rule, *map(str, counts.values())) for rule, counts in regrade.rules.items()]:
        print_table(("rule", "trials that break it", "that otherwise pass"), broken, "  ")


def print_proposal(proposal: Proposal) -> None:
    say(f"{proposal.kind}: {one_line(proposal.summary, 600)}")
    say("\n".join(f"  {line}" for line in proposal.edit.diff.split("\n")))
    print_regrade(proposal.effect)


def print_written(proposal: Proposal) -> None:
    run, file = shlex.quote(proposal.effect.run.name), shlex.quote(str(proposal.edit.file))
    say(f"Written. Judge the run by it with: trialscope regrade {run} --suite {file}")
