"""Which differences a replay follows, and which it takes for a divergence."""

import json
import random
import string
import uuid
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from recorder.judging.times import TimeSpan
from recorder.records.recordings import Divergence, RecordedExchange, Recording, StoredReply
from recorder.replay.changed_records import records_changed
from recorder.replay.deltas import RequestEncoder, whole_requests
from recorder.replay.playback import Playback, PresentTrial
from recorder.replay.player import Player
from recorder.state.codec import dumps
from recorder.state.keys import Keys

ROUTE = "POST openai/chat/completions"
CUSTOMERS = ["0b9f1c1e-52c4-4e0a-9c55-7d1e6a0f3b21", "e47a8d92-1f3b-4c67-8a09-c2b5f4d6e810"]
INITIAL = {
    "customers": {key: {"since": "2024-03-01"} for key in CUSTOMERS},
    "orders": {"7": {"charge": "ch_7"}, "8": {"charge": "ch_8"}},
    "refunds": {},
}
AGO = timedelta(days=40, hours=3, seconds=17)


def request(result, system="You refund orders."):
    call = {"id": "c1", "function": {"name": "refund", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": system},
        {"role": "assistant", "tool_calls": [call]},
        {
            "role": "tool",
            "tool_call_id": "c1",
            "content": result if type(result) is str else json.dumps(result),
        },
    ]
    return {"model": "m", "messages": messages}


def player_of(*exchanges, made=None, making=None, ignore=(), ago=AGO, places=({}, {})):
    """`made` holds the refunds of the recorded trial, and `making` those of the present one."""
    started = datetime.now(UTC) - timedelta(seconds=2)
    span = TimeSpan(started - ago, started - ago + timedelta(seconds=4))
    recording = Recording(
        [RecordedExchange("agent", ROUTE, asked, StoredReply(r)) for asked, r in exchanges], places[0]
    )
    records = records_changed(INITIAL, {**INITIAL, "refunds": made or {}}, Keys())
    player, state = Player(Playback(recording, span, records), ignore), {**INITIAL, "refunds": making or {}}
    player.begin(PresentTrial(initial=INITIAL, state=lambda: state, places=places[1]))
    player.started = started
    return player


def answer(recorded, now, reply="", tool="look", **more):
    """The recorded reply's arguments as the agent now gets them, or the divergence."""
    player = player_of((request(recorded), {"name": tool, "arguments": reply}), **more)
    got = player.answer("agent", ROUTE, request(now))
    return got if isinstance(got, Divergence) else got.body["arguments"]


def generated(draw, moment):
    """A result as a system makes it, and the record that it stores."""
    alphabet, number = string.ascii_letters + string.digits, draw.randrange(20, 90)
    values = {
        "id": number,
        "uuid": str(uuid.UUID(int=draw.getrandbits(128), version=4)),
        "payment": "re_" + "".join(draw.choices(alphabet, k=24)),
        "trace": f"{draw.getrandbits(64):016x}",
        "created": moment.isoformat(),
        "expires": int((moment + timedelta(days=30)).timestamp()),
        "link": f"http://127.0.0.1:{draw.randrange(32768, 61000)}/refunds/{number}",
    }
    return values, {str(number): {"id": number, "order": 7, "amount": 7}}


FIXED = {
    "amount": [7, 8, 70, -7, 7.5, "7"],
    "total": ["59.90", "59.09", "5990"],
    "quantity": [1, 2, 21, 45],
    "status": ["succeeded", "failed", "pending_3ds", "Succeeded"],
    "error": [None, "card_declined", "E1042", "E1043"],
    "order_id": [7, 8],
    "charge": ["ch_7", "ch_8"],
    "customer": CUSTOMERS,
    "since": ["2024-03-01", "2024-03-02", "2024-04-10"],
    "slot": ["2031-05-06T10:00:00", "2031-05-06T10:00:01", "2031-05-07T10:00:00"],
    "sku": ["AB12CD34", "AB12CD35"],
    "paid": [True, False, 1],
    "note": ["Refunded 7 of 30 items.", "Refunded 8 of 30 items.", "Refunded 7 of 30 items"],
}


@pytest.mark.parametrize("seed", range(4))
def test_generated_values_are_followed_and_any_other_change_of_a_result_diverges(seed):
    draw = random.Random(seed)
    for _ in range(60):
        (old, made), (new, making) = (generated(draw, datetime.now(UTC) - ago) for ago in (AGO, timedelta()))
        fixed = {name: draw.choice(values) for name, values in FIXED.items()}
        fixed["quantity"] = draw.choice([old["id"], fixed["quantity"]])
        write = draw.choice(
            [json.dumps, str, lambda fields: "\n".join(f"{k}: {v!r}" for k, v in fields.items())]
        )
        quoted = {"refund_id": old["id"], "uuid": old["uuid"], "text": f"See {old['payment']}."}
        both = {"made": made, "making": making, "reply": json.dumps(quoted | {"amount": old["id"]})}
        followed = {"refund_id": new["id"], "uuid": new["uuid"], "text": f"See {new['payment']}."}
        got = answer(write(old | fixed), write(new | fixed), **both)
        assert got == json.dumps(followed | {"amount": old["id"]})

        name = draw.choice(list(FIXED))
        others = [*FIXED[name], *([new["id"]] * 4 if name == "quantity" else [])]
        value = draw.choice([each for each in others if repr(each) != repr(fixed[name])])
        diverged = answer(write(old | fixed), write(new | fixed | {name: value}), **both)
        assert isinstance(diverged, Divergence), (name, fixed[name], value)
        assert diverged.where == "the result of refund (/messages/2/content)"
        assert name in diverged.now[: diverged.offsets[1]][-40:]


@pytest.mark.parametrize("seed", range(2))
def test_any_edit_of_a_prompt_diverges_though_its_date_moves_on(seed):
    draw, today = random.Random(seed), datetime.now(UTC)
    prompt = "Refund at most 100.00 EUR for order A-17 within 30 days , before 2031-05-06 at 10:30 ."
    words = prompt.split()
    for _ in range(100):
        edited, at = words.copy(), draw.randrange(len(words))
        place = draw.randrange(len(words[at]))
        letter = draw.choice([each for each in "0123456789aZ " if each != words[at][place]])
        edited[at] = draw.choice(["", words[at] * 2, words[at][:place] + letter + words[at][place + 1 :]])
        was, same, changed = (
            request("ok", f"Today is {day:%A, %B %d, %Y}. {' '.join(text)}")
            for day, text in ((today - AGO, words), (today, words), (today, edited))
        )
        assert isinstance(player_of((was, {})).answer("agent", ROUTE, same), StoredReply)
        diverged = player_of((was, {})).answer("agent", ROUTE, changed)
        assert isinstance(diverged, Divergence) and diverged.where.startswith("the system prompt"), edited


@pytest.mark.parametrize(
    "write",
    [
        *(datetime.isoformat, repr, str, datetime.ctime, format_datetime, datetime.timestamp),
        lambda moment: int(moment.timestamp() * 1000),
        lambda moment: f"{moment:%Y-%m-%d (%A)}",
        lambda moment: f"{moment:%d %B %Y at %I:%M %p}",
        lambda moment: f"{moment:%d/%m/%Y %H:%M}",
        lambda moment: f"{moment:%H:%M:%S}",
        lambda moment: f"backup_{moment:%Y%m%d_%H%M%S}",
        lambda moment: (moment - timedelta(hours=5)).replace(tzinfo=None).isoformat(),
    ],
)
def test_a_time_of_the_trial_may_differ_and_another_may_not(write):
    now = datetime.now(UTC)
    old, new, other = (f"at {write(each)}." for each in (now - AGO, now, now + timedelta(days=2, minutes=7)))
    assert answer(old, new, reply=old) == new
    assert isinstance(answer(old, other), Divergence)


def test_a_name_may_hold_the_second_in_which_it_was_made():
    second = int(datetime.now(UTC).timestamp())
    old, new = f"job-{second - 5}-a", f"job-{second}-a"
    assert answer(old, new, reply=old, ago=timedelta(seconds=5)) == new


REFUNDS = {"made": {"7": {"order": 7, "amount": 7}}, "making": {"9": {"order": 7, "amount": 7}}}


@pytest.mark.parametrize(
    ("reply", "tool", "expected"),
    [
        (
            '{"refund_id": 7, "order_id": 7, "amount": 7}',
            "mail",
            '{"refund_id": 9, "order_id": 7, "amount": 7}',
        ),
        ('{"id": 7}', "get_refund", '{"id": 9}'),
        ('{"id": 7}', "get_order", '{"id": 7}'),
        ('{"refund": 7, "order": 7}', "confirm", '{"refund": 9, "order": 7}'),
        ("Refund #7 of $7 for order #7 takes 7 days.", "mail", "Refund #9 of $7 for order #7 takes 7 days."),
    ],
)
def test_a_small_number_is_rewritten_only_where_it_is_the_key(reply, tool, expected):
    old, new = ({"id": key, "order_id": 7, "amount": 7} for key in (7, 9))
    assert answer(old, new, reply, tool, **REFUNDS) == expected


def test_a_plain_id_follows_a_key_that_an_amount_happens_to_equal():
    old, new = ({"id": key, "amount": 7} for key in (7, 9))
    assert answer(old, new, json.dumps(old), "confirm", **REFUNDS) == json.dumps(new)


@pytest.mark.parametrize("text", ["{}", "Created refund {}.", "Saved as {}", "R-000{}", "/api/refunds/{}"])
def test_a_new_key_is_followed_in_running_text(text):
    assert answer(text.format(7), text.format(9), **REFUNDS) == ""
    assert isinstance(answer(text.format(7), text.format(8), **REFUNDS), Divergence)


def test_an_amount_that_moves_with_the_key_still_diverges():
    both = {"made": {"7": {"amount": 7}}, "making": {"9": {"amount": 9}}}
    for text in ('{{"id": {0}, "amount": {0}}}', "Refunded {0} dollars.", "A refund of {0}."):
        assert isinstance(answer(text.format(7), text.format(9), **both), Divergence), text


@pytest.mark.parametrize("text", ['{{"order_id": {}}}', "Order #{} is late.", "ch_{}", '{{"change": -{}}}'])
def test_another_value_that_moves_as_a_new_key_does_diverges(text):
    both = {"made": {"7": {"amount": 5}}, "making": {"8": {"amount": 5}}}
    old, new = ({"id": key, "text": text.format(key)} for key in (7, 8))
    assert isinstance(answer(old, new, **both), Divergence)


def test_a_port_and_an_id_inside_a_name_are_rewritten_and_their_echo_is_followed():
    old, new = (str(uuid.UUID(int=random.Random(n).getrandbits(128))) for n in range(2))
    was, now = (f"http://localhost:{port}/x/mail-{key}.eml" for port, key in ((40001, old), (50002, new)))
    first, again = (f"{old} on port 40001", f"{new} on port 50002")
    player = player_of((request(first), {"text": was}), (request(was), {}))
    assert player.answer("agent", ROUTE, request(again)).body == {"text": now}
    assert isinstance(player.answer("agent", ROUTE, request(now)), StoredReply)


def test_two_values_cannot_become_one():
    one, two, three = (str(uuid.UUID(int=random.Random(n).getrandbits(128))) for n in range(3))
    assert isinstance(answer([one, two], [three, three]), Divergence)
    assert isinstance(answer([one, one], [two, three]), Divergence)


def test_folders_and_ignored_text_are_followed():
    places = {"TRIAL_DIR": "/tmp/a/trial-1"}, {"TRIAL_DIR": "/var/b/trial-2"}
    old, new = "wrote /tmp/a/trial-1/x.txt in 12 ms as PLUM", "wrote /var/b/trial-2/x.txt in 9 ms as PEAR"
    assert isinstance(answer(old, new, places=places), Divergence)
    got = answer(old, new, "/tmp/a/trial-1/x.txt PLUM", places=places, ignore=[r"\d+ ms", r"\bP[A-Z]{3}\b"])
    assert got == "/var/b/trial-2/x.txt PEAR"


def test_parallel_calls_may_finish_in_another_order_and_swap_their_keys():
    def asked(*results):
        return {
            "messages": [{"role": "tool", "tool_call_id": c, "content": f'{{"id": {k}}}'} for c, k in results]
        }

    first, second = {"order": 7}, {"order": 8}
    both = {"made": {"1": first, "2": second}, "making": {"1": second, "2": first}}
    exchange = asked(("a", 1), ("b", 2)), {"name": "mail", "input": {"refund_id": 1, "copies": 1}}
    got = player_of(exchange, **both).answer("agent", ROUTE, asked(("b", 1), ("a", 2)))
    assert got.body["input"] == {"refund_id": 2, "copies": 1}
    unswapped = player_of(exchange, made=both["made"], making=both["made"])
    assert isinstance(unswapped.answer("agent", ROUTE, asked(("b", 1), ("a", 2))), Divergence)


def test_signed_reasoning_is_never_rewritten():
    old, new = CUSTOMERS[0].replace("0", "9"), CUSTOMERS[1].replace("4", "5")
    blocks = [
        {"type": "thinking", "thinking": f"It is {old}", "signature": old},
        {"type": "text", "text": old},
    ]
    got = player_of((request(old), {"content": blocks})).answer("agent", ROUTE, request(new))
    assert got.body["content"] == [blocks[0], {"type": "text", "text": new}]


def _conversations(draw, requests):
    """Three agents take turns: one with messages, one that moves a cache mark, one with a growing text."""
    histories = [[], [], []]
    for number in range(requests):
        history = histories[number % 3]
        history.append(
            {"role": "user", "content": f"{draw.getrandbits(800):x}", "ok": draw.choice([1, True])}
        )
        messages = [
            history,
            [*history[:-1], {**history[-1], "cache_control": {}}],
            [{"role": "user", "content": "".join(each["content"] for each in history) + " Thought:"}],
        ][number % 3]
        yield {"system": f"Agent {number % 3}, at {number}", "messages": list(messages)}


def test_requests_come_back_whole_from_a_recording_that_grows_with_the_conversation():
    sizes = []
    for count in (21, 210):
        encoder, requests = RequestEncoder(), list(_conversations(random.Random(1), count))
        stored = [encoder.encode(number, ROUTE, each) for number, each in enumerate(requests)]
        exchanges = [RecordedExchange("agent", ROUTE, kept, StoredReply(), base) for base, kept in stored]
        assert json.dumps(whole_requests(exchanges), sort_keys=True) == json.dumps(requests, sort_keys=True)
        sizes.append(len(dumps(stored)))
    assert sizes[1] < 12 * sizes[0]
