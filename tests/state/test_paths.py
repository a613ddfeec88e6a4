import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.state.paths import Patterns, format_path, parse_path


@given(st.lists(st.text("a/~01", max_size=4), max_size=4).map(tuple))
def test_any_key_survives_being_written_as_a_pointer(path):
    assert parse_path(format_path(path)) == path


@pytest.mark.parametrize("pointer", ["tickets/T-1", "/a~b", "/a~"])
def test_a_malformed_pointer_is_refused(pointer):
    with pytest.raises(ValueError, match="path"):
        parse_path(pointer)


def naive_match(pattern, path):
    if not pattern:
        return not path
    if pattern[0] == "**":
        return any(naive_match(pattern[1:], path[skip:]) for skip in range(len(path) + 1))
    return bool(path) and pattern[0] in ("*", path[0]) and naive_match(pattern[1:], path[1:])


@given(st.lists(st.sampled_from(["a", "b", "*", "**"]), max_size=4), st.text("ab", max_size=5).map(tuple))
def test_patterns_agree_with_a_naive_matcher(pattern, path):
    patterns = Patterns([format_path(pattern)])
    assert patterns.matches(path) == naive_match(pattern, path)
    assert patterns.covers(path) == any(naive_match(pattern, path[:depth]) for depth in range(len(path) + 1))
