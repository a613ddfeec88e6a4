"""What is changed on the way to an API and back: schemas, addresses, and reasoning in the text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from providers.protocol import ToolSpec
from providers.reasoning import split_reasoning
from providers.tool_schemas import wire_schema
from tests.model_server import Answer, Call
from tests.providers.wire_rules import problem

TEXT = {"type": "string"}
ODD_KEYS = {
    "properties": {"filter[status]": TEXT, "$top": {}, "_top": {}, "page": {"properties": {"a b": TEXT}}},
    "required": ["$top"],
}
EITHER = {
    "$defs": {"ById": {"properties": {"id": TEXT, "kind": {"const": "id"}}, "required": ["id", "kind"]}},
    "anyOf": [
        {"$ref": "#/$defs/ById"},
        {"properties": {"email": TEXT, "kind": {"const": "email"}}, "required": ["email", "kind"]},
    ],
}


async def test_keys_that_an_api_refuses_are_renamed_there_and_back(chat_with, api):
    own = {"filter[status]": "open", "$top": 1, "_top": 2, "page": {"a b": "c"}}
    on_the_wire = json.loads(wire_schema(ODD_KEYS).to_wire(json.dumps(own)))
    assert on_the_wire.keys() & own.keys() == {"_top", "page"}
    chat = chat_with(api, [Answer(calls=[Call("find", on_the_wire)]), Answer("Done.")])
    tools = [ToolSpec("find", "", ODD_KEYS), ToolSpec("either", "", EITHER)]
    assert json.loads((await chat.next(tools=tools)).message.calls[0].arguments) == own
    await chat.next(tools=tools)
    assert [json.loads(text) for kind, text in chat.sent.entries if kind == "call"] == [on_the_wire]
    Draft202012Validator(wire_schema(ODD_KEYS).schema).validate(on_the_wire)


def test_alternatives_at_the_root_become_one_object_that_allows_each():
    schema = wire_schema(EITHER).schema
    for args in ({"kind": "id", "id": "1"}, {"kind": "email", "email": "a"}):
        Draft202012Validator(schema).validate(args)
    assert (schema["required"], schema["description"]) == (["kind"], "Give id, or email.")


@given(st.dictionaries(st.text("a_$[é", max_size=3) | st.text(min_size=64, max_size=66), st.integers()))
def test_any_keys_are_accepted_and_come_back(args):
    wire = wire_schema({"oneOf": [{"properties": dict.fromkeys(args, True), "required": list(args)}]})
    body = {"tools": [{"name": "t", "input_schema": wire.schema}], "messages": [], "max_tokens": 1}
    assert problem("anthropic", body) is None
    sent = wire.to_wire(json.dumps(args))
    assert list(json.loads(sent)) == wire.schema.get("required", [])
    assert json.loads(wire.from_wire(sent)) == args


async def test_a_base_url_keeps_its_query(chat_with, api):
    chat = chat_with(api, [Answer("Hi.")], url=lambda url: f"{url}?api-version=2026-01-01")
    assert ((await chat.next()).message.text, chat.sent.query) == ("Hi.", "api-version=2026-01-01")


@pytest.mark.parametrize(
    ("text", "reply", "reasoning"),
    [
        ("<think>On hold?</think>\n\nDelivered.", "Delivered.", "On hold?"),
        ("On hold?\n</think>\nDelivered.", "Delivered.", "On hold?"),
        ("<think>On hold? I was cut", "", "On hold? I was cut"),
        ("One. <THINKING>a</THINKING> Two. <think>b", "One.\n\nTwo.", "a\n\nb"),
        ("[THINK]a[/THINK]Delivered.", "Delivered.", "a"),
        ("<think>\n\n</think>\n\nDelivered.", "Delivered.", ""),
        (" Use a <think> tag, as in `<think>` and `</think>`. ", None, ""),
    ],
)
def test_reasoning_is_set_apart_from_the_reply(text, reply, reasoning):
    assert split_reasoning(text) == (text if reply is None else reply, reasoning)


async def test_think_tags_are_reasoning_in_each_api(chat_with, api, stream):
    written = "<think>On hold?</think>Delivered."
    chat = chat_with(api, [Answer(written), Answer("Bye.")], stream=stream)
    message = (await chat.next()).message
    assert (message.text, message.reasoning) == ("Delivered.", "On hold?")
    await chat.next()
    assert chat.sent.entries[1] == ("assistant", written if api == "openai" else "Delivered.")
