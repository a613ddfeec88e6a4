"""Follows a wrong value or action back through the conversation: who brought it up, and who agreed.

A user who accepts the agent's suggestion is not at fault, and an agent that does what the user asked is not
choosing.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from recorder.diagnosis.calls.arguments import Difference
from recorder.diagnosis.calls.deviations import Deviations
from recorder.diagnosis.calls.wrong_writes import FaultyCall
from recorder.diagnosis.evidence import Finding, Moment, Part, Party, Remark, Weight
from recorder.diagnosis.language.cues import OFFERS, REQUESTS, WILL_LOOK, agreement_in, clauses, sets_aside
from recorder.diagnosis.language.topics import ChangeTopic, descriptions, exact_names
from recorder.diagnosis.mentions import is_distinctive, mentions, plain, quoted, shown, words
from recorder.diagnosis.trial_index import START, MadeCall, TrialIndex, Utterance, earlier, later
from recorder.records.runs import TrialRecord
from recorder.state.values import ABSENT

WITHOUT_A_STORY = ("repeated", "extra_effect")
"""Nobody decides on these in a conversation."""
_LONGEST_ASSENT = 16
"""A user who agrees in more words than these often adds a wish or a choice."""
_WAYS_TO_NAME: dict[tuple[bool, bool], tuple[str, Part | None]] = {
    (True, False): ("brought up", "asked"),
    (True, True): ("named", None),
    (False, False): ("brought up", "decided"),
    (False, True): ("listed", "offered"),
}
"""The verb and the role of a wrong value's first mention, by whether it is the user's and has both values."""


class _Mention(NamedTuple):
    said: Utterance
    side: Literal["used", "wanted", "both"]
    sentence: str
    name: str


def told(deviations: Deviations, faulty: FaultyCall) -> Finding:
    """A finding about a call, with the messages that led to it."""
    found, call, difference = faulty
    if found.kind in WITHOUT_A_STORY:
        return found
    lines: list[Remark] = []
    if difference and difference.used is not ABSENT:
        chain = _mentions_before(deviations.index, call, difference)
        if misled := _misled(deviations, faulty, chain):
            return misled
        lines = _story_of_value(deviations.index, call, difference, chain)
    if difference is None:
        lines = _story_of_action(deviations.index, call)
    elif len(lines) < 2:
        lines += _confirmation(deviations.index, call)
    story = [*lines[:1], *found.story, *lines[1:]]
    if first := _first_proposal(deviations.index, faulty, story):
        story.insert(2 if story[1:] and story[1].weight is Weight.TELLING and story[1].role else 1, first)
    return replace(found, story=story)


def quoting(said: Utterance, sentence: str | None, how: str, role: Part | None = None) -> Remark:
    """A line such as: the user agreed: “Yes, please.” With no sentence, it quotes the message's start."""
    quote = sentence or said.text
    text = f"the {'user' if said.by_user else 'agent'} {how}: {quoted(quote)}"
    is_assent = role == "agreed" and said.by_user and len(said.text.split()) <= _LONGEST_ASSENT
    return Remark(said.place, text, True, role, None, quote, Weight.SEQUEL if is_assent else Weight.TELLING)


def last_words(index: TrialIndex, before: Moment) -> list[Remark]:
    """A line for the user's last message before a place. Unless it asks for something, it is an aside."""
    for turn in earlier(index.user_turns, before)[-1:]:
        if yes := agreement_in(turn):
            return [quoting(turn, yes, "had agreed", "agreed")]
        weight = Weight.TELLING if asks_anything(turn) else Weight.ASIDE
        return [quoting(turn, None, "had last said")._replace(weight=weight)]
    return []


def asks_anything(turn: Utterance) -> bool:
    return "?" in turn.text or bool(REQUESTS.search(plain(turn.text)))


def answer_to(index: TrialIndex, said: Utterance, before: Moment) -> Utterance | None:
    """The other party's next message."""
    others = later(index.replies if said.by_user else index.user_turns, said.place)
    return others[0] if others and others[0].place < before else None


def answered(index: TrialIndex, said: Utterance, before: Moment) -> list[Remark]:
    """A line for the other party's next message, if there is one."""
    if (answer := answer_to(index, said, before)) is None:
        return []
    yes = agreement_in(answer) if answer.by_user else None
    return [quoting(answer, yes, "agreed", "agreed") if yes else quoting(answer, None, "answered")]


def request_in(turn: Utterance, topic: ChangeTopic) -> str | None:
    """The sentence in which the user asks for a change."""
    if not topic.is_in(turn.text):
        return None
    wishes = [each for each in turn.sentences if REQUESTS.search(plain(each)) and topic.is_in(each)]
    return next(iter(wishes), None) or next((each for each in turn.sentences if topic.has_action(each)), None)


def _story_of_action(index: TrialIndex, call: MadeCall) -> list[Remark]:
    """The first proposal of a change that the user took up, and the user's part in it."""
    topic = ChangeTopic.of_call(index, call)
    offers = _offers_of(index, call, topic)
    offers = [each for each in offers if each[0] in index.replies] or offers
    # An offer that the user passed over led to nothing.
    answers = ((offer, answer_to(index, offer[0], call.place)) for offer in offers)
    offer = next((offer for offer, answer in answers if answer and agreement_in(answer)), None)
    offer = offer or next(reversed(offers), None)
    turns = earlier(index.user_turns, offer[0].place if offer else call.place)
    asking = next(((turn, s) for turn in reversed(turns) if (s := request_in(turn, topic))), None)
    asked = [quoting(*asking, "asked", "asked")] if asking else []
    if offer is None:
        return asked + _last_exchange(index, call)
    lines = [quoting(*offer, "proposed it", "decided"), *answered(index, offer[0], call.place)]
    # A wish in general terms leaves the choice to the agent. One that names the thing brings it up.
    if asking and asking[0] is turns[-1] and (topic.names_record(asking[1]) or topic.has_value(asking[1])):
        return [lines[0], *asked, *lines[1:]]
    return lines + asked


def _first_proposal(index: TrialIndex, faulty: FaultyCall, story: list[Remark]) -> Remark | None:
    """A change is often held out well before it is confirmed. That reply says more than a bare yes."""
    topic = ChangeTopic.of_call(index, faulty.call)
    known = min((each.place for each in story if each.role in ("decided", "offered")), default=START)
    if faulty.difference and any(each.value and each.role in ("asked", "decided") for each in story):
        return None  # The wrong value itself was followed back.
    for reply, sentence in _offers_of(index, faulty.call, topic):
        is_informed = topic.opened is None or reply.place > topic.opened.place
        has_details = faulty.difference is None or topic.has_value(reply.text)
        if is_informed and has_details and reply.place < known and not WILL_LOOK.search(plain(sentence)):
            return quoting(reply, sentence, "first held it out", "offered")
    return None


def _offers_of(index: TrialIndex, call: MadeCall, topic: ChangeTopic) -> list[tuple[Utterance, str]]:
    """The replies that proposed a call since its record was read, or else those from before."""
    done = [
        other.place
        for other in index.calls[: call.step - 1]
        if other.wrote
        and other.tool == call.tool
        and (not topic.record or index.aims_at(other, topic.record))
    ]
    replies = earlier(later(index.agent_turns, max(done, default=START)), call.place)
    offers = [(reply, sentence) for reply in replies if (sentence := topic.offer_in(reply))]
    return [each for each in offers if topic.opened and each[0].place > topic.opened.place] or offers


def _confirmation(index: TrialIndex, call: MadeCall) -> list[Remark]:
    """Where the details of a call were last set out, for a mistake that no message names."""
    topic = ChangeTopic.of_call(index, call)
    for reply, sentence in [each for each in _offers_of(index, call, topic) if each[0] in index.replies][-1:]:
        if not topic.opened or reply.place > topic.opened.place:
            proposal = quoting(reply, sentence, "proposed the change", "offered")
            return [proposal, *answered(index, reply, call.place)]
    return _last_exchange(index, call)


def _last_exchange(index: TrialIndex, call: MadeCall) -> list[Remark]:
    """The last reply before a call that the user answered, and that answer. They may be about anything."""
    lines = last_words(index, call.place)
    for answer in lines:
        for reply in earlier(index.replies, answer.place)[-1:]:
            asked = quoting(reply, next(reversed(reply.sentences), None), "had last said")
            return [asked._replace(weight=Weight.TELLING if answer.role else Weight.ASIDE), answer]
    return []


def _mentions_before(index: TrialIndex, call: MadeCall, difference: Difference) -> list[_Mention]:
    """The messages that name either value, latest first, back to the first that is not for the used one."""
    field, used, wanted = difference
    exact = [set() if value is ABSENT else exact_names(index, field, value) for value in (used, wanted)]
    loose = [
        set() if value is ABSENT else descriptions(index, field, value, call) for value in (used, wanted)
    ]
    if not loose[1]:  # With nothing to set it against, only a proper name tells a record from the rest.
        loose[0] = {name for name in loose[0] if name.istitle()}
    levels = [(exact[0] - exact[1], exact[1] - exact[0]), (loose[0] - loose[1], loose[1] - loose[0])]
    chain = []
    for said in reversed(earlier(index.conversation, call.place)):
        if mention := next(filter(None, (_mention_in(said, *names) for names in levels)), None):
            chain.append(mention)
            if mention.side != "used":
                break
    return chain


def _mention_in(said: Utterance, used: set[str], wanted: set[str]) -> _Mention | None:
    """Which value a message is for. If it names both, the clauses that ask or propose decide."""
    if not any(mentions(said.text, name) for name in used | wanted):
        return None
    found, cue = list[tuple[_Mention, bool]](), REQUESTS if said.by_user else OFFERS
    for sentence in said.sentences:
        for clause in clauses(sentence):
            named = [name for name in sorted(used | wanted) if mentions(clause, name)]
            for name in named:
                is_part = any(words(name) in words(other) and words(other) != words(name) for other in named)
                if not is_part and not sets_aside(clause, name):
                    mention = _Mention(said, "used" if name in used else "wanted", sentence, name)
                    found.append((mention, bool(cue.search(clause))))
    for chosen in ([each for each, _ in found], [each for each, is_urged in found if is_urged]):
        if len({each.side for each in chosen}) == 1:
            return chosen[0]
    return next((each._replace(side="both") for each, _ in found if each.side == "used"), None)


def _story_of_value(
    index: TrialIndex, call: MadeCall, difference: Difference, chain: list[_Mention]
) -> list[Remark]:
    if not chain:
        return []
    origin = _origin(chain) or chain[0]
    if origin.side == "wanted":
        if not (is_distinctive(difference.wanted) and mentions(origin.sentence, difference.wanted)):
            return []
        return [
            quoting(origin.said, origin.sentence, "had named the right value")._replace(value=origin.name)
        ]
    if chain[-1].side == "both" and chain[-1].said in earlier(index.replies, origin.said.place)[-1:]:
        pick = answer_to(index, chain[-1].said, call.place)
        if pick and (pick is origin.said or agreement_in(pick)):
            origin = chain[-1]  # The choice was made from this list.
    what = f"{difference.field} {shown(difference.used)}"
    how, role = _WAYS_TO_NAME[origin.said.by_user, origin.side == "both"]
    if origin.name not in exact_names(index, difference.field, difference.used):
        what = f"{shown(origin.name)}, which fits {what}"
    lines = [quoting(origin.said, origin.sentence, f"{how} {what}", role)._replace(value=origin.name)]
    return lines + _uptake(index, origin.said, call, chain)


def _origin(chain: list[_Mention]) -> _Mention | None:
    """The first of an unbroken line of messages that are for the used value, passing over mere reports."""
    line = [each for each in reversed(chain) if each.side == "used"]
    urging = (each for each in line if each.said.by_user or OFFERS.search(plain(each.said.text)))
    return next(urging, next(iter(line), None))


def _uptake(index: TrialIndex, origin: Utterance, call: MadeCall, chain: list[_Mention]) -> list[Remark]:
    """The first message in which the other party went along with it."""
    naming = {each.said: each.sentence for each in chain if each.side == "used"}
    others = earlier(later(index.replies if origin.by_user else index.user_turns, origin.place), call.place)
    for said in others:
        if sentence := naming.get(said) or (agreement_in(said) if said.by_user else None):
            return [quoting(said, sentence, "agreed" if said.by_user else "went along", "agreed")]
    return []


def _misled(deviations: Deviations, faulty: FaultyCall, chain: list[_Mention]) -> Finding | None:
    """The user was the first to ask for the value that was used, and its instructions do not give it."""
    index, (found, call, difference) = deviations.index, faulty
    origin = next((each for each in reversed(chain) if each.side == "used"), None)
    if not origin or not origin.said.by_user or not difference or difference.wanted is ABSENT:
        return None
    was_listed = chain[-1].side == "both" and not chain[-1].said.by_user
    is_exact = origin.name in exact_names(index, difference.field, difference.used)
    if not (is_exact or was_listed or origin.name.istitle()):
        return None  # A common word that its record happens to hold names nothing.
    needed = deviations.solution.calls if deviations.solution else []
    elsewhere = [each.args for each in needed if each.tool == call.tool]
    elsewhere += [
        c.args for c in index.calls if c.tool == call.tool and c is not call and deviations.effects.needed(c)
    ]
    if any(isinstance(args, dict) and args.get(difference.field) == difference.used for args in elsewhere):
        return None  # The user asked for it rightly, but for another call.
    if _in_instructions(index, [each.name for each in chain if each.said.by_user and each.side == "used"]):
        return None
    expects = f"the task expects {difference.field} {shown(difference.wanted)}"
    text = f"the user said {quoted(origin.sentence)}, but {expects}"
    lead = Remark(origin.said.place, text, True, "asked", origin.name, origin.sentence)
    between = _uptake(index, origin.said, call, chain)
    if was_listed:
        between.insert(0, quoting(chain[-1].said, chain[-1].sentence, "had listed it", "offered"))
    party: Party = "task" if _is_scripted(index.trial) else "user"
    story = [*between[:1], found.lead, *between[1:], *found.story]
    return replace(found, kind="misled", lead=lead, party=party, story=story)


def _in_instructions(index: TrialIndex, names: Iterable[str]) -> bool:
    """Instructions are terse, so one word of a name counts."""
    instructions = index.trial.task.instructions
    for name in names:
        is_a_word = not any(map(str.isdigit, name))
        parts = [part for part in words(name).split() if is_a_word and len(part) > 3]
        if any(mentions(instructions, each) for each in (name, *parts)):
            return True
    return False


def _is_scripted(trial: TrialRecord) -> bool:
    """Whether the suite itself wrote the user's messages, and not a simulated user or a person in a log."""
    is_watched = trial.task.checks and trial.task.checks.watched
    return not (trial.task.instructions or is_watched or trial.summary.source_verdict)
