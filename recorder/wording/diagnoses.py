"""Why a trial failed, as titled sections of evidence."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from recorder.diagnosis.evidence import Diagnosis, Evidence


class WhySection(NamedTuple):
    title: str
    lines: Sequence[Evidence]
    is_opinion: bool = False


def why_sections(diagnosis: Diagnosis) -> list[WhySection]:
    """The cause comes first, then each other mistake, and last a model's opinion. A pass has none."""
    if diagnosis.cause is None:
        return []
    kinds = [
        list(lines) for _, lines in groupby(diagnosis.evidence, lambda line: (line.kind, line.reviewer))
    ] or [[]]
    sections = [WhySection(f"Why: {diagnosis.cause.summary}", kinds[0])]
    for lines in kinds[1:]:
        heading = "trialscope found" if lines[0] is diagnosis.machine_cause else "Also"
        sections.append(WhySection(f"{heading}: {lines[0].summary}", lines))
    if opinion := diagnosis.opinion:
        title = f"A model's opinion ({diagnosis.opinion_by}): {opinion.summary}"
        sections.append(WhySection(title, [opinion], is_opinion=True))
    return sections


def place_of(line: Evidence) -> str:
    """Step 0 stands for what the agent was given before it began."""
    return "the task" if line.step == 0 else line.place
