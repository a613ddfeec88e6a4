"""Whatever is in a log, it is refused with its file's name, or all that reads a store can read it."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.errors import BadInput
from recorder.formats.importing import format_of
from recorder.formats.reading.json_stream import CutOff, JsonStream
from recorder.formats.reading.source import Source
from recorder.inputs.fields import conforming
from tests.formats.desk import BAD, LOGS, lines, tau2_results, tau_trial, write
from tests.formats.test_sessions import SESSIONS

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "6"))
ODD = [
    None,
    True,
    -1,
    0,
    7,
    2**40,
    2**70,
    1.5,
    float("nan"),
    "",
    "x",
    "\ud800\x00\x1b[2J",
    "/~",
    [],
    [None],
    [[]],
    {},
]
ODD += [{"a": 1}, {"$regex": "("}, [["set", ["a", 9], 1]]]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=4),
    max_leaves=12,
)


def sample(name):
    if name in SESSIONS:
        return json.loads(json.dumps(SESSIONS[name]))
    if name in ("tau", "tau2"):
        return [tau_trial(BAD) if name == "tau" else tau2_results()]
    records = list(Source(LOGS / name).records(open_lists=False))
    if name.startswith("inspect."):
        records[0]["samples"] = records[0]["samples"][2:4]
    return records


def slots(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from slots(child)


def import_and_read(cli, file, store):
    ran = cli("import", file, "--store", store, code=None)
    if ran.code:
        assert ran.code == 2 and file in ran.err and not Path(store).exists(), ran.err
        return
    for command in ("runs", "report", "queue", "labels"):
        cli(command, "--store", store)
    for trial in cli.json("trials", "--store", store)[:2]:
        cli("show", trial["id"], "--store", store)
        cli.json("show", trial["id"], "--store", store)
        cli("diff", trial["id"], "--step", 1, "--store", store, code=None)
    for name in ("html", "junit", "escalations", "jsonl"):
        cli("export", "--format", name, "-o", "out", "--store", store)
    assert "nothing added" in cli("import", "out", "--store", store).out


@pytest.mark.parametrize(
    "name",
    [
        "tau",
        "tau2",
        "inspect.json.gz",
        "anthropic.json",
        "openai-responses.json",
        "spans-otlp.jsonl.gz",
        "export-1.jsonl",
    ],
)
def test_wrong_typed_fields(cli, name):
    for seed in range(ROUNDS):
        import_and_read(cli, with_odd_fields(name, seed), f"{seed}.db")


@pytest.mark.parametrize("name", ["inspect-agents.json.gz", "spans/pydantic_ai.json.gz", *SESSIONS])
def test_wrong_typed_fields_never_get_past_a_reader(cli, name):
    for seed in range(ROUNDS * 3):
        source = Source(Path(with_odd_fields(name, seed)))
        try:
            with source.blamed():
                trials = list(map(conforming, format_of(source).read(source)))
        except BadInput as error:
            assert error.file == source.file
        else:
            assert all(trial.task for trial in trials)


def with_odd_fields(name, seed):
    chance, records = random.Random(f"{name}{seed}"), sample(name)
    for _ in range(chance.choice([1, 1, 3])):
        holder, key = chance.choice(list(slots(records)))
        holder[key] = json.loads(json.dumps(chance.choice(ODD)))
        if chance.random() < 0.15 and holder is not records:
            del holder[key]
    return write("log.json", lines(records).encode(errors="backslashreplace"))


@pytest.mark.parametrize("name", ["inspect.eval", "spans-console.json.gz", "export-1.jsonl"])
def test_damaged_bytes(cli, name):
    for seed in range(ROUNDS):
        chance, data = random.Random(seed), bytearray((LOGS / name).read_bytes())
        at = len(data) - 1 - int(len(data) * chance.random() ** 3)
        data[at : at + chance.choice([1, 1, 5, len(data)])] = chance.randbytes(chance.choice([0, 1, 1]))
        import_and_read(cli, write("log.bin", bytes(data)), f"{seed}.db")


def in_pieces(text, size):
    return JsonStream((text[at : at + size] for at in range(0, len(text), size)), Path("log"))


@given(st.lists(VALUES, max_size=4), st.integers(1, 30), st.sampled_from([None, 1]))
def test_a_stream_gives_the_same_values_in_pieces_of_any_size(values, size, indent):
    text = json.dumps(values, indent=indent)
    stream = in_pieces(text, size)
    assert [stream.value() for _ in stream.members("[]")] == values
    assert stream.line == text.count("\n") + 1


@given(VALUES, st.floats(0, 1), st.sampled_from(["", "\n"]))
def test_a_line_that_is_cut_anywhere_is_seen_as_cut_off(value, share, ending):
    text = json.dumps({"record": value})
    with pytest.raises(CutOff):
        in_pieces(text[: 1 + int(share * (len(text) - 2))] + ending, 7).value(one_line=True)


@given(st.text('[]{}",:\\ \n01e.-tnulNa', max_size=30))
def test_a_stream_accepts_only_what_json_does(text):
    with suppress(BadInput):
        stream = in_pieces(text, 3)
        value = stream.value()
        assert stream.peek() or value == json.loads(text, parse_constant=str)
