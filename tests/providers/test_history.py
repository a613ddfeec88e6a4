from hypothesis import given
from hypothesis import strategies as st

from providers.history import sendable
from providers.protocol import Message, ToolCall
from providers.tool_names import WireNames
from tests.providers.wire_rules import problem

ids = st.sampled_from(["", "a", "b", "a.b", "call00001", "x" * 50])
texts = st.sampled_from(["", " ", "Hi", "\ud800"])
calls = st.builds(
    ToolCall, ids, st.text(max_size=3), st.sampled_from(["", "{}", "{", "[]", '{"a":"\ud800"}'])
)
messages = st.one_of(
    st.builds(Message, st.just("user"), texts),
    st.builds(Message, st.just("tool"), texts, call_id=ids),
    st.builds(Message, st.just("assistant"), texts, calls=st.lists(calls, max_size=3).map(tuple)),
)


def as_chat(message):
    written = [
        {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    return {
        "role": message.role,
        "content": message.text,
        "tool_calls": written,
        "tool_call_id": message.call_id,
    }


@given(st.lists(messages, max_size=8))
def test_any_conversation_becomes_a_valid_one_with_all_its_calls(conversation):
    sent = sendable(conversation, WireNames([]), "openai/m")
    assert problem("openai", {"messages": list(map(as_chat, sent))}) is None
    assert sum(len(said.calls) for said in sent) == sum(len(said.calls) for said in conversation)
    assert all(said.calls or said.text.strip() for said in sent)


@given(st.sets(st.text("a._/é", min_size=1, max_size=3) | st.text(min_size=60, max_size=70), max_size=12))
def test_tool_names_are_accepted_and_lead_back_to_their_tool(own):
    names = WireNames(own)
    assert all(names.from_wire(names.to_wire(name)) == name for name in own)
    tools = [{"name": names.to_wire(name)} for name in own] + [{"name": "one_more"}]
    assert problem("openai", {"tools": tools, "messages": []}) is None
