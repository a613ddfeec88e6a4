"""Why a trial failed, as titled sections of evidence."""

from collections.abc import Sequence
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
    is_corrected = diagnosis.machine_cause is not None
    sections = [WhySection(f"Why: {diagnosis.cause.summary}", [diagnosis.cause])] if is_corrected else []
    for at, (lead, lines) in enumerate(diagnosis.mistakes):
        heading = "Also" if at else "trialscope found" if is_corrected else "Why"
        sections.append(WhySection(f"{heading}: {lead.summary}", lines))
    if opinion := diagnosis.opinion:
        title = f"A model's opinion ({diagnosis.opinion_by}): {opinion.summary}"
        sections.append(WhySection(title, [opinion], is_opinion=True))
    return sections


def place_of(line: Evidence) -> str:
    """Step 0 stands for what the agent was given before it began."""
    return "the task" if line.step == 0 else line.place


def tag_of(line: Evidence) -> str:
    """The part that a line plays and whether it is thin, such as "decided, thin". It may be empty."""
    return ", ".join(filter(None, [line.role, "thin" if line.thin and not line.reviewer else None]))


def tagged(line: Evidence) -> str:
    """A line's text, marked if it is thin, for where there is no column for its tag."""
    return f"(thin) {line.text}" if line.thin and not line.reviewer else line.text
