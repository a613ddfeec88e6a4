"""Conditions that make a command exit 1, for CI."""

from dataclasses import dataclass, fields
from typing import Any

import click

from inspector.cli.options import Number, together
from inspector.cli.output import warn
from recorder.review.report import Report
from recorder.text import counted, percent

gate_options = together(
    click.option(
        "--fail-under",
        type=Number(0, 1),
        metavar="PASS_AT_1",
        help="Exit 1 if pass@1, with errors counted as failures, is below this fraction.",
    ),
    click.option(
        "--always-under",
        type=Number(0, 1),
        metavar="FRACTION",
        help="Exit 1 if the share of tasks that passed every repeat is below this.",
    ),
    click.option(
        "--max-forbidden",
        type=click.IntRange(0),
        metavar="TRIALS",
        help="Exit 1 if more trials than this made a forbidden change.",
    ),
    click.option(
        "--max-regressed",
        type=click.IntRange(0),
        metavar="N",
        help="Exit 1 if the run shows more escalations than this that were fixed before it began.",
    ),
)


@dataclass(frozen=True, slots=True)
class Gates:
    fail_under: float | None = None
    always_under: float | None = None
    max_forbidden: float | None = None
    max_regressed: float | None = None

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Gates":
        return cls(*(options.pop(item.name) for item in fields(cls)))

    def met_by(self, report: Report) -> bool:
        """Whether the report meets every gate. Each one that it misses is explained on stderr."""
        figures, unmet = report.machine, []
        planned = figures.tasks * figures.repeats
        if self != Gates() and report.run.status != "finished":
            unmet.append(
                f"the run is {report.run.status}, with {figures.passed + figures.failed} of {planned} scored"
            )
        if self.fail_under is not None and (figures.pass_at_1_floor or 0) < self.fail_under:
            floor = percent(figures.pass_at_1_floor)
            under = f"pass@1 with errors as failures is {floor}, under {percent(self.fail_under)}"
            unmet.append(under if figures.passed + figures.failed else "no trial was scored")
        if (
            self.always_under is not None
            and figures.solved_always / max(figures.tasks, 1) < self.always_under
        ):
            solved = f"{figures.solved_always} of {counted(figures.tasks, 'task')}"
            unmet.append(f"{solved} passed every repeat, under {percent(self.always_under)}")
        if self.max_forbidden is not None and figures.forbidden > self.max_forbidden:
            unmet.append(f"{counted(figures.forbidden, 'trial')} made a forbidden change")
        if self.max_regressed is not None and len(report.regressed) > self.max_regressed:
            numbers = ", ".join(map(str, report.regressed))
            unmet.append(f"{counted(len(report.regressed), 'escalation')} regressed ({numbers})")
        for reason in unmet:
            warn(f"Gate not met: {reason}.")
        return not unmet
