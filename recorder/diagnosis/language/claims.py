"""Finds the reply that reports as made a write which never went through."""

from recorder.diagnosis.calls.deviations import MissingWrite
from recorder.diagnosis.evidence import Finding
from recorder.diagnosis.language.cues import ALL_DONE, DONE, LOOKED, NOT_YET, asserts
from recorder.diagnosis.mentions import mentions, plain, quoted, sentences, words
from recorder.diagnosis.trial_index import START, MadeCall, TrialIndex, later
from recorder.state.paths import parse_path

_SHORTEST_STEM = 3


def claimed(index: TrialIndex, write: MissingWrite, attempt: MadeCall | None) -> Finding | None:
    """A reply reports the change as made: by its value, by a word of its tool's name, or as "all done"."""
    tool, written = write.required.tool, [call for call in index.calls if call.wrote]
    taken = words(" ".join([*(call.tool for call in written), *write.record])).split()
    # A new record is spoken of by its kind, as in "the fee has been added".
    patterns = [
        parse_path(each.pattern or each.path or "") for each in write.discrepancies if not write.record
    ]
    kinds = [part for pattern in patterns[:1] for part in pattern if part != "*"][-1:]
    stems = set(words(" ".join([tool or "", *kinds])).split()).difference(taken)
    verbs = set() if tool else _verbs_not_called(index)
    values = {each.expected for each in write.discrepancies if isinstance(each.expected, str)}
    # Where the tool did work on another record, only a sentence that names this one is about it.
    about = write.record[-1:] if any(call.tool == tool for call in written) else ()

    def is_claim(sentence: str, is_last: bool) -> bool:
        if not all(mentions(sentence, key) for key in about):
            return False
        text = plain(sentence)
        if DONE.search(text) and not NOT_YET.search(text):
            said = words(sentence).split()
            by_name = any(_is_form_of(stem, word) for stem in stems for word in said) and not LOOKED.search(
                text
            )
            by_name = by_name or any(
                word.endswith("ed") and _is_form_of(v, word) for v in verbs for word in said
            )
            if by_name or (is_last and not written and ALL_DONE.search(text)):
                return True
        return any(asserts(sentence, value) for value in values)

    since = attempt or next(iter(index.calls), None)
    for reply in later(index.replies, since.place if since else START):
        for sentence in sentences(reply.text):
            if is_claim(sentence, reply is index.replies[-1]):
                but = f"no such call to {tool} went through" if tool else "that did not happen"
                text = f"the agent said {quoted(sentence)}, but {but}"
                return Finding("false_claim", reply.place, text, tool=tool, value=sentence)
    return None


def _verbs_not_called(index: TrialIndex) -> set[str]:
    """The first word of each tool that may write, unless a call with that word went through."""
    task = index.trial.task
    writing = {tool.name for tool in task.tools}.difference(task.checks.read_tools if task.checks else ())
    called = {word for call in index.calls if call.error is None for word in words(call.tool).split()}
    return {word for name in writing for word in words(name).split()[:1]} - called


def _is_form_of(stem: str, word: str) -> bool:
    """A short form, or a past tense."""
    is_short = len(word) >= _SHORTEST_STEM and stem.startswith(word)
    return is_short or word in (f"{stem}d", f"{stem}ed", f"{stem}{stem[-1]}ed")
