import copy
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder.repair.yaml_edit import spliced
from recorder.state.values import same
from recorder.suite.yaml_reader import parse_yaml

LAYOUTS = """\
%YAML 1.2
---
# head
plain: text   # aligned
empty:
"quoted key": 'single é 🎉'
flow: {a: 1, b: [x, y,], c: {}}
wrapped: [
    one,
    two
]
indentless:
- a
-   k: 1
    l: |
      block
      # not a comment

# between
-
  deep:
      - - 1
        - 2
      - []
folded: >-
    some
    - text
tabbed: |+
  \tfirst 🎉

odd: [::1, Total:]
last:
  inner: {x: null}
  other: 1.50"""

TRICKY = [
    "no",
    "1",
    "1e3",
    "~",
    "a: b",
    "a #b",
    "- a",
    "*a",
    " a",
    "",
    "<<",
    "/a/*",
    "\x85",
    "\u2028",
    "a\nb",
]
texts = st.sampled_from(TRICKY) | st.text(max_size=5) | st.just("long " * 30)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def read(text):
    return parse_yaml(text.replace("\r\n", "\n"), Path("suite.yaml")).value


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for member in value.values() if isinstance(value, dict) else value:
            yield from containers(member)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@settings(max_examples=25)
@given(st.data())
def test_any_edit_reads_back_exactly(newline, data):
    text = LAYOUTS.replace("\n", newline)
    old = read(text)
    new, only_added = copy.deepcopy(old), True
    for _ in range(data.draw(st.integers(1, 3))):
        options = list(containers(new))
        target = options[data.draw(st.integers(0, len(options) - 1))]
        names = list(target) if isinstance(target, dict) else range(len(target))
        action = data.draw(st.sampled_from(["add", "set", "remove"] if names else ["add"]))
        only_added &= action == "add"
        if action == "remove":
            del target[data.draw(st.sampled_from(names))]
        elif action == "set":
            target[data.draw(st.sampled_from(names))] = data.draw(values)
        elif isinstance(target, list):
            target.append(data.draw(values))
        else:
            target.setdefault(data.draw(texts), data.draw(values))
    edited = spliced(text, old, new)
    assert same(read(edited), new), edited
    assert set(re.findall("\r?\n", edited)) == {newline}
    if only_added:
        letters = iter(edited)
        assert all(letter in letters for letter in text), "every character is still there, in order"


def test_an_alias_or_a_merged_key_is_overridden_where_it_is_used():
    text = "a: &base {list: &list [1]}\nb: *list\nc:\n  <<: *base\n  own: 1\n"
    new = {"a": {"list": [1]}, "b": [1, 2], "c": {"list": [1, 3], "own": 1}}
    assert spliced(text, read(text), new) == text.replace("*list", "[1, 2]") + "  list: [1, 3]\n"
