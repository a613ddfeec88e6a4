"""Changes and discrepancies as plain lines."""

from collections.abc import Sequence

from inspector.cli.output import say
from inspector.text import brief, counted, one_line
from recorder.records.verdicts import Discrepancy
from recorder.state.diff import Change, changes_inside

_MOST = 160
_MOST_INSIDE = 8


def print_changes(changes: Sequence[Change], indent: str = "", most: int = _MOST) -> None:
    for change in changes:
        before, after = brief(change.before, most), brief(change.after, most)
        mark, values = {"add": ("+", after), "remove": ("-", before)}.get(
            change.op, ("~", f"{before} -> {after}")
        )
        say(f"{indent}{mark} {one_line(change.path)}  {values}")


def print_discrepancies(discrepancies: Sequence[Discrepancy], *, initial_known: bool = True) -> None:
    if not discrepancies:
        say("No discrepancy: all is as required.")
        return
    say(counted(len(discrepancies), "discrepancy", "discrepancies") + ":")
    for found in discrepancies:
        say("  ".join(one_line(part) for part in (found.id, found.kind, found.path, found.blame) if part))
        for name, value in found.sides:
            if initial_known or name != "was":
                say(f"    {name:<8}  {brief(value, _MOST)}")
        if isinstance(found.actual, list) and isinstance(found.expected, list):
            for inside in changes_inside(found.expected, found.actual)[:_MOST_INSIDE]:
                wanted = "nothing" if inside.op == "add" else brief(inside.before, _MOST // 2)
                held = "absent" if inside.op == "remove" else brief(inside.after, _MOST // 2)
                say(f"      {one_line(inside.path)} is {held}, expected {wanted}")
