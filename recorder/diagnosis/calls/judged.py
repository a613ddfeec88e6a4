"""The discrepancies that are their own explanation: rules, checks, outside changes and unfinished trials."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from recorder.diagnosis.calls.deviations import Deviations
from recorder.diagnosis.calls.wrong_writes import effect_of, in_full
from recorder.diagnosis.evidence import Finding, Remark, Support
from recorder.diagnosis.mentions import quoted, shown
from recorder.diagnosis.trial_index import START, TrialIndex
from recorder.records.verdicts import UNFINISHED, Discrepancy, in_words
from recorder.state.history import Timelines
from recorder.state.paths import parse_path

_MOST_OF_A_KIND = 4
_CALLS_OF_A_LOOP = 3


def judged_findings(deviations: Deviations) -> Iterator[Finding]:
    index, judged = deviations.index, deviations.index.trial.judgement.discrepancies
    explained = {each.id for write in deviations.wrong for each in write.discrepancies}
    for found in islice(
        (each for each in judged if each.outside and each.id not in explained), _MOST_OF_A_KIND
    ):
        yield _outside(index, found)
    for found in islice(
        (e for e in judged if e.kind in ("rule", "check") and not e.outside), _MOST_OF_A_KIND
    ):
        place = index.place_of(found.step)
        support = Support.CALL if place else Support.DISCREPANCY
        if found.kind == "rule":
            lead = Remark(place or index.last_act, in_words(found), role="written" if place else None)
            yield Finding("broke_rule", lead, found.tool, support=support)
        else:
            text = f"the check {shown(found.expected)} failed: {shown(found.actual)}"
            lead = Remark(place or index.last_act, text, thin=place is None)
            yield Finding("failed_check", lead, found.tool, support=support)
    if index.trial.summary.end in UNFINISHED:
        yield _unfinished(index)


def unexplained(index: TrialIndex) -> Finding:
    """The first discrepancy alone, for a failure in which nothing else was found."""
    first = next((each for each in index.trial.judgement.discrepancies if each.is_difference), None)
    text = effect_of(first) if first else "the log says that it failed, and holds nothing that shows why"
    place = index.place_of(first.step if first else None) or index.last_act
    return Finding("unexplained", Remark(place, text, thin=True), first.tool if first else None)


def _outside(index: TrialIndex, found: Discrepancy) -> Finding:
    """A change that no call made stands at the call that probably set it off, or else the one before it."""
    history = index.trial.history
    seen_after = Timelines(history, index.keys).of(parse_path(found.path or ""))[-1][0] if history else 0
    text = effect_of(found) if found.is_difference else in_words(found)
    lead = Remark(index.place_of(seen_after) or START, text)
    if not found.probable_step:
        return Finding("outside", lead, party="environment")
    call = index.calls[found.probable_step - 1]
    inferred = Remark(call.place, f"{in_full(call)} probably set it off", thin=True)
    # A wrong call that set it off says more, and so does any other mistake of the agent's.
    lead = lead._replace(place=call.place)
    return Finding("outside", lead, call.tool, "environment", Support.DISCREPANCY, details=[inferred])


def _unfinished(index: TrialIndex) -> Finding:
    summary = index.trial.summary
    text = f"the trial ended {summary.end}" + (f": {quoted(summary.error)}" if summary.error else "")
    counts = Counter(call.identity for call in index.calls)
    looped = next((call for call in index.calls if counts[call.identity] >= _CALLS_OF_A_LOOP), None)
    if looped is None:
        failed = [call for call in index.calls if call.error is not None and call.may_write][:1]
        story = [
            Remark(c.place, f"{c.tool} was refused: {quoted(c.error or '')}", role="refused") for c in failed
        ]
        return Finding("unfinished", Remark(index.last_act, text, role="stopped"), story=story)
    times = f"{in_full(looped)} was sent {counts[looped.identity]} times"
    return Finding("unfinished", Remark(looped.place, f"{times}, and {text}"), looped.tool)
