"""Writes new values as YAML that reads back exactly, and looks as if it had been typed."""

import re

from recorder.state.codec import Json, to_text

_WIDTH = 110
_PLAIN = re.compile(r"[A-Za-z/$_][\w/$.@~-]*( [\w/$.@~-]+)*", re.ASCII)
_WORDS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}  # other tools read YAML 1.1
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def flow(value: Json, as_json: bool = False) -> str:
    """On one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(k, as_json)}: {flow(v, as_json)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(flow(item, as_json) for item in value) + "]"
    if not as_json and isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _WORDS:
        return value
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", to_text(value))


def entry_lines(key: str, value: Json, column: int) -> list[str]:
    """An entry of a block mapping. Lists of records, and paths, get a line each."""
    head = f"{' ' * column}{flow(key)}:"
    line = f"{head} {flow(value)}"
    if isinstance(value, dict) and value and (len(line) > _WIDTH or next(iter(value)).startswith("/")):
        return [head, *(each for name, item in value.items() for each in entry_lines(name, item, column + 2))]
    if isinstance(value, list) and value and (len(line) > _WIDTH or isinstance(value[0], dict)):
        return [head, *(each for item in value for each in item_lines(item, column + 2))]
    return [line]


def item_lines(value: Json, column: int) -> list[str]:
    """An item of a block list."""
    line = f"{' ' * column}- {flow(value)}"
    if not isinstance(value, dict) or not value or len(line) <= _WIDTH:
        return [line]
    first, *rest = (each for key, item in value.items() for each in entry_lines(key, item, column + 2))
    return [f"{' ' * column}- {first.lstrip()}", *rest]
