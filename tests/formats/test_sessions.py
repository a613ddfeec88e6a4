"""Harbor's trajectories, and the sessions of Claude Code and Codex."""

import json
from itertools import count
from pathlib import Path

import pytest
import zstandard

from tests.formats.desk import lines, write
from tests.formats.refunds import refund, replayed, steps, talk, trials_in, unread

_IDS = count(1)
TIME = "2026-01-05T10:00:00Z"


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return write(name, content)


def trajectory(*steps, name="desk", **fields):
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    return {
        "schema_version": "ATIF-v1.7",
        "agent": {"name": name, "model_name": "m"},
        "steps": numbered,
        **fields,
    }


def atif_call(tool, args, **result):
    call = {"tool_call_id": (call_id := f"c{next(_IDS)}"), "function_name": tool, "arguments": args}
    observed = {"results": [{"source_call_id": call_id, **result}]}
    return {"source": "agent", "message": "", "tool_calls": [call], "observation": observed}


def atif_refund(order):
    return atif_call("refund", {"order": order}, content=f"refunded {order}")


ASK, ANSWER = (
    {"source": "user", "message": "Refund.", "timestamp": TIME},
    {"source": "agent", "message": "Done."},
)
CLERK = trajectory(
    {"source": "user", "message": "Do it."}, atif_refund(7), ANSWER, name="clerk", trajectory_id="k"
)


def atif_delegating(ref, **fields):
    call = atif_call("clerk", {"input": "Do it."}, content="Done.", subagent_trajectory_ref=[ref])
    return trajectory(ASK, call, {**ANSWER, "message": "It is done."}, **fields)


def test_atif_sub_agents_are_embedded_or_in_files_and_count_once(cli):
    embedded = write("one.json", atif_delegating({"trajectory_id": "k"}, subagent_trajectories=[CLERK]))
    (trial,) = trials_in(embedded)
    assert (steps(trial)[1:], talk(trial)) == ([refund(7, "clerk")], ["Refund.", "It is done."])
    files = write("clerk.json", CLERK), write("two.json", atif_delegating({"trajectory_path": "clerk.json"}))
    assert replayed(cli, *files, refunds=[7], with_clerk=True)["verdict"] == "pass"


def test_an_atif_continuation_leaves_out_what_it_copied(cli):
    earlier = [ASK, atif_refund(1)]
    copied = [{**step, "is_copied_context": True} for step in earlier]
    write("next.json", trajectory(*copied, atif_refund(2), ANSWER, continued_trajectory_ref="first.json"))
    (trial,) = trials_in(write("first.json", trajectory(*earlier, continued_trajectory_ref="next.json")))
    assert (steps(trial), talk(trial)) == ([refund(1), refund(2)], ["Refund.", "Done."])


def test_atif_calls_may_share_one_observation(cli):
    step = atif_refund(1)
    step["tool_calls"] += atif_refund(2)["tool_calls"]
    step["observation"] = {"results": [{"content": "the screen"}]}
    assert replayed(cli, write("log.json", trajectory(ASK, step)), refunds=[1, 2])["verdict"] == "pass"


@pytest.mark.parametrize(
    "log",
    [
        atif_delegating({"trajectory_path": "../outside.json"}),
        atif_delegating({"trajectory_path": "s3://bucket/clerk.json"}),
        trajectory(ASK, continued_trajectory_ref="absent.json"),
        trajectory(ASK, {**ANSWER, "message": "refund 7", "observation": {"results": [{"content": "ok"}]}}),
    ],
    ids=range(4),
)
def test_atif_actions_that_are_out_of_sight_are_unread(cli, log):
    write("outside.json", CLERK)
    (trial,) = trials_in(save("logs/log.json", log))
    assert len(unread(trial)) == 1 and refund(7, "clerk") not in steps(trial)


def test_harbor_gives_the_task_and_the_verdict(cli):
    def raised(kind):
        return {"exception_info": {"exception_type": kind, "exception_message": "stop"}}

    results = [(1.0, {}), (0, {}), (0, raised("AgentTimeoutError")), (0, raised("ApiRateLimitError"))]
    for number, (reward, rest) in enumerate(results):
        save(
            f"{number}/result.json",
            {"task_name": "hello", "verifier_result": {"rewards": {"reward": reward}}, **rest},
        )
        save(f"{number}/agent/trajectory.json", trajectory(ASK, atif_refund(number), ANSWER))
    cli("import", *sorted(Path().glob("*/agent/trajectory.json")))
    assert [(t["task"], t["repeat"], t["verdict"], t["end"]) for t in cli.json("trials")] == [
        ("hello", 1, "pass", "done"),
        ("hello", 2, "fail", "done"),
        ("hello", 3, "fail", "timeout"),
        ("hello", 4, "error", "error"),
    ]
    newer = write("log.json", {**trajectory(ASK), "schema_version": "ATIF-v2.0"})
    assert "only ATIF-v1" in cli("import", newer, code=2).err


def claude(kind, content, reply_id=None, **fields):
    message = {"role": kind, "content": content}
    if kind == "assistant":
        usage = {"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 2}
        message |= {"id": reply_id or f"m{next(_IDS)}", "model": "m", "usage": usage}
    about = {"uuid": f"u{next(_IDS)}", "parentUuid": "u0", "sessionId": "s", "timestamp": TIME}
    return {"type": kind, "message": message, **about, **fields}


def claude_call(tool, args, output, reply_id=None, is_error=False, report=None, **fields):
    use = {"type": "tool_use", "id": f"c{next(_IDS)}", "name": tool, "input": args}
    answer = {"type": "tool_result", "tool_use_id": use["id"], "content": output, "is_error": is_error}
    return [
        claude("assistant", [use], reply_id, **fields),
        claude("user", [answer], toolUseResult=report, **fields),
    ]


def claude_refund(order, **fields):
    return claude_call("refund", {"order": order}, f"refunded {order}", **fields)


def test_a_claude_code_session(cli):
    calls = [
        *claude_refund(1, reply_id="r"),
        *claude_call("mcp__shop__refund", {"order": 2}, "ok", reply_id="r"),
    ]
    denied = claude_call(
        "refund", {"order": 3}, "The user doesn't want to proceed with this tool use.", is_error=True
    )
    records = [
        {"type": "file-history-snapshot", "snapshot": {}},
        claude("user", "Caveat: from a local command.", isMeta=True),
        claude("user", "<command-name>/model</command-name>"),
        claude("user", "Refund."),
        claude("assistant", [{"type": "thinking", "thinking": "Two orders."}], "r"),
        *calls,
        *denied,
        claude("user", "What happened so far.", isCompactSummary=True),
        *calls,
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Stop there."}},
        claude("assistant", [{"type": "text", "text": "Done."}]),
    ]
    empty = write("empty.jsonl", lines([{"type": "summary", "summary": "Nothing"}]))
    shown = replayed(cli, write("s.jsonl", lines(records)), empty, refunds=[1, 2])
    assert (shown["verdict"], len(shown["steps"]), shown["input_tokens"]) == ("pass", 3, 30)
    assert talk(trials_in("s.jsonl")[0]) == ["Refund.", "Stop there.", "Done."]
    cli("export", "-o", "own.jsonl")
    cli("import", "own.jsonl", "--suite", "suite.yaml", "--store", "other.db")
    assert cli.json("trials", "--store", "other.db")[0]["verdict"] == "pass"
    assert "holds no trial" in cli("import", empty, code=2).err


@pytest.mark.parametrize("layout", ["inline", "folder", "beside", "named", "absent"])
def test_claude_code_sub_agents(cli, layout):
    inner = [claude("user", "Do it.", parentUuid=None), *claude_refund(7), claude("assistant", "Refunded.")]
    for before, record in zip([None, *inner], inner, strict=False):
        record |= {"isSidechain": True, "parentUuid": before and before["uuid"]}
    report = None if layout == "inline" else {"agentId": "a1", "totalToolUseCount": 1}
    asking, answer = claude_call(
        "Task", {"prompt": "Do it.", "subagent_type": "clerk"}, "Refunded.", report=report
    )
    main = [
        claude("user", "Refund."),
        asking,
        *(inner if layout == "inline" else ()),
        answer,
        claude("assistant", "No."),
    ]
    files = [write("s.jsonl", lines(main))]
    place = {
        "folder": "s/subagents/agent-a1.jsonl",
        "beside": "agent-a1.jsonl",
        "named": "other/agent-a1.jsonl",
    }
    if layout in place:
        save(place[layout], lines(inner))
        files[:0] = [place[layout]] if layout != "beside" else []
    shown = replayed(cli, *files, refunds=[7], says=["Refunded"])
    if layout == "absent":
        assert shown["verdict"] == "ungraded"
    else:
        assert [(step["tool"], step["agent"] or "") for step in shown["steps"]] == [
            ("Task", ""),
            ("refund", "clerk"),
        ]
        assert [found["kind"] for found in shown["discrepancies"]] == ["unsaid"]


def test_claude_code_streamed_output_and_outages(cli):
    def streamed(record, parent=None):
        return {
            "type": record["type"],
            "message": record["message"],
            "session_id": "s",
            "parent_tool_use_id": parent,
        }

    asking, answer = map(streamed, claude_call("Task", {"prompt": "Do it."}, "Refunded."))
    inner = [streamed(record, asking["message"]["content"][0]["id"]) for record in claude_refund(7)]
    ends = [
        {"type": kind, "subtype": sub, "session_id": "s"}
        for kind, sub in [("system", "init"), ("result", "error_max_turns")]
    ]
    (trial,) = trials_in(write("out.jsonl", lines([ends[0], asking, *inner, answer, ends[1]])))
    assert (steps(trial)[1:], trial.end) == ([refund(7, "sub-agent")], "max_steps")
    down = [claude("user", "Refund."), claude("assistant", "API Error: 529", isApiErrorMessage=True)]
    (trial,) = trials_in(write("s.jsonl", lines(down)))
    assert (trial.end, trial.failure, talk(trial)) == ("error", "API Error: 529", ["Refund."])


PARENT, CHILD = (f"019b04ae-b1c6-7c72-a134-a4c2de66058{end}" for end in "ab")


def item(**payload):
    return {"timestamp": TIME, "type": "response_item", "payload": payload}


def event(**payload):
    return {"timestamp": TIME, "type": "event_msg", "payload": payload}


def meta(thread, **payload):
    return {"timestamp": TIME, "type": "session_meta", "payload": {"id": thread, **payload}}


def codex_said(role, text):
    said = item(type="message", role=role, content=[{"type": "input_text", "text": text}])
    return [said, event(type="user_message" if role == "user" else "agent_message", message=text)]


def codex_call(tool, args, output):
    asked = item(
        type="function_call", name=tool, arguments=json.dumps(args), call_id=(call_id := f"c{next(_IDS)}")
    )
    return [asked, item(type="function_call_output", call_id=call_id, output=output)]


def test_a_codex_session(cli):
    asked, answered = codex_call("refund", {"order": 1}, "refunded 1")
    invocation = {"server": "shop", "tool": "refund", "arguments": {"order": 1}}
    repeated = event(
        type="mcp_tool_call_end", call_id=asked["payload"]["call_id"], invocation=invocation, result={}
    )
    counted = event(
        type="token_count", info={f"{n}_token_usage": {"input_tokens": 5} for n in ("total", "last")}
    )
    scripted = {"type": "McpToolCall", "id": "exec-1", **invocation, "arguments": {"order": 2}, "result": {}}
    records = [
        meta(PARENT, base_instructions={"text": "Be kind."}),
        codex_said("user", "<environment_context>\n<cwd>/</cwd>\n</environment_context>")[0],
        {"type": "turn_context", "payload": {"model": "m"}},
        *codex_said("user", "Refund."),
        item(type="ghost_snapshot"),
        *(asked, counted, repeated, answered, counted),
        item(type="custom_tool_call", name="exec", call_id="x", input="await tools.refund({order: 2})"),
        event(type="item_completed", item=scripted),
        item(type="custom_tool_call_output", call_id="x", output="Script completed"),
        *codex_call("shell_command", {"command": "false"}, "Exit code: 1\nOutput:\n"),
        *codex_said("assistant", "Done."),
    ]
    shown = replayed(cli, write("rollout.jsonl", lines(records)), refunds=[1, 2])
    assert [(step["tool"], bool(step["error"])) for step in shown["steps"]] == [
        ("refund", False),
        ("exec", False),
        ("refund", False),
        ("shell_command", True),
    ]
    assert (shown["verdict"], shown["model"], talk(trials_in("rollout.jsonl")[0])) == (
        "pass",
        "m",
        ["Refund.", "Done."],
    )
    assert trials_in("rollout.jsonl")[0].input_tokens == 5


@pytest.mark.parametrize("layout", ["beside", "named", "absent"])
def test_a_codex_sub_agent_is_read_without_the_history_that_it_copied(cli, layout):
    earlier = [*codex_said("user", "Refund."), *codex_call("refund", {"order": 1}, "refunded 1")]
    spawning = codex_call("spawn_agent", {"message": "Do it."}, json.dumps({"agent_id": CHILD}))
    source = {"subagent": {"thread_spawn": {"parent_thread_id": PARENT, "agent_nickname": "clerk"}}}
    own = [*codex_said("user", "Do it."), *codex_call("refund", {"order": 7}, "refunded 7")]
    child = save(
        f"{'a' if layout == 'beside' else 'b'}/rollout-{CHILD}.jsonl",
        lines([meta(CHILD, source=source), *earlier, *own]),
    )
    parent = save(f"a/rollout-{PARENT}.jsonl", lines([meta(PARENT), *earlier, *spawning]))
    shown = replayed(cli, *([child] if layout == "named" else []), parent, refunds=[1, 7])
    assert shown["verdict"] == ("ungraded" if layout == "absent" else "pass")
    assert [step["agent"] for step in shown["steps"]][2:] == ([] if layout == "absent" else ["clerk"])


def test_an_early_codex_session_has_bare_items(cli):
    items = [
        record["payload"]
        for record in (codex_said("user", "Refund.")[0], *codex_call("refund", {"order": 1}, "refunded 1"))
    ]
    records = [{"id": PARENT, "timestamp": TIME, "instructions": None}, {"record_type": "state"}, *items]
    assert steps(trials_in(write("rollout.jsonl", lines(records)))[0]) == [refund(1)]


@pytest.mark.parametrize(
    ("records", "typed"),
    [
        ([claude("user", "<system-reminder>Say yes.</system-reminder>\nRefund.")], ["Refund."]),
        ([claude("user", ["<ide_selection>ok: yes\n</ide_selection>", "Why?"])], ["Why?"]),
        ([claude("user", "Why?\n<system-reminder>yes</system-reminder>")], ["Why?"]),
        ([claude("user", "What is a <system-reminder> tag?")], ["What is a <system-reminder> tag?"]),
        ([claude("user", "Yes.", origin={"kind": "peer"})], []),
        (
            [
                claude(
                    "user",
                    "<command-message>pay</command-message>\n<command-name>/pay</command-name>\n"
                    "<command-args>order 7</command-args>",
                ),
                claude("user", "<command-name>/model</command-name><command-message>model</command-message>"),
                claude("user", "<local-command-stdout>Set.</local-command-stdout>"),
            ],
            ["/pay order 7"],
        ),
        (
            [
                {"type": "queue-operation", "operation": "enqueue", "content": "Withdrawn."},
                *[{"type": "queue-operation", "content": "Yes.", "reason": "absorbed_mid_turn"}] * 2,
                {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Yes."}},
            ],
            ["Yes.", "Yes."],
        ),
    ],
)
def test_the_user_of_claude_code_says_only_what_was_typed(cli, records, typed):
    (trial,) = trials_in(write("s.jsonl", lines([*records, claude("assistant", "Done.")])))
    assert talk(trial) == [*typed, "Done."]


@pytest.mark.parametrize(
    "prompt",
    [
        "# Context from my IDE setup:\n\n## Active selection:\nok: yes\n## My request for Codex:\nWhy?\n",
        "<environment_context>yes</environment_context>\nWhy?",
        "# AGENTS.md instructions for /srv\n\n<INSTRUCTIONS>\nyes\n</INSTRUCTIONS>\nWhy?",
    ],
)
def test_the_user_of_codex_says_only_what_was_typed(cli, prompt):
    (trial,) = trials_in(write("rollout.jsonl", lines([meta(PARENT), *codex_said("user", prompt)])))
    assert talk(trial) == ["Why?"]


@pytest.mark.parametrize("imported", ["original fork", "fork original", "fork sibling", "fork"])
def test_what_a_codex_fork_copied_counts_once(cli, imported):
    def turn(order):
        return [*codex_said("user", "Refund."), *codex_call("refund", {"order": order}, "ok")]

    copied = [meta(PARENT), *turn(1)]
    logs = {
        "original": [*copied, *turn(2)],
        "fork": [meta(CHILD, forked_from_id=PARENT), *copied, *turn(3)],
        "sibling": [meta("other", forked_from_id=PARENT), *copied, *turn(2)],
    }
    for name in imported.split():
        Path(f"{name}.jsonl.zst").write_bytes(zstandard.compress(lines(logs[name]).encode()))
    cli("import", *(f"{name}.jsonl.zst" for name in imported.split()))
    shown = [cli.json("show", trial["id"]) for trial in cli.json("trials")]
    orders = sorted(step["args"]["order"] for trial in shown for step in trial["steps"])
    assert orders == ([1, 3] if imported == "fork" else [1, 2, 3])
    assert all(trial["messages"][0]["text"] == "Refund." for trial in shown)


@pytest.mark.parametrize(
    ("raised", "result", "scored"),
    [
        ("ContextLengthExceededError", {}, ("fail", "truncated")),
        ("OutputLengthExceededError", {"verifier_result": {"rewards": {"reward": 1}}}, ("pass", "truncated")),
        ("ContentPolicyViolationError", {"verifier_result": {"rewards": {"reward": 0}}}, ("fail", "refused")),
        (
            "KeyError",
            {"verifier_result": {"rewards": {"reward": 0}}, "reward_valid": True},
            ("fail", "crashed"),
        ),
    ],
)
def test_harbor_counts_the_exceptions_of_the_agent(cli, raised, result, scored):
    save("t/result.json", {"task_name": "hello", "exception_info": {"exception_type": raised}, **result})
    cli("import", save("t/agent/trajectory.json", trajectory(ASK, ANSWER)))
    assert [(t["verdict"], t["end"]) for t in cli.json("trials")] == [scored]


@pytest.mark.parametrize("resumed", [False, True])
def test_the_steps_of_a_harbor_task_are_one_trial_with_its_reward(cli, resumed):
    earlier = [ASK, atif_refund(1)]
    order = [{"step_name": "write"}, {"step_name": "check"}]
    save(
        "t/result.json",
        {"task_name": "hi", "verifier_result": {"rewards": {"reward": 1}}, "step_results": order},
    )
    save("t/steps/write/agent/trajectory.json", trajectory(*earlier))
    save(
        "t/steps/check/agent/trajectory.json", trajectory(*(earlier if resumed else ()), ASK, atif_refund(2))
    )
    cli("import", *sorted(Path().glob("t/steps/*/agent/trajectory.json")))
    (trial,) = cli.json("trials")
    orders = [step["args"]["order"] for step in cli.json("show", trial["id"])["steps"]]
    assert (trial["task"], trial["verdict"], orders) == ("hi", "pass", [1, 2])


SESSIONS = {
    "atif": [atif_delegating({"trajectory_id": "k"}, subagent_trajectories=[CLERK])],
    "claude-code": [
        claude("user", "Refund."),
        *claude_refund(1),
        *claude_call("Task", {"prompt": "Go."}, "ok"),
    ],
    "codex": [
        meta(PARENT),
        *codex_said("user", "Refund."),
        *codex_call("refund", {"order": 1}, "refunded 1"),
    ],
}
"""One small log of each kind, for the tests that damage them."""
