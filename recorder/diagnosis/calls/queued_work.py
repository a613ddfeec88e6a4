"""Recognises a missing change that was the system's to make, after the agent had done its part."""

from recorder.diagnosis.calls.deviations import Deviations, MissingWrite
from recorder.diagnosis.calls.effects import Edit
from recorder.diagnosis.calls.wrong_writes import in_full
from recorder.diagnosis.evidence import Finding, Remark, Support
from recorder.diagnosis.mentions import is_distinctive
from recorder.diagnosis.trial_index import MadeCall, TrialIndex
from recorder.state.links import name_words, stems
from recorder.state.paths import format_path
from recorder.state.values import ABSENT, same, text_of, values_in

_QUEUES = frozenset(stems("job queue outbox task"))
_DEFERRED = frozenset({"queued", "enqueued", "scheduled"})
_WAITING = _DEFERRED | {"pending", "waiting", "todo", "ready", "running"}
_LONGEST_RECEIPT = 200
"""A longer result shows a record, whose own status says nothing of the call."""


def late_change(deviations: Deviations, write: MissingWrite) -> Finding | None:
    """A call left work in a queue that nothing had finished, or every required call was made."""
    index, solution = deviations.index, deviations.solution
    if write.required or not index.stepwise:
        return None
    done = [call for call in reversed(index.calls) if call.wrote and call.error is None]
    for call in done:
        for job in (edit for edit in deviations.effects.unjudged(call) if _is_waiting(index, edit)):
            # A job that names none of the missing changes may still be one that makes a new record.
            is_vague = _is_in_a_queue(job) and not any(_is_for(job, each) for each in deviations.missing)
            if _is_for(job, write) or (is_vague and not write.record):
                added = f"{in_full(call)} added {format_path(job.path)}"
                return late_after(call, f"{added}, and that job seems still to wait")
    if solution and done and not deviations.unmade and not deviations.wrong:
        text = f"the agent made every call of {solution.name}, and a required change did not follow"
        return late_after(done[0], text)
    for call in () if write.record else done:
        receipt = text_of(call.answer)
        if len(receipt) < _LONGEST_RECEIPT and not _DEFERRED.isdisjoint(name_words(receipt)):
            return late_after(call, f"the result of {in_full(call)} says that work was left for later")
    return None


def late_after(call: MadeCall, text: str) -> Finding:
    return Finding("late", Remark(call.place, text, thin=True), call.tool, "environment", Support.WORDS)


def _is_waiting(index: TrialIndex, edit: Edit) -> bool:
    """Whether a change added a record that says it waits, or that lies untouched in a queue."""
    last = index.keys.get(index.trial.history.final, edit.path) if index.trial.history else ABSENT
    if edit.was is not ABSENT or not isinstance(last, dict):
        return False
    says_so = not _WAITING.isdisjoint(text.lower() for text in values_in(last))
    return says_so or (_is_in_a_queue(edit) and same(last, edit.now))


def _is_in_a_queue(job: Edit) -> bool:
    return not _QUEUES.isdisjoint(stem for part in job.path[:-1] for stem in stems(part))


def _is_for(job: Edit, write: MissingWrite) -> bool:
    """Whether a job names the collection or a value of a missing change."""
    spoken = " ".join([*job.path, *values_in(job.now)]).lower()
    names = [
        stem for each in write.discrepancies for stem in stems(each.pattern or "")[:1] if not write.record
    ]
    return any(is_distinctive(name) and name.lower() in spoken for name in (*names, *write.values))
