"""Reads YAML as ThinkingBox does. That is version 1.1, in which `no` is false, unlike in a suite."""

import json
from pathlib import Path

import yaml

from recorder.errors import BadInput
from recorder.limits import NESTING, YAML_NODES
from recorder.state.codec import Json, parse

_SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _DatesAsText(_SafeLoader):  # type: ignore[misc,valid-type]
    """Leaves a date as text, since JSON has none."""


_DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", _DatesAsText.construct_yaml_str)


def parse_yaml(text: str, file: Path, first_line: int = 1) -> Json:
    """`first_line` is where the text starts in its file."""
    try:
        _check_size(text)
        return parse(json.dumps(yaml.load(text, _DatesAsText)))
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        raise BadInput(f"is not YAML: {error.problem}", file, line) from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise BadInput(f"cannot be used: {str(error).splitlines()[0]}", file, first_line) from None


def _check_size(text: str) -> None:
    """Runs before the loader, which recurses in C and would let aliases multiply without bound."""
    nodes = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _DatesAsText):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchored[anchor] = nodes - start
        nodes += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > NESTING:
            raise ValueError(f"nested deeper than the limit of {NESTING} levels")
        if nodes > YAML_NODES:
            raise ValueError(f"more than the limit of {YAML_NODES:,} values")
