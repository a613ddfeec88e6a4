import json
from pathlib import Path
from random import Random

import pytest
from hypothesis import given

from recorder.errors import BadInput
from recorder.limits import NESTING, SUITE_BYTES
from recorder.suite.loading import load_suite, suite_from
from recorder.suite.yaml_reader import parse_yaml, read_yaml
from tests.state.strategies import VALUES, copy_of, exact

SUITES = sorted((Path(__file__).parents[2] / "sample_runs" / "suites").glob("*/suite.yaml"))
FILE = Path("suite.yaml")


def chain(levels, link):
    return "a0: &a0 {k: x}\n" + "".join(f"a{n + 1}: &a{n + 1} {link(f'*a{n}')}\n" for n in range(levels))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (chain(30, lambda alias: f"[{', '.join([alias] * 9)}]"), "with aliases expanded"),
        (chain(60, lambda alias: f"{{<<: [{alias}, {alias}]}}"), "with aliases expanded"),
        (f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 1000}]", "with aliases expanded"),
        (chain(200, lambda alias: f"[{alias}]"), "nested deeper"),
        ("[" * 100_000, "nested deeper"),
        ("- " * 5000 + "x", "nested deeper"),
        ("&a [*a]", "holds itself"),
        ("a: " + "9" * 10_000, "digits"),
    ],
    ids=["aliases", "merges", "long text", "deep aliases", "brackets", "dashes", "cycle", "number"],
)
def test_input_past_a_limit_is_refused(text, cause):
    with pytest.raises(BadInput, match=cause):
        parse_yaml(text, FILE)


def test_nesting_up_to_the_limit_is_read():
    text = "[" * NESTING + "]" * NESTING
    assert parse_yaml(text, FILE).value == json.loads(text)


def test_an_oversized_file_is_refused(tmp_path):
    with (file := tmp_path / "suite.yaml").open("wb") as stream:
        stream.truncate(SUITE_BYTES + 1)
    with pytest.raises(BadInput, match="larger than the limit"):
        load_suite(file)


@given(VALUES)
def test_any_json_is_read_as_itself(value):
    assert exact(parse_yaml(json.dumps(value), FILE).value) == exact(value)


def loads_or_names_a_line(text, file):
    try:
        suite_from(parse_yaml(text, file))
    except BadInput as error:
        assert error.file == file and 1 <= error.place <= text.count("\n") + 2, text
        return False
    return True


@pytest.mark.parametrize("file", SUITES, ids=lambda file: file.parent.name)
def test_damaged_text_loads_or_is_refused_with_a_line(file):
    random, clean = Random(1), file.read_text()[:1500]
    splinters = [*"[]{}:,-?*&!|>'\"#%@`\t\n \\\0~$", "<<: ", "!!int ", "&a ", "*a", "---\n", '"\\U99999999"']
    loaded = []
    for _ in range(30):
        at = random.randrange(len(clean))
        text = clean[:at] + random.choice(splinters) + clean[at + random.randrange(3) :]
        loaded.append(loads_or_names_a_line(text, file))
    assert not all(loaded)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("file", SUITES, ids=lambda file: file.parent.name)
def test_any_value_in_any_place_loads_or_is_refused_with_a_line(file):
    random, clean = Random(2), read_yaml(file).value
    strangers = [None, True, -1, 1.5, 10**400, "", "/", "~", "\0", [], [[]], [None], {}, {"": {}}]
    strangers += [{name: value} for name in ("$added", "$ref", "$count", "$regex") for value in strangers]
    loaded = []
    for _ in range(100):
        suite = copy_of(clean)
        holder, key = random.choice(list(places(suite)))
        holder[key] = random.choice(strangers)
        loaded.append(loads_or_names_a_line(json.dumps(suite, indent=1), file))
    assert any(loaded) and not all(loaded)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r'["\ud83d\ude00", "\ud83d", "\\ud83d", \ud83d]', ["😀", "\ud83d", r"\ud83d", r"\ud83d"]),
        ("[::1, :x, Total:, 'a, :b', [c:]]", ["::1", ":x", "Total:", "a, :b", ["c:"]]),
        ('{"a" :1, "b":[], c: 12:30}', {"a": 1, "b": [], "c": "12:30"}),
        ("a: |\n  \tindented\n  text\n", {"a": "\tindented\ntext\n"}),
        ('{mood: :-), "a\u2028b": c\u2029d}', {"mood": ":-)", "a\u2028b": "c\u2029d"}),
        ("a:\tb\tc\t# d\n", {"a": "b\tc"}),
    ],
)
def test_corners_of_yaml_1_2_are_read(text, value):
    assert parse_yaml(text, FILE).value == value
