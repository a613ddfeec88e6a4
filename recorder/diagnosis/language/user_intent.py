"""Whether a mistake began with the user: a simulated one can stray from its instructions.

People rarely speak in ids. So a record counts as named when the values that set it apart are.
"""

from collections.abc import Iterable, Iterator, Sequence

from recorder.diagnosis.calls.deviations import Difference, MissingWrite, RequiredCall
from recorder.diagnosis.evidence import Finding, Moment
from recorder.diagnosis.language.cues import AGREES, DECLINES, DENIES, sentence_with, sets_aside
from recorder.diagnosis.mentions import (
    is_distinctive,
    mentions,
    plain,
    quoted,
    sentence_naming,
    sentences,
    shown,
    words,
)
from recorder.diagnosis.trial_index import MadeCall, TrialIndex, Utterance, earlier, later
from recorder.state.codec import Json
from recorder.state.links import is_id
from recorder.state.values import ABSENT, leaves, text_of

_LONGEST_NAME = 40
_LARGEST_RECORD = 40
"""A record with more values than this describes a whole collection, and sets nothing apart."""


def asked_for(index: TrialIndex, call: MadeCall, difference: Difference) -> Finding | None:
    """The user's last word on an argument named the value that was used, and not the one that was wanted."""
    if difference.used is ABSENT:
        return _left_out(index, call, difference)
    if difference.wanted is ABSENT:
        return None
    used, wanted = _told_apart(index, difference, call.place)
    turn = _last_naming(earlier(index.user_turns, call.place), used | wanted)
    if turn is None or _named(turn.text, wanted) or _in_instructions(index, _named(turn.text, used)):
        return None
    before = earlier(index.replies, turn.place)
    if any(_named(r.text, used) for r in before) and not any(_named(r.text, wanted) for r in before):
        return None  # the agent offered only the wrong one
    if not index.trial.task.instructions and _named(" ".join(t.text for t in index.user_turns), wanted):
        return None
    name = next((each for each in _named(turn.text, used) if not sets_aside(turn.text, each)), None)
    if name is None:
        return None
    expected = f"the task expects {difference.field} {shown(difference.wanted)}"
    return _misled(index, turn, name, expected, call.tool, call.place)


def off_script(
    index: TrialIndex, required: Sequence[RequiredCall], ids: Iterable[str] | None, before: Moment
) -> Finding | None:
    """The user named a record that neither the instructions nor the task have to do with.

    `ids` are the records to consider. With None, it is every one that a result showed.
    """
    if not index.trial.task.instructions:
        return None
    needed = {value for call in required for value in call.arg_values}
    allowed = {name for value in needed for name in _names_of(index, value, before)}
    records = (
        _records_shown(index) if ids is None else filter(None, (index.record_of(i, before) for i in ids))
    )
    strays: set[str] = set()
    for record in records:
        names = {text_of(v) for v in record.values() if isinstance(v, str) and is_distinctive(v)}
        if names.isdisjoint(needed) and not _in_instructions(index, names):
            # A name that people use has a capital, where a code for a kind or a status has none.
            strays |= {name for name in names - allowed if _is_a_word(name) and name[0].isupper()}
    strays = {name for name in strays if not mentions(index.trial.task.system, name)}
    for turn in earlier(index.user_turns, before):
        if named := _named(turn.text, strays):
            return _misled(index, turn, named[0], f"its instructions do not mention {shown(named[0])}")
    return None


def declined(index: TrialIndex, write: MissingWrite) -> Finding | None:
    """The agent proposed the required change, and the user turned it down for good."""
    values = write.required.arg_values - set(write.record)
    names = {name for value in values for name in _names_of(index, value, index.end)}
    for reply in index.replies:
        answers = later(index.user_turns, reply.place)
        proposes = "?" in reply.text or "confirm" in plain(reply.text)
        if not (answers and proposes and len(_named(reply.text, names)) > 1):
            continue
        refusal = sentence_with(answers[0].text, DECLINES)
        if refusal and not any(AGREES.search(plain(turn.text)) for turn in answers):
            proposals = [r for r in later(index.replies, answers[0].place) if "confirm" in plain(r.text)]
            if not any(len(_named(r.text, names)) > 1 for r in proposals):
                text = f"the user turned down the change that the task requires: {quoted(refusal)}"
                found = Finding("misled", answers[0].place, text, "user", write.required.tool, refusal)
                found.support.append((reply.place, "the agent had proposed it here", None))
                return found
    return None


def withheld(index: TrialIndex, write: MissingWrite) -> Finding | None:
    """The instructions hold an id that the write needs. The user denied having it, and never gave it."""
    history = index.trial.history
    record = index.keys.get(history.initial, write.record) if history and write.record else None
    fields = [each for each in (write.required.args, record) if isinstance(each, dict)]
    for name, value in (item for each in fields for item in each.items()):
        if not is_id(value) or value not in index.trial.task.instructions:
            continue
        if index.sighting(value, index.end) or any(value in call.arg_values for call in index.calls):
            continue
        for turn in index.user_turns:
            for sentence in sentences(turn.text):
                denial = DENIES.search(plain(sentence))
                if denial and mentions(plain(sentence)[denial.end() :], name):
                    text = (
                        f"the user said {quoted(sentence)}, but its instructions give {name} {shown(value)}"
                    )
                    return Finding("withheld", turn.place, text, "user", value=sentence)
    return None


def _left_out(index: TrialIndex, call: MadeCall, difference: Difference) -> Finding | None:
    """The user listed what to include, and never named the item that was left out."""
    listed = call.args.get(difference.field) if isinstance(call.args, dict) else None
    omitted = _own_names(index, difference.wanted, call.place)
    if not isinstance(listed, list) or not omitted or not index.trial.task.instructions:
        return None
    included = {name for _, value in leaves(listed) for name in _own_names(index, value, call.place)}
    turns = earlier(index.user_turns, call.place)
    turn = _last_naming(turns, included - omitted)
    if turn is None or _last_naming(turns, omitted - included):
        return None
    name = next(filter(_is_a_word, sorted(omitted - included)), text_of(difference.wanted))
    expected = f"the task also requires {shown(name)}, which the user never named"
    return _misled(index, turn, _named(turn.text, included - omitted)[0], expected, call.tool, call.place)


def _misled(
    index: TrialIndex,
    turn: Utterance,
    name: str,
    but: str,
    tool: str | None = None,
    obeyed: Moment | None = None,
) -> Finding:
    """A message that the suite itself wrote is the task's fault."""
    is_simulated = bool(index.trial.task.instructions)
    text = f"the user said {quoted(sentence_naming(turn.text, name))}, but {but}"
    found = Finding("misled", turn.place, text, "user" if is_simulated else "task", tool, name)
    if obeyed:
        found.support.append((obeyed, f"{tool} did as the user said", None))
    return found


def _told_apart(index: TrialIndex, difference: Difference, before: Moment) -> tuple[set[str], set[str]]:
    """The names that only the used value has, and those that only the wanted one has."""
    used, wanted = (_names_of(index, value, before) for value in difference[1:])
    ours, theirs = (index.records.meant_by(difference.field, value) for value in difference[1:])
    for names, value, record in ((used, difference.used, ours), (wanted, difference.wanted, theirs)):
        if record and text_of(value).isdigit():
            names |= {f"{record.collection}{word} {text_of(value)}" for word in ("", " id", " no", " number")}
            names |= _plain_names(record.fields)
    if theirs and not index.record_of(difference.wanted, before):
        wanted |= _plain_names(theirs.fields)  # unread, it may still share an owner or a status
    return used - wanted, wanted - used


def _plain_names(record: dict[str, Json]) -> set[str]:
    values = [
        value for value in record.values() if not isinstance(value, dict | list) and is_distinctive(value)
    ]
    return {text for text in map(text_of, values) if len(text) <= _LONGEST_NAME}


def _names_of(index: TrialIndex, value: Json, before: Moment) -> set[str]:
    """A value, and if it is an id, the values of its record."""
    record = index.record_of(value, before) if is_id(value) else None
    values = [leaf for _, leaf in leaves(record or {})]
    values = [value, *values] if len(values) <= _LARGEST_RECORD else [value]
    return {text for each in values if is_distinctive(each) and len(text := text_of(each)) <= _LONGEST_NAME}


def _own_names(index: TrialIndex, value: Json, before: Moment) -> set[str]:
    """Without the values nested in its record, which records tend to share."""
    record = (index.record_of(value, before) if is_id(value) else None) or {}
    return {each for each in record.values() if isinstance(each, str) and is_distinctive(each)}


def _records_shown(index: TrialIndex) -> Iterator[dict[str, Json]]:
    waiting = [call.result for call in index.calls]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting.extend(value.values())
            if any(map(is_id, value.values())):
                yield value
        elif isinstance(value, list):
            waiting.extend(value)


def _named(text: str, names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if mentions(text, name))


def _last_naming(turns: list[Utterance], names: set[str]) -> Utterance | None:
    return next((turn for turn in reversed(turns) if _named(turn.text, names)), None)


def _in_instructions(index: TrialIndex, names: Iterable[str]) -> bool:
    """Instructions are terse, so one word of a name counts, and so do its initials."""
    instructions = index.trial.task.instructions
    for name in names:
        parts = words(name).split()
        initials = "".join(part[0] for part in parts).upper()
        if mentions(instructions, name) or (len(parts) > 1 and f" {initials}" in instructions):
            return True
        if _is_a_word(name) and any(len(p) > 3 and p in words(instructions) for p in parts):
            return True
    return False


def _is_a_word(name: str) -> bool:
    return len(name) > 3 and not any(map(str.isdigit, name))
