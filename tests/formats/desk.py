"""A two-ticket suite, and logs of agents on it."""

import json
from pathlib import Path

LOGS = Path(__file__).parent / "logs"
PROMPT = "My parcel for ticket T-1 is late."
_TOOLS = '''
def get_ticket(state, id: str):
    """Read a ticket."""
    return state["tickets"][id]

def set_status(state, id: str, status: str):
    """Set a ticket's status."""
    state["tickets"][id]["status"] = status
    return "ok"
'''


def call(tool, **args):
    return {"tool": tool, "args": args}


GOOD = [call("get_ticket", id="T-1"), call("set_status", id="T-1", status="on_hold")]
BAD = [call("get_ticket", id="T-1"), call("set_status", id="T-1", status="closed")]


def write_suite(name="suite.yaml", **task):
    Path("tools.py").write_text(_TOOLS)
    state = {"tickets": {"T-1": {"status": "open"}, "T-2": {"status": "open"}}}
    tasks = [{"id": "0", "prompt": PROMPT, "reference": GOOD, **task}]
    environment = {"kind": "python", "tools": "tools.py", "state": state}
    suite = {"name": "desk", "environment": environment, "tools": {"get_ticket": {"effect": "read"}}}
    Path(name).write_text(json.dumps({**suite, "tasks": tasks}))
    return name


def record(cli, moves, *options, **task):
    """A run called `desk` of a scripted agent."""
    Path("script.json").write_text(json.dumps({task.get("id", "0"): moves}))
    cli("run", write_suite(**task), "--model", "scripted/script.json", "--name", "desk", *options)


def tau_trial(moves, trial=0, task=0, reply="Done, José."):
    messages = [{"role": "system", "content": "Be careful."}, {"role": "user", "content": PROMPT}]
    for move in moves:
        function = {"name": move["tool"], "arguments": json.dumps(move["args"])}
        messages.append(
            {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": function}]}
        )
        messages.append({"role": "tool", "tool_call_id": "c", "content": "ok"})
    actions = [{"name": move["tool"], "kwargs": move["args"]} for move in GOOD]
    info = {"task": {"actions": actions, "outputs": [], "instruction": "Ask."}, "reward_info": {"info": {}}}
    messages.append({"role": "assistant", "content": reply})
    return {"task_id": task, "reward": float(moves == GOOD), "info": info, "traj": messages, "trial": trial}


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write(name, content):
    content = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def tau2_results():
    def simulation(trial, reason, reward):
        asked = {"id": "a", "name": "set_status", "arguments": {"id": "T-1", "status": "closed"}}
        messages = [
            {"role": "user", "content": PROMPT},
            {"role": "user", "tool_calls": [{"id": "u", "name": "check_phone", "arguments": {}}]},
            {"role": "tool", "id": "u", "content": "no signal", "requestor": "user"},
            {
                "role": "assistant",
                "tool_calls": [asked],
                "usage": {"prompt_tokens": 7, "completion_tokens": 2},
            },
            {"role": "tool", "id": "a", "content": "ok", "requestor": "assistant", "error": False},
        ]
        ending = {"termination_reason": reason, "reward_info": reward, "start_time": "2026-01-05T10:00:00"}
        return {"task_id": "0", "trial": trial, "messages": messages, **ending}

    failed = {
        "reward": 0.0,
        "reward_basis": ["DB", "COMMUNICATE"],
        "db_check": {"db_match": False},
        "communicate_checks": [{"info": "on hold", "met": False}],
        "action_checks": [{"action": {"name": "get_ticket", "arguments": {}}, "action_match": False}],
    }
    criteria = {
        "actions": [{"name": "get_ticket", "arguments": {"id": "T-1"}}],
        "communicate_info": ["on hold"],
    }
    return {
        "info": {
            "agent_info": {"llm": "scripted"},
            "environment_info": {"domain_name": "desk", "policy": "Care."},
        },
        "tasks": [{"id": "0", "user_scenario": {"instructions": "Ask."}, "evaluation_criteria": criteria}],
        "simulations": [
            simulation(0, "user_stop", failed),
            simulation(1, "agent_stop", {"reward": 1.0}),
            simulation(2, "max_steps", {"reward": 0.0}),
            simulation(3, "infrastructure_error", None),
        ],
    }
