"""Judges a trial that is written as the edits of its steps."""

import copy

from recorder.judging.judge import Judge
from recorder.records.checks import Checks, Outcome
from recorder.records.events import Called, Returned, Said
from recorder.state.codec import dumps, loads
from recorder.state.history import History
from recorder.state.keys import Keys
from recorder.state.patches import make_patch
from recorder.state.paths import parse_path

GONE = object()
KEYS = {"/tickets": "id"}
DESK = {
    "tickets": [
        {"id": "T-1", "status": "open", "notes": [], "updated_at": 0},
        {"id": "T-2", "status": "open", "notes": [], "updated_at": 0},
    ],
    "customers": {"C-1": {"email": "a@example.com", "credit": 0}},
    "orders": {"O-1": {"id": "O-1", "customer": "C-1", "kind": "sale"}},
    "log": ["started"],
}


def order(key, **fields):
    """The edit that adds an order."""
    return {f"/orders/{key}": {"id": key, "customer": "C-1", "kind": "replacement", **fields}}


def edited(state, edits):
    state = copy.deepcopy(state)
    keys = Keys(KEYS)
    for pointer, value in edits.items():
        *above, name = parse_path(pointer)
        parent = keys.get(state, tuple(above))
        if isinstance(parent, list) and (name := keys.index(parent, tuple(above), name)) is None:
            parent.append(value)
        elif value is GONE:
            del parent[name]
        else:
            parent[name] = value
    return state


def outcome(initial=DESK, *, leaves=None, **conditions):
    """`leaves` holds the edits that the reference makes."""
    patch = None if leaves is None else make_patch(initial, edited(initial, leaves))
    return Outcome(reference_patch=patch, **conditions)


def judged(*steps, initial=DESK, any_of=None, said=(), end="done", **rules):
    own = {name: rules.pop(name) for name in ("expect", "allow", "says", "leaves") if name in rules}
    checks = Checks(any_of or [outcome(initial, **own)], **{"keys": KEYS, **rules})
    checks = Checks.from_json(loads(dumps(checks.to_json())))
    history, events = History(initial), []
    for step, edits in enumerate(steps, 1):
        history.append(make_patch(history.final, edited(history.final, edits)))
        events += [Called(step, f"tool_{step}", {}), Returned(step)]
    events += [Said("assistant", text) for text in said]
    return Judge(checks, initial).judge(history, events, end)


def found(*steps, **rules):
    """Each discrepancy as (kind, path, step)."""
    judgement = judged(*steps, **rules)
    assert (judgement.verdict == "fail") == bool(judgement.discrepancies)
    return [(item.kind, item.path, item.step) for item in judgement.discrepancies]
