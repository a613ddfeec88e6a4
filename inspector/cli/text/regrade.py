"""A regrade, and a proposed edit with its effect, as plain lines."""

import shlex

from inspector.cli.output import print_table, say
from inspector.text import counted, one_line, percent
from recorder.repair.proposals import Proposal
from recorder.repair.regrade import Regrade

_MOST_FLIPS = 40


def print_regrade(regrade: Regrade) -> None:
    before, after = (percent(figures.pass_at.get("1")) for figures in (regrade.before, regrade.after))
    flips = counted(len(regrade.flips), "verdict flips", "verdicts flip")
    say(f"{flips} in {counted(regrade.judged, 'trial')}. pass@1 {before} -> {after}.")
    rows = [
        (f.trial, f"{f.task}/{f.repeat}", f"{f.before} -> {f.after}") for f in regrade.flips[:_MOST_FLIPS]
    ]
    if rows:
        print_table(None, rows, "  ")
    if len(regrade.flips) > len(rows):
        say(f"  and {len(regrade.flips) - len(rows):,} more, which --json lists")
    if (others := regrade.changed - len(regrade.flips)) > 0:
        say(f"{counted(others, 'trial keeps its', 'trials keep their')} verdict, with other discrepancies.")
    if regrade.before.silent_failures != regrade.after.silent_failures:
        say(f"Silent failures: {regrade.before.silent_failures:,} -> {regrade.after.silent_failures:,}.")
    if broken := [(rule, *map(str, counts.values())) for rule, counts in regrade.rules.items()]:
        print_table(("rule", "trials that break it", "that otherwise pass"), broken, "  ")
    if regrade.references_run:
        say(f"Ran {counted(regrade.references_run, 'changed reference')} in a fresh environment.")
    for note in regrade.notes:
        say(one_line(note, 600))


def print_proposal(proposal: Proposal) -> None:
    say(f"{proposal.kind}: {one_line(proposal.summary, 600)}")
    say("\n".join(f"  {line}" for line in proposal.edit.diff.split("\n")))
    print_regrade(proposal.effect)


def print_written(proposal: Proposal) -> None:
    run, file = shlex.quote(proposal.effect.run.name), shlex.quote(str(proposal.edit.file))
    say(f"Written. Judge the run by it with: trialscope regrade {run} --suite {file}")
