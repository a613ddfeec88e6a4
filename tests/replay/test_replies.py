"""A stream is stored with its texts whole, and reads the same when it is replayed."""

import json

import pytest

from recorder.messages.wire import ReplyParser
from recorder.replay.replies import body_bytes, stored_reply
from tests.model_server import Answer, Asked, Call
from tests.providers import wire_replies

EVENTS = "text/event-stream"


def stream(events):
    return b"".join(b"data: %s\n\n" % (e if type(e) is str else json.dumps(e)).encode() for e in events)


def read(api, body):
    parser = ReplyParser(api, EVENTS)
    parser.feed(body)
    return parser.reply()


def chat(*deltas):
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    return stream([*chunks, {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}, "[DONE]"])


@pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
def test_a_stored_stream_reads_as_it_did_and_splits_no_text(api):
    calls = [Call("hold", {"ticket": "T-123456"}), Call("mail", {"to": "ann@example.com"})]
    answer = Answer("Holding T-123456 now.", calls, "She asked for it.")
    body = stream(wire_replies.reply(Asked(api, {"model": "m", "stream": True}, {}, 0), answer))
    replayed = body_bytes(stored_reply(200, EVENTS, body))
    assert read(api, replayed) == read(api, body)
    pieces = [line for line in replayed.splitlines() if b"delta" in line]
    assert all(
        any(text in line for line in pieces) for text in (b"Holding T-123456 now.", b"ann@example.com")
    )


def test_calls_that_interleave_or_share_an_index_stay_apart():
    def piece(index, arguments, **named):
        return {"tool_calls": [{"index": index, "function": {**named, "arguments": arguments}}]}

    interleaved = chat(piece(0, "", name="a"), piece(1, '{"n"', name="b"), piece(0, "{}"), piece(1, ": 2}"))
    sharing = chat(piece(0, '{"n": 1}', name="a"), piece(0, '{"n": 2}', name="a"))
    for body in (interleaved, sharing):
        calls = read("openai", body_bytes(stored_reply(200, EVENTS, body))).message.calls
        assert len(calls) == 2 and calls == read("openai", body).message.calls


def test_a_stream_of_many_tokens_is_stored_in_a_few_events():
    words = [f"word{number} " for number in range(500)]
    gemini = [
        {"candidates": [{"content": {"parts": [{"text": word}]}}], "usageMetadata": {"n": word}}
        for word in words
    ]
    for body in (chat(*({"content": word} for word in words)), stream(gemini)):
        stored = stored_reply(200, EVENTS, body)
        assert len(stored.body) <= 3 and "".join(words).encode() in body_bytes(stored)


def test_a_body_that_is_not_json_comes_back_as_it_was():
    for body in (b"\xff\xfb\x90 a sound", b"Bad gateway"):
        assert body_bytes(stored_reply(200, "audio/mpeg", body)) == body
