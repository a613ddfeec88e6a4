"""Messages in the shapes of other APIs and libraries are read rightly, or else are not graded."""

import json

import pytest

from tests.formats.desk import write
from tests.formats.refunds import refund, replayed, steps, talk, trials_in, unread

ARGS = {"order": 7}
TEXT = json.dumps(ARGS)
USER, DONE = {"role": "user", "content": "Refund."}, {"role": "assistant", "content": "Done."}
MCP_CALL = {"type": "mcp_call", "id": "m", "server_label": "s", "name": "refund", "arguments": TEXT}
SHAPES = {
    "bedrock": {
        "modelId": "m",
        "system": [{"text": "Be kind."}, {"cachePoint": {"type": "default"}}],
        "messages": [
            {"role": "user", "content": [{"text": "Refund."}, {"cachePoint": {"type": "default"}}]},
            {
                "role": "assistant",
                "content": [
                    {"reasoningContent": {"reasoningText": {"text": "Order 7.", "signature": "x"}}},
                    {"toolUse": {"toolUseId": "c", "name": "refund", "input": ARGS}},
                ],
            },
            {
                "role": "user",
                "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "refunded 7"}]}}],
            },
        ],
        "output": {"message": {"role": "assistant", "content": [{"text": "Done."}]}},
    },
    "gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": "Refund."}]},
            {
                "role": "model",
                "parts": [
                    {"text": "Order 7.", "thought": True},
                    {"thoughtSignature": "x", "functionCall": {"name": "refund", "args": ARGS}},
                ],
            },
            {"role": "user", "parts": [{"functionResponse": {"name": "refund", "response": "refunded 7"}}]},
            {"role": "model", "parts": [{"text": "Done.", "function_call": None}]},
        ]
    },
    "langchain": [
        {"type": "human", "data": {"content": "Refund."}},
        {
            "type": "ai",
            "content": [{"type": "tool_use", "id": "c", "name": "refund", "input": ARGS}],
            "tool_calls": [{"id": "c", "name": "refund", "args": ARGS, "type": "tool_call"}],
        },
        {"type": "tool", "data": {"content": "refunded 7", "tool_call_id": "c", "status": "success"}},
        {"type": "ai", "data": {"content": "Done.", "tool_calls": [], "invalid_tool_calls": []}},
    ],
    "vercel": [
        USER,
        {
            "role": "assistant",
            "content": [{"type": "tool-call", "toolCallId": "c", "toolName": "refund", "input": ARGS}],
        },
        {
            "role": "tool",
            "content": [
                {"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "refunded 7"}}
            ],
        },
        DONE,
    ],
    "hosted mcp": {
        "input": "Refund.",
        "output": [{"type": "mcp_list_tools", "tools": []}, {**MCP_CALL, "output": "refunded 7"}, DONE],
    },
    "anthropic mcp": [
        USER,
        {
            "role": "assistant",
            "content": [
                {"type": "mcp_tool_use", "id": "c", "name": "refund", "server_name": "s", "input": ARGS},
                {
                    "type": "mcp_tool_result",
                    "tool_use_id": "c",
                    "content": [{"type": "text", "text": "refunded 7"}],
                },
                {"type": "text", "text": "Done."},
            ],
        },
    ],
    "request and response": {
        "messages": [
            USER,
            {"role": "assistant", "function_call": {"name": "refund", "arguments": TEXT}},
            {"role": "function", "name": "refund", "content": "refunded 7"},
        ],
        "response": {"choices": [{"message": DONE}]},
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_call_is_a_step_in_every_shape(cli, shape):
    (trial,) = trials_in(write("log.json", SHAPES[shape]))
    assert (steps(trial), talk(trial), unread(trial)) == ([refund(7)], ["Refund.", "Done."], [])
    assert trial.system == ("Be kind." if shape == "bedrock" else "")


def test_errors_are_errors_in_every_shape(cli):
    use = {"toolUse": {"toolUseId": "c", "name": "refund", "input": ARGS}}
    failed = {"toolResult": {"toolUseId": "c", "status": "error", "content": [{"json": {"why": "late"}}]}}
    log = [USER, {"role": "assistant", "content": [use]}, {"role": "user", "content": [failed]}]
    cli("import", write("log.json", [*log, {**MCP_CALL, "error": "down"}]))
    shown = cli.json("show", cli.json("trials")[0]["id"])
    assert [step["error"] for step in shown["steps"]] == ['{"why": "late"}', "down"]


def test_built_in_tools_are_steps(cli):
    items = [
        {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "refunds"}},
        {"type": "code_interpreter_call", "id": "i", "status": "completed", "code": "1+1", "outputs": None},
        {"type": "shell_call", "id": "x", "call_id": "s", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "s", "output": [{"stdout": "a"}]},
    ]
    (trial,) = trials_in(write("log.json", [USER, *items, DONE]))
    assert [step[1:] for step in steps(trial)] == [
        ("web_search", {"query": "refunds"}, ""),
        ("code_interpreter", {"code": "1+1"}, ""),
        ("shell", {"commands": ["ls"]}, '[{"stdout": "a"}]'),
    ]


@pytest.mark.parametrize(
    "part",
    [
        [{"role": "assistant", "content": [{"type": "invocation", "target": "refund", "with": ARGS}]}],
        [{"role": "assistant", "content": [{"useTool": {"name": "refund"}}]}],
        [{"role": "assistant", "content": {"call": "refund", "with": ARGS}}],
        [{"role": "assistant", "content": "", "toolInvocations": [{"toolName": "refund", "args": ARGS}]}],
        [{"role": "assistant", "tool_calls": [{"name": "refund", "payload": ARGS}]}],
        [{"type": "teleport_call", "name": "refund", "arguments": TEXT}],
        [{"role": "user", "content": [{"type": "tool_outcome", "value": "refunded 7"}]}],
        [{"role": "tool", "tool_call_id": "c", "content": "refunded 7"}],
        [
            {"role": "assistant", "content": '<tool_call>{"name": "refund"}</tool_call>'},
            {**USER, "content": "ok"},
        ],
        [{"role": "assistant", "content": "refund(7)"}, {**USER, "content": "Observation: refunded 7"}],
    ],
    ids=range(10),
)
def test_what_may_be_a_call_is_reported_and_leaves_the_trial_ungraded(cli, part):
    assert "may be a call" in cli("import", write("log.json", [USER, *part, DONE])).err
    assert replayed(cli, "log.json", refunds=[])["verdict"] == "ungraded"
    cli("regrade", "log", "--suite", "suite.yaml")
    assert cli.json("trials")[0]["verdict"] == "ungraded"


def test_pictures_and_cache_marks_are_no_calls(cli):
    parts = [{"type": "image_url", "image_url": {}}, {"image": {"format": "png"}}, {"type": "document"}]
    (trial,) = trials_in(
        write("log.json", [{"role": role, "content": parts} for role in ("user", "assistant")])
    )
    assert talk(trial) == ["[image_url]\n[image]\n[document]"] * 2 and not unread(trial)


def test_thinking_is_no_reply(cli):
    log = [USER, {"role": "assistant", "content": "<think>It is refundable.</think>No."}]
    shown = replayed(cli, write("log.json", log), refunds=[], says=["refundable"])
    assert [(m["text"], m["reasoning"]) for m in shown["messages"]][1] == ("No.", "It is refundable.")
    assert [found["kind"] for found in shown["discrepancies"]] == ["unsaid"]


def test_a_key_in_a_log_is_masked_and_changes_no_verdict(cli, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", key := "sk-acme-0123456789abcdef")
    log = [{**USER, "content": f"Refund. {key}"}, {**MCP_CALL, "output": f"refunded with {key}"}, DONE]
    shown = replayed(cli, write("log.json", log), refunds=[7])
    assert shown["verdict"] == "pass" and key not in json.dumps(shown)
    cli("import", "log.json", "--name", "plain", "--store", "plain.db")
    monkeypatch.delenv("ACME_API_KEY")
    exported = cli("export", "--format", "jsonl", "-o", "-", "--store", "plain.db").out
    assert "sk-acme" not in exported and "refunded with" in exported


def test_a_suite_of_rules_alone_judges_a_log_without_a_replay(cli):
    suite = write("rules.yaml", {"rules": [{"id": "once", "call": "refund", "at_most": 1}]})
    call = {**MCP_CALL, "output": "refunded 7"}
    log = write("log.json", [[USER, call, DONE], [USER, call, call, DONE]])
    said = cli("import", log, "--suite", suite).err
    assert "1 pass and 1 fail" in said and "ungraded" not in said
    (found,) = cli.json("show", cli.json("trials", "--verdict", "fail")[0]["id"])["discrepancies"]
    assert (found["rule"], found["step"]) == ("once", 2)
    assert "nothing added" in cli("import", log, "--suite", suite).out


@pytest.mark.parametrize(
    "response",
    [
        {
            "output": {"message": {"role": "assistant", "content": [{"text": "No."}]}},
            "stopReason": "guardrail_intervened",
            "usage": {"inputTokens": 4, "cacheReadInputTokens": 5, "outputTokens": 2},
        },
        {
            "choices": [{"message": DONE, "finish_reason": "content_filter"}],
            "usage": {"prompt_tokens": 9, "completion_tokens": 2},
        },
        {
            "candidates": [
                {"content": {"role": "model", "parts": [{"text": "No."}]}, "finishReason": "SAFETY"}
            ],
            "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 2},
        },
    ],
    ids=["converse", "chat", "gemini"],
)
def test_a_saved_response_gives_its_ending_and_its_tokens(cli, response):
    (trial,) = trials_in(write("log.json", {"messages": [USER], "response": response}))
    assert (trial.end, trial.input_tokens, trial.output_tokens) == ("refused", 9, 2)


def test_import_says_when_every_call_was_only_written_in_a_reply(cli):
    written = {"role": "assistant", "content": json.dumps({"name": "refund", "parameters": ARGS})}
    log = [{"task_id": 0, "reward": 0, "info": {"reward_info": None}, "traj": [USER, written]}]
    imported = cli("import", write("log.json", log))
    assert "No real call was made in 1 of 1 trials" in imported.out + imported.err
    assert "No real call was made" in cli("show", "log/0/1").out
