"""Keys in a run's settings, such as its agent's command line.

Each is stored as `[key:NAME]`, and `resume` gets it back from the variable NAME.
"""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote

from recorder.errors import BadInput
from recorder.inputs import secrets
from recorder.inputs.secrets import KEY_SHAPE, KEY_WORD, map_texts, masked_as_variables
from recorder.state.codec import Json

_VALUE = r"""["']?(?P<key>(?<=["'])[^"']+|[^\s"';&|)]+)"""
_OPAQUE = r"""(?P<key>(?=[\w./+=~%-]*\d)[\w./+=~%-]{8,})"""
_IN_A_COMMAND = (
    re.compile(rf"(?<![\w-])-+(?:\w+[-_])*{KEY_WORD}(?:=|\s+(?!-)){_VALUE}", re.IGNORECASE),
    re.compile(rf"(?<![\w-])(?:[A-Z0-9]+_)*(?:{KEY_WORD.upper()}|PGPASSWORD)={_VALUE}"),
    # Headers, queries and inline code, where only the value tells a key from `sorted(key=len)`.
    re.compile(rf"""(?:\bBearer |\bBasic |{KEY_WORD}["']? ?[:=]) ?["']?{_OPAQUE}""", re.IGNORECASE),
    re.compile(r"://[^/:@\s]*:(?P<key>[^/@\s]+)@"),
    re.compile(rf"\b(?P<key>{KEY_SHAPE})"),
)
_MASK = re.compile(r"\[key:(\w+)(\.encoded)?\]")
_MAY_GIVE_A_KEY = ("agent", "base_url", "user_base_url", "judge_base_url", "options")


def masked_command(command: str, numbered: dict[str, str] | None = None) -> str:
    """A command with its keys masked. A key that is in no variable gets a number, kept in `numbered`."""
    numbered = {} if numbered is None else numbered
    in_variables = {value: f"[key:{name}]" for name, value in secrets.key_variables()}
    command = masked_as_variables(command)
    spans = sorted({found.span("key"): found["key"] for found in _keys_in(command)}.items())
    for key in (key for _, key in spans if key not in in_variables):
        secrets.learn(key, numbered.setdefault(key, f"[key:TRIALSCOPE_KEY_{len(numbered) + 1}]"))
    edge = len(command)
    for (start, end), key in reversed(spans):
        if end <= edge:
            command, edge = command[:start] + (in_variables | numbered)[key] + command[end:], start
    return masked_as_variables(command, numbered)


def unmasked_command(command: str) -> str:
    def key(found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1], "").strip()):
            raise BadInput(f"a key of the run was not stored, so set {found[1]}: {command}")
        secrets.learn(value, f"[key:{found[1]}]")
        return quote(value, safe="") if found[2] else value

    return _MASK.sub(key, command)


def masked_settings(settings: dict[str, Json]) -> dict[str, Json]:
    secrets.read_environment()
    numbered: dict[str, str] = {}
    commands = {
        name: map_texts(settings[name], lambda text: masked_command(text, numbered))
        for name in _MAY_GIVE_A_KEY
    }
    # Other texts are masked only if they hold a secret, which spares reading the environment for each.
    rest = (
        settings if secrets.masked_state(settings) is settings else map_texts(settings, masked_as_variables)
    )
    return {**rest, **commands}


def unmasked_settings(settings: dict[str, Json]) -> dict[str, Json]:
    """Settings with their keys put back. Raises `BadInput` if a variable is not set."""
    return dict(map_texts(settings, unmasked_command))


def _keys_in(command: str) -> Iterator[re.Match[str]]:
    """The keys that are typed out in a command. `$NAME` only names a key, and so does a mask."""
    hidden = _MASK.sub(lambda found: "$" * len(found[0]), command)
    for pattern in _IN_A_COMMAND:
        for found in pattern.finditer(hidden):
            if not found["key"].startswith(("$", "`")) and "$$" not in found["key"]:
                yield found
