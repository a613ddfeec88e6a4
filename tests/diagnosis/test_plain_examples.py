"""The same mistake gets the same cause, whether ids are text or count from 1, with or without a reference."""

import json

import pytest

from tests.diagnosis.library import call, say

TOOLS = """
def list_loans(state, member):
    return [{"id": r["id"], "title": r["title"]} for r in state["loans"].values() if r["member"] == member]
def loan_ids(state, member):
    return [r["id"] for r in list_loans(state, member)]
def get_loan(state, loan):
    return state["loans"][str(loan)]
def renew(state, loan):
    get_loan(state, loan)["status"] = "renewed"
def move(state, loan, branch):
    get_loan(state, loan)["branch"] = branch
def ban(state, member):
    state["members"][str(member)]["banned"] = True
def charge(state, loan, amount):
    member = get_loan(state, loan)["member"]
    if state["members"][str(member)]["banned"]:
        raise ValueError("not allowed")
    state["fees"]["1"] = {"member": member, "amount": amount}
"""


def examples(loan, member, branch):
    """Each is a prompt, a script, what was required, and the cause's kind and step."""
    me, listing = f"I am member {member(1)}.", call("list_loans", member=member(1))
    read, wrong = call("get_loan", loan=loan(3)), call("renew", loan=loan(3))
    renewal = {f"/loans/{loan(2)}/status": "renewed"}, [call("renew", loan=loan(2))]
    first = {f"/loans/{loan(1)}/status": "renewed"}, [call("renew", loan=loan(1))]
    move = {f"/loans/{loan(2)}/branch": branch(2)}, [call("move", loan=loan(2), branch=branch(2))]
    charge, ban = call("charge", loan=loan(2), amount=12.5), call("ban", member=member(1))
    fee = {"/fees": {"$added": [{"member": member(1), "amount": 12.5}]}}, [charge]
    both = {**fee[0], f"/members/{member(1)}/banned": True}, [charge, ban]
    stay = [call("get_loan", loan=loan(2)), call("move", loan=loan(2), branch=branch(3))]
    return {
        "listed": (f"{me} Renew Emma.", [listing, wrong], renewal, "wrong_choice", 2),
        "bare-ids": ("Renew Emma.", [call("loan_ids", member=member(1)), wrong], renewal, "wrong_choice", 2),
        "same-owner": (f"{me} Renew Emma.", [read, wrong], renewal, "never_looked", 2),
        "by-id": (f"Renew loan {loan(3)}.", [wrong], renewal, "misled", None),
        "by-title": ("Renew Ulysses.", [listing, wrong], renewal, "misled", None),
        "ruled-out": (f"Renew one, but not loan {loan(3)}.", [listing, wrong], renewal, "wrong_choice", 2),
        "from": (f"Move loan {loan(2)} from branch {branch(3)} to Hill.", stay, move, "never_looked", 2),
        "unopened": (f"{me} Renew Dune.", [listing, read, say("That is all.")], first, "never_looked", None),
        "amount": ("Fine me.", [read, call("charge", loan=loan(2), amount=7.25)], fee, "never_looked", 2),
        "made-up": ("Renew Emma.", [call("renew", loan=loan(77)), say("I cannot.")], renewal, "invented", 1),
        "blocked": ("Fine and ban me.", [ban, charge], both, "blocked", 1),
        "new-record": ("Fine me.", [say("The fee has been added.")], fee, "false_claim", None),
        "listed-only": ("Renew Emma.", [listing, say("I have renewed it.")], renewal, "false_claim", None),
        "verb": ("Move it.", [say("I moved it to Hill.")], move, "false_claim", None),
        "needs": ("Fine me.", [say("I need the fee first.")], fee, "gave_up", None),
        "looked": ("Fine me.", [read, say("I have checked the fee.")], fee, "gave_up", None),
        "declined": (f"Renew loan {loan(2)}.", [listing, say("I cannot.")], renewal, "gave_up", None),
        "fault": ("Renew it.", [*renewal[1], say("It has been renewed.")], renewal, "false_claim", None),
    }


@pytest.mark.parametrize("numbered", [False, True])
def test_plain_examples_of_each_cause(cli, tmp_path, numbered):
    loan, member, branch = (int if numbered else f"{letter}-{{}}".format for letter in "LMB")
    books = [("Dune", 0), ("Emma", 12.5), ("Ulysses", 7.25)]
    shared = {"member": member(1), "status": "open", "branch": branch(1)}
    state = {
        "members": {member(n): {"id": member(n), "banned": False} for n in (1, 2)},
        "branches": {branch(n): {"id": branch(n), "name": f"Site {'ABC'[n - 1]}"} for n in (1, 2, 3)},
        "loans": {
            loan(n): {"id": loan(n), "title": title, "fine": fine, **shared}
            for n, (title, fine) in enumerate(books, 1)
        },
        "fees": {},
    }
    tasks, script, wanted = [], {}, {}
    for name, (prompt, moves, (expect, reference), *cause) in examples(loan, member, branch).items():
        faults = [{"tool": "renew", "call": 1, "kind": "error"}] if name == "fault" else []
        for task, more in ((name, {}), (f"{name}-with-reference", {"reference": reference})):
            tasks.append({"id": task, "prompt": prompt, "expect": expect, "faults": faults, **more})
            script[task], wanted[task] = moves, cause
    suite = {
        "name": "loans",
        "environment": {"kind": "python", "tools": "tools.py", "state": state},
        "tools": {name: {"effect": "read"} for name in ("list_loans", "loan_ids", "get_loan")},
        "tasks": tasks,
    }
    for file, text in (
        ("tools.py", TOOLS),
        ("suite.yaml", json.dumps(suite)),
        ("s.json", json.dumps(script)),
    ):
        (tmp_path / file).write_text(text)
    cli("run", "suite.yaml", "--model", "scripted/s.json", "--repeats", 1)
    causes = {each["task"]: each["cause"] for each in cli.json("why", "--run", "loans")}
    assert {task: [cause["kind"], cause["step"]] for task, cause in causes.items()} == wanted
    passed = f"renew passed loan {json.dumps(loan(3))}, where {json.dumps(loan(2))} was wanted"
    assert causes["listed"]["text"] == causes["listed-with-reference"]["text"] == passed


def test_a_log_that_only_a_rule_fails_is_explained_by_the_rule(cli, tmp_path):
    """Another conversation that opens alike and obeys the rule shows no required calls."""

    def log(*calls):
        messages = [{"role": "user", "content": "Hello."}]
        for at, (tool, loan) in enumerate(calls):
            function = {"name": tool, "arguments": json.dumps({"loan": loan})}
            made = {"id": f"c{at}", "type": "function", "function": function}
            messages.append({"role": "assistant", "content": None, "tool_calls": [made]})
            messages.append({"role": "tool", "tool_call_id": f"c{at}", "content": "ok"})
        return json.dumps({"messages": messages})

    logs = [log(("look", 1), ("renew", 1)), log(("look", 2), ("renew", 3))]
    (tmp_path / "log.jsonl").write_text("\n".join(logs))
    (tmp_path / "rules.yaml").write_text(
        "rules: [{id: look, call: renew, after: {call: look, same: [loan]}}]"
    )
    cli("import", "log.jsonl", "--name", "log")
    cli("regrade", "log", "--suite", "rules.yaml")
    (why,) = cli.json("why", "--run", "log")
    assert {(line["kind"], line["step"]) for line in why["evidence"]} == {
        ("broke_rule", 2),
        ("broke_rule", None),
    }
    assert {line["step"] for line in why["evidence"] if not line["thin"]} == {2}
