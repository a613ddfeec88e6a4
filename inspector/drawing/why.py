"""Why a trial failed: each line of evidence, after its place."""

from collections.abc import Iterator

from inspector.drawing.lines import Block, Line, Lines, heading, wrap
from recorder.diagnosis.evidence import Diagnosis, Evidence

_PLACE_WIDTH = 12


def why_title(diagnosis: Diagnosis) -> str:
    return f"Why: {diagnosis.cause.summary}" if diagnosis.cause else "Why"


def why_lines(diagnosis: Diagnosis, width: int) -> Lines:
    kind = diagnosis.cause and diagnosis.cause.kind
    for line in diagnosis.evidence:
        if line.kind != kind:
            kind = line.kind
            yield from (Block(None), heading(f"Also: {line.summary}", width))
        yield Block(line)
        yield from evidence_lines(line, width, "bold" if line is diagnosis.cause else "")
    if opinion := diagnosis.opinion:
        title = f"A model's opinion ({diagnosis.opinion_by}): {opinion.summary}"
        yield from (Block(None), heading(title, width, "agent bold"), Block(opinion))
        yield from evidence_lines(opinion, width, "agent italic")


def evidence_lines(line: Evidence, width: int, tone: str = "") -> Iterator[Line]:
    place = "the task" if line.step == 0 else line.place
    return wrap([(line.text, tone)], width, [(place.ljust(_PLACE_WIDTH), "accent")])
