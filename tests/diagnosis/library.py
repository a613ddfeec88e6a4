"""A small lending library, unlike any system that the analyses were developed on."""

import asyncio
import json

TOOLS = '''
def get_member(state, member: str):
    """A member, with the ids of their loans."""
    return state["members"][member]

def get_loan(state, loan: str):
    """One loan."""
    return state["loans"][loan]

def find_branches(state):
    """Every branch."""
    return list(state["branches"].values())

def renew(state, loan: str, weeks: int):
    """Renew a loan that is still out."""
    if state["loans"][loan]["phase"] != "out":
        raise ValueError("only a loan that is out can be renewed")
    state["loans"][loan]["weeks"] = weeks

def book_drop_off(state, loan: str, branch: str):
    """Book a loan's return at a branch."""
    state["loans"][loan].update(phase="coming back", branch=branch)

def charge(state, member: str, fee: int):
    """Charge a fee."""
    state["members"][member]["owed"] += fee
'''
STATE = {
    "members": {"M-1": {"id": "M-1", "loans": ["L-11", "L-12", "L-13"], "owed": 0}},
    "loans": {
        key: {"id": key, "title": title, "phase": "out", "weeks": 3, "branch": None}
        for key, title in (("L-11", "Middlemarch"), ("L-12", "Persuasion"), ("L-13", "Dracula"))
    },
    "branches": {key: {"id": key, "name": name} for key, name in (("B-21", "Harbour"), ("B-22", "Hillside"))},
}


def call(tool, **args):
    return {"tool": tool, "args": args}


def say(text):
    return {"say": text}


MEMBER, BRANCHES = call("get_member", member="M-1"), call("find_branches")
LOAN = call("get_loan", loan="L-12")
RENEW, DROP_OFF = call("renew", loan="L-12", weeks=6), call("book_drop_off", loan="L-12", branch="B-22")


def write_suite(folder, **task):
    suite = {
        "name": "library",
        "system": "You work at a library's desk.",
        "environment": {"kind": "python", "tools": "tools.py", "state": STATE},
        "tools": {name: {"effect": "read"} for name in ("get_member", "get_loan", "find_branches")},
        "tasks": [{"id": "t", "prompt": "I am M-1. Please see to my books.", **task}],
    }
    (folder / "tools.py").write_text(TOOLS)
    (folder / "suite.yaml").write_text(json.dumps(suite))


def record(cli, folder, *repeats, flags=(), **task):
    """One repeat for each script. Returns the report."""
    write_suite(folder, **task)
    (folder / "script.json").write_text(json.dumps({"t": {"repeats": repeats}}))
    return cli.json("run", "suite.yaml", "--model", "scripted/script.json", "--repeats", len(repeats), *flags)


async def record_async(*args, **task):
    """A command runs an event loop of its own."""
    return await asyncio.to_thread(record, *args, **task)
