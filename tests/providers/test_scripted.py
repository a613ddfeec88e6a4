from providers.protocol import Message, Request, ToolCall
from providers.scripted import ScriptedMove, ScriptedProvider

MOVES = [
    ScriptedMove(say="Looking."),
    ScriptedMove("get", {"id": 1}),
    ScriptedMove("set", {"a": 1, "b": 2}),
    ScriptedMove(say="Done."),
]


async def turn(provider, messages, **fields):
    """What the agent says and calls until it stops calling."""
    said = []
    while True:
        message = (await provider.complete(Request("", messages, task="t", **fields))).message
        messages += [message, *(Message("tool", "ok", call_id=call.id) for call in message.calls)]
        said.append((message.text, *(call.name for call in message.calls)))
        if not message.calls:
            return said


async def test_a_script_is_followed_one_call_a_reply():
    said = await turn(ScriptedProvider({"t": [MOVES]}), [Message("user", "Hi")])
    assert said == [("Looking.", "get"), ("", "set"), ("Done.",)]


async def test_in_a_conversation_each_say_waits_for_the_user():
    provider, messages = ScriptedProvider({"t": [MOVES]}, conversational={"t"}), [Message("user", "Hi")]
    assert await turn(provider, messages) == [("Looking.",)]
    assert await turn(provider, [*messages, Message("user", "Yes")]) == [("", "get"), ("", "set"), ("Done.",)]


async def test_repeats_take_the_variants_in_rotation():
    provider = ScriptedProvider({"t": [[ScriptedMove(say="a")], [ScriptedMove(say="b")]]})
    assert [await turn(provider, [], repeat=n) for n in (1, 2, 3)] == [[("a",)], [("b",)], [("a",)]]


async def test_a_task_without_a_script_does_nothing():
    assert await turn(ScriptedProvider({}), []) == [("",)]


async def test_a_fork_does_not_repeat_the_calls_that_it_inherited():
    calls = (
        ToolCall("a", "get", '{"id":1}'),
        ToolCall("b", "other", "{"),
        ToolCall("c", "set", '{"b":2,"a":1}'),
    )
    inherited = [Message("user", "Hi"), Message("assistant", calls=calls)]
    assert await turn(ScriptedProvider({"t": [MOVES]}), inherited, inherited=2) == [("Done.",)]
