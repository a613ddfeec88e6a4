"""The replies at which a conversation most often goes wrong, for a cause whose own story is short."""

from collections.abc import Iterator

from recorder.diagnosis.evidence import Finding, Moment, Remark, Weight
from recorder.diagnosis.language.cues import first_refusal, reports
from recorder.diagnosis.language.story import WITHOUT_A_STORY, quoting
from recorder.diagnosis.trial_index import TrialIndex, earlier, later


def turning_points(index: TrialIndex, cause: Finding) -> list[Remark]:
    """What the agent made of its last result before the cause, its first refusal, and its report of it."""
    lines, place = [], cause.lead.place
    if cause.kind not in WITHOUT_A_STORY and cause.party != "environment":
        turns = earlier(index.agent_turns, place)
        for call in [call for call in index.calls if turns and call.place < turns[-1].place][-1:]:
            lines.append(quoting(later(turns, call.place)[0], None, f"said after step {call.step}"))
        # Before any call, "I cannot" mostly means "not yet".
        informed = later(index.agent_turns, index.calls[0].place) if index.calls else index.agent_turns
        if refusal := first_refusal([each for each in informed if each.place != place]):
            lines.insert(0 if refusal[0].place < place else len(lines), quoting(*refusal, "also said"))
    for reply in later(index.replies, place)[:1] if place.step else ():
        lines.append(quoting(reply, next(filter(reports, reply.sentences), None), "then said"))
    return [each._replace(weight=Weight.ASIDE) for each in lines]


def surroundings(index: TrialIndex, place: Moment) -> Iterator[Remark]:
    """The messages before a place and then those after it, the nearest first."""
    before, after = earlier(index.conversation, place), later(index.conversation, place)
    for said in (*reversed(before), *after):
        how = "had said" if said.place < place else "then said"
        yield quoting(said, None, how)._replace(weight=Weight.ASIDE)
