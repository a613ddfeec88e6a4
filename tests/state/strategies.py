"""JSON values that are hard to tell apart, and edits that tools make to them in place."""

import json

from hypothesis import strategies as st

NAMES = st.sampled_from(["a", "b", "id", "0", "", "__v", "it's", 'q"]', "a/b", "~", "null", "é"])
SCALARS = st.sampled_from(
    [
        None,
        True,
        False,
        0,
        1,
        1.0,
        0.0,
        -0.0,
        0.12341,
        0.12344,
        10**17,
        10**17 + 1,
        2**70,
        2**70 + 1,
        "",
        "1",
        "3",
        "3.0",
        "null",
        "\ud83d",
        "two\nlines",
        "two\nlines\n",
        "x" * 1500,
    ]
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=10,
)
STATES = st.dictionaries(NAMES, VALUES, max_size=4)


def exact(value):
    """Tells apart what `==` does not: key order, 1, 1.0 and true."""
    return json.dumps(value)


def copy_of(value):
    return json.loads(json.dumps(value))


def random_value(random, depth=2):
    kind = random.randrange(5) if depth else 0
    if kind < 3:
        return random.choice(SCALARS.elements)
    members = [random_value(random, depth - 1) for _ in range(random.randrange(4))]
    return members if kind == 3 else {random.choice(NAMES.elements): member for member in members}


def random_state(random, records):
    return {
        "mapped": {f"K-{n}": {"n": n, "more": random_value(random)} for n in range(records)},
        "listed": [{"id": n, "more": random_value(random)} for n in range(records)],
        "loose": random_value(random, 3),
    }


def edit(state, random):
    """Set, add, remove or reorder something at any depth."""
    node = state
    while random.random() < 0.8:
        inner = [v for v in (node.values() if isinstance(node, dict) else node) if isinstance(v, dict | list)]
        if not inner:
            break
        node = random.choice(inner)
    places = list(node) if isinstance(node, dict) else list(range(len(node)))
    action = random.choice(["add", "set", "remove", "move"]) if places else "add"
    if action == "set":
        node[random.choice(places)] = random_value(random)
    elif action == "remove":
        del node[random.choice(places)]
    else:
        place = random.choice(places if action == "move" else NAMES.elements)
        value = node.pop(place) if action == "move" else random_value(random)
        if isinstance(node, dict):
            node[place] = value
        else:
            node.insert(random.randint(0, len(node)), value)
