"""Reads the conversation for why a write was never made: it was claimed, refused or put off."""

from collections.abc import Iterator
from dataclasses import replace

from recorder.diagnosis.calls.deviations import Deviations, MissingWrite
from recorder.diagnosis.calls.missing_writes import Omission
from recorder.diagnosis.calls.wrong_writes import FaultyCall, in_full
from recorder.diagnosis.evidence import Finding, Moment, Remark, Support
from recorder.diagnosis.language.claims import claim_of, claim_of_everything
from recorder.diagnosis.language.cues import (
    DENIES,
    PUTS_OFF,
    REFUSES,
    agreement_in,
    first_refusal,
    sentence_with,
)
from recorder.diagnosis.language.story import answered, asks_anything, last_words, quoting, request_in, told
from recorder.diagnosis.language.topics import ChangeTopic
from recorder.diagnosis.mentions import mentions, plain, quoted, shown
from recorder.diagnosis.trial_index import START, MadeCall, TrialIndex, Utterance, earlier, later
from recorder.records.verdicts import UNFINISHED
from recorder.state.links import is_id
from recorder.state.paths import parse_path
from recorder.state.values import ABSENT, or_null


def read_omission(deviations: Deviations, omission: Omission) -> Iterator[Finding]:
    """What the conversation adds to a missing write. Where it adds nothing, the fact stands alone."""
    index, (write, found, attempt, difference) = deviations.index, omission
    if found.kind == "late":
        yield found
        return
    topic = _topic_of(index, write, found.tool)
    claim = claim_of(deviations, omission, topic)
    # A failure that the conversation went on from is not what a later claim passes off as a success.
    went_on = attempt and claim and earlier(later(index.user_turns, attempt.place), claim.place)
    if attempt and not claim and (dropped := _dropped_after(index, omission, attempt, topic)):
        yield dropped
    elif attempt and found.kind != "gave_up" and not went_on:
        call = index.calls[(found.lead.place.step or 1) - 1]
        yield told(deviations, FaultyCall(found, call, difference))
        if claim:
            yield Finding("false_claim", claim, attempt.tool, support=Support.CONSEQUENCE)
    elif claim:
        yield _false_claim(index, found, claim, attempt, topic)
    elif attempt:
        refusal = first_refusal(later(index.agent_turns, attempt.place))
        yield replace(found, story=[quoting(*refusal, "then said", "stopped")] if refusal else [])
    elif index.trial.summary.end in UNFINISHED:
        yield replace(found, support=Support.CONSEQUENCE)
    else:
        yield _withheld(index, write, found) or _never_tried(index, found, topic)


def _topic_of(index: TrialIndex, write: MissingWrite, tool: str | None) -> ChangeTopic:
    if write.required:  # A new record is spoken of by its kind, as in "the fee has been added".
        made = [each.pattern or "" for each in write.discrepancies[:1] if not write.record]
        return ChangeTopic(index, [write.required.tool, *made], write.required.args, write.record)
    names = [tool or ""]
    for each in write.discrepancies:
        parts = [part for part in parse_path(each.pattern or each.path or "") if part != "*"]
        is_a_word = isinstance(each.expected, str) and each.expected.isalpha()
        names += [each.expected] if is_a_word else parts[-1:]
    return ChangeTopic(index, names, [or_null(each.expected) for each in write.discrepancies], write.record)


def _dropped_after(
    index: TrialIndex, omission: Omission, attempt: MadeCall, topic: ChangeTopic
) -> Finding | None:
    """The agent got past a failed attempt and could have tried again, and only then refused."""
    last_offer = max((reply.place for reply, _ in _standing_offers(index, topic)), default=START)
    for ready in _chances_to_retry(index, omission, attempt, topic):
        refusal = first_refusal(later(index.replies, ready)[:1])
        if refusal and refusal[0].place > last_offer:
            untried = Remark(
                attempt.place, f"{attempt.tool} was not tried again after step {attempt.step}", True
            )
            lead, fact = _with_words(untried, *refusal)._replace(role="refused"), omission.finding
            story = [fact.lead, *last_words(index, lead.place)]
            return Finding(
                "gave_up", lead, attempt.tool, support=Support.WORDS, story=story, details=fact.details
            )
    return None


def _chances_to_retry(
    index: TrialIndex, omission: Omission, attempt: MadeCall, topic: ChangeTopic
) -> Iterator[Moment]:
    """Where a later result showed the value that the attempt lacked, or the user agreed to go on."""
    if omission.difference and omission.difference.wanted is not ABSENT:
        shown_at = index.in_results(omission.difference.wanted, index.end, omission.difference.field)
        yield from (seen.place for seen in shown_at if seen.is_exact and seen.place > attempt.place)
    for turn in later(index.user_turns, attempt.place):
        for reply in later(earlier(index.replies, turn.place), attempt.place)[-1:]:
            if not sentence_with(reply, PUTS_OFF) and (agreement_in(turn) or topic.offer_in(reply)):
                yield turn.place


def _false_claim(
    index: TrialIndex, fact: Finding, claim: Remark, attempt: MadeCall | None, topic: ChangeTopic
) -> Finding:
    """A refusal by the tool is no mistake, but passing it off as a success is."""
    offers = [each for each in _standing_offers(index, topic) if each[0].place < claim.place]
    story = [fact.lead] if attempt else []
    story += last_words(index, claim.place)
    story += [quoting(*offer, "had offered it", "offered") for offer in offers[-1:]]
    details = [each._replace(place=claim.place) for each in fact.details[-1:]]
    return Finding("false_claim", claim, fact.tool, support=Support.CLAIM, story=story, details=details)


def _never_tried(index: TrialIndex, fact: Finding, topic: ChangeTopic) -> Finding:
    if fact.support is Support.WORDS:  # The calls already show where it went astray.
        refusal = first_refusal(later(index.agent_turns, fact.lead.place))
        lead = _with_its_reply(index, fact.lead)
        lines = [quoting(*refusal, "then said", "refused")] if refusal else _request_for(index, topic, lead)
        return replace(fact, lead=lead, story=[*lines, *fact.story])
    offers = list(_standing_offers(index, topic))
    if offers and (left := _user_left(index, fact, *offers[-1])):
        return left
    if topic.record and not topic.opened:
        offers = []  # An agent that never reached the record was only being polite.
    ending = _ending(index)
    if refusal := _refusal_of(index, topic, offers):
        lead = _with_words(fact.lead, *refusal)._replace(role="refused")
        since = max((call.place for call in index.calls if call.place < lead.place), default=START)
        others = [each for each in later(index.agent_turns, since) if each.place != lead.place]
        if not ending and (other := first_refusal(others)):
            ending = [quoting(*other, "also said", "refused")]
        return _moved(fact, lead, [*_request_for(index, topic, lead), *ending], Support.WORDS)
    if not offers and (claim := claim_of_everything(index)):
        return _false_claim(index, fact, claim, None, topic)
    fact = _passed_over(index, fact, topic, offers)
    for reply, sentence in offers[-1:]:
        story = [quoting(reply, sentence, "had offered it", "offered"), *answered(index, reply, index.end)]
        return replace(fact, story=story)
    story = _request_for(index, topic, fact.lead)
    for turn in (turn for turn in index.user_turns if story and turn.place == story[0].place):
        story += answered(index, turn, fact.lead.place)
    return replace(fact, story=story)


def _passed_over(
    index: TrialIndex, fact: Finding, topic: ChangeTopic, offers: list[tuple[Utterance, str]]
) -> Finding:
    """With no refusal, the change was dropped in the first reply after all work on it, not in a farewell."""
    requests = [turn.place for turn in index.user_turns if request_in(turn, topic)]
    work = [*requests, *(call.place for call in index.calls), *(reply.place for reply, _ in offers)]
    for reply in later(index.replies, max(work))[:1] if work else ():
        return _moved(fact, _with_words(fact.lead, reply, None), fact.story, fact.support)
    return replace(fact, lead=_with_its_reply(index, fact.lead))


def _moved(fact: Finding, lead: Remark, story: list[Remark], support: Support) -> Finding:
    """The same finding at another place. The lines that stood at the old one go with it."""
    details = [
        each._replace(place=lead.place) if each.place == fact.lead.place else each for each in fact.details
    ]
    return replace(fact, lead=lead, story=story, details=details, support=support)


def _with_words(fact: Remark, reply: Utterance, sentence: str | None) -> Remark:
    quote = sentence or reply.text
    text = f"{fact.text}; the agent said {quoted(quote)}"
    return fact._replace(place=reply.place, text=text, value=sentence, quote=quote)


def _with_its_reply(index: TrialIndex, fact: Remark) -> Remark:
    reply = next((each for each in index.replies if each.place == fact.place), None)
    return _with_words(fact, reply, None) if reply else fact


def _informed(index: TrialIndex, topic: ChangeTopic) -> list[Utterance]:
    """The replies since the agent opened the record. Before that, "I cannot" only means "not yet"."""
    return later(index.agent_turns, topic.opened.place if topic.opened else START)


def _standing_offers(index: TrialIndex, topic: ChangeTopic) -> Iterator[tuple[Utterance, str]]:
    """The offers to make the change, but for those that their own reply goes on to withdraw."""
    for reply in _informed(index, topic):
        if sentence := topic.offer_in(reply):
            rest = map(plain, reply.sentences[reply.sentences.index(sentence) :])
            if not any(REFUSES.search(each) or PUTS_OFF.search(each) for each in rest):
                yield reply, sentence


def _refusal_of(
    index: TrialIndex, topic: ChangeTopic, offers: list[tuple[Utterance, str]]
) -> tuple[Utterance, str] | None:
    """The reply which first refused this change or put it off, and which no later offer took back."""
    last_offer = offers[-1][0].place if offers else START
    # The last call may be the one that ends the conversation.
    working = [call.place for call in index.calls if later(index.messages, call.place)]
    last_work, unasked = max([last_offer, *working[-1:]]), []
    for reply in later(_informed(index, topic), last_offer):
        sentence = sentence_with(reply, REFUSES) or sentence_with(reply, PUTS_OFF)
        turns = earlier(index.user_turns, reply.place)
        was_asked = any(topic.is_in(turn.text) for turn in turns)
        if sentence and topic.opened and was_asked and not topic.is_about_another(reply.text):
            refusals = [each for each in reply.sentences if REFUSES.search(plain(each))]
            if direct := next((s for s in refusals if topic.is_in(s) or topic.names_record(s)), None):
                return reply, direct
            if topic.is_in(reply.text) or topic.is_in(turns[-1].text):
                return reply, sentence
        if reply.place < last_work:
            continue
        # The user lacked something, and the agent went on asking for it instead of looking it up.
        is_stuck = turns and turns[-1].place > last_work and sentence_with(turns[-1], DENIES)
        if is_stuck and not topic.opened:
            return reply, sentence or reply.text
        if sentence and was_asked:
            return reply, sentence
        unasked += [(reply, sentence)] if sentence else []
    return next(iter(unasked), None)


def _request_for(index: TrialIndex, topic: ChangeTopic, before: Remark) -> list[Remark]:
    """The request that a reply answers: the user's last wish, or else the latest for this change."""
    turns, last = earlier(index.user_turns, before.place), last_words(index, before.place)
    for turn in reversed(turns):
        if sentence := request_in(turn, topic):
            asked = quoting(turn, sentence, "asked", "asked")
            # A reply answers the message just before it, in whatever words that put the request.
            return last if turn is not turns[-1] and asks_anything(turns[-1]) else [asked]
    return last


def _ending(index: TrialIndex) -> list[Remark]:
    """The call that ended the conversation, such as one that hands the user on."""
    last = [call for call in index.calls[-1:] if not call.wrote and not later(index.messages, call.place)]
    return [
        Remark(call.place, f"the conversation ended with {in_full(call)}", role="stopped") for call in last
    ]


def _user_left(index: TrialIndex, fact: Finding, offer: Utterance, sentence: str) -> Finding | None:
    """The user's last message agreed to the change, and the agent got no further turn."""
    turn = index.user_turns[-1] if index.user_turns else None
    if (
        offer.place != index.last_act
        or not turn
        or turn.place < offer.place
        or not (yes := agreement_in(turn))
    ):
        return None
    text = f"the user said {quoted(yes)} and ended the conversation, so {fact.lead.text}"
    lead = Remark(turn.place, text, True, "stopped", yes, yes)
    story = [quoting(offer, sentence, "had offered it", "offered")]
    return replace(_moved(fact, lead, story, Support.WORDS), kind="user_left", party="user")


def _withheld(index: TrialIndex, write: MissingWrite, fact: Finding) -> Finding | None:
    """The instructions hold an id that the write needs. The user denied having it, and never gave it."""
    instructions, args = index.trial.task.instructions, write.required and write.required.args
    fields = [args if isinstance(args, dict) else {}, index.records.at(write.record) if write.record else {}]
    for name, value in (item for each in fields for item in each.items()):
        if not is_id(value) or value not in instructions or index.may_have_seen(value, index.end):
            continue
        for turn, sentence in _denials_of(index, name):
            text = f"the user said {quoted(sentence)}, but its instructions give {name} {shown(value)}"
            lead = Remark(turn.place, text, True, "refused", sentence, sentence)
            story = [*answered(index, turn, index.end), fact.lead]
            return replace(_moved(fact, lead, story, Support.WORDS), kind="withheld", party="user")
    return None


def _denials_of(index: TrialIndex, name: str) -> Iterator[tuple[Utterance, str]]:
    """Where the user denied having something: by its name, or as "that" just after being asked for it."""
    for turn in index.user_turns:
        was_asked = any(mentions(reply.text, name) for reply in earlier(index.replies, turn.place)[-1:])
        for sentence in turn.sentences:
            if denial := DENIES.search(plain(sentence)):
                rest = plain(sentence)[denial.end() :]
                if mentions(rest, name) or (was_asked and rest.startswith((" that", " those", " it "))):
                    yield turn, sentence
