import json

import pytest
from hypothesis import given

from recorder.state.codec import parse
from tests.state.strategies import VALUES


@given(VALUES)
def test_parsing_agrees_with_the_standard_library(value):
    text = json.dumps(value)
    assert repr(parse(text)) == repr(json.loads(text))


@pytest.mark.parametrize(
    "text", ["-0", "[-0.0]", str(2**64), str(-(2**63) - 1), "1e22", '"\\ud800"', '{"a":1,"a":2}']
)
def test_short_texts_that_a_fast_parser_would_misread(text):
    assert repr(parse(text)) == repr(json.loads(text))


@pytest.mark.parametrize("text", ["NaN", "[1e999]", "[" * 101 + "]" * 101, '{"a":'])
def test_what_json_cannot_hold_is_refused(text):
    with pytest.raises(ValueError):
        parse(text)
