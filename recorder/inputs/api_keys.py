"""Keeps keys out of what is stored of the user's own agent: its command line and its output.

A key is replaced by `[key:NAME]`, and a stored command gets it back from the variable NAME.
"""

import os
import re
from collections.abc import Iterator, Mapping

from recorder.errors import BadInput

_SHORTEST = 8
"""Hiding a stand-in such as `test` wherever it occurs would falsify replies."""
_KEY_WORD = r"(?:api_?key|key|token|secret|pass|passwd|password|credentials?)"
_KEY_VARIABLE = re.compile(rf"(?:^|_){_KEY_WORD}(?:_|$)", re.IGNORECASE)
_KEY_SHAPED = re.compile(
    r"\b(?:sk-[\w*-]{16,}|(?:gsk|hf|gh[pousr]|sk_live)_[A-Za-z0-9]{20,}|AIza[\w-]{30,}|AKIA[A-Z0-9]{16})"
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:(?P<key>[^/@\s]+)@")
_VALUE = r"""["']?(?P<key>(?<=["'])[^"']+|[^\s"';&|)]+)"""
_OPAQUE = r"""(?P<key>(?=[\w./+=~-]*\d)[\w./+=~-]{8,})"""
_IN_A_COMMAND = (
    re.compile(rf"(?<![\w-])-+(?:\w+[-_])*{_KEY_WORD}(?:=|\s+(?!-)){_VALUE}", re.IGNORECASE),
    re.compile(rf"(?<![\w-])(?:[A-Z0-9]+_)*(?:{_KEY_WORD.upper()}|PGPASSWORD)={_VALUE}"),
    # Headers, queries and inline code, where only the value tells a key from `sorted(key=len)`.
    re.compile(rf"""(?:\bBearer |\bBasic |{_KEY_WORD}["']? ?[:=]) ?["']?{_OPAQUE}""", re.IGNORECASE),
    _URL_PASSWORD,
    re.compile(rf"(?P<key>{_KEY_SHAPED.pattern})"),
)
_MASK = re.compile(r"\[key:(\w+)\]")


class Masks:
    """Knows the keys in this process's environment and in one command."""

    def __init__(self, command: str = "") -> None:
        self._masks = dict(_in_environment(os.environ))
        written = (found["key"] for found in _in_command(command))
        for number, key in enumerate(dict.fromkeys(key for key in written if key not in self._masks), 1):
            self._masks[key] = f"[key:TRIALSCOPE_KEY_{number}]"

    def learn(self, key: str) -> None:
        self._masks.setdefault(key, "[key]")

    def in_output(self, text: str) -> str:
        return _KEY_SHAPED.sub("[key]", self._replace_known(text))

    def in_command(self, command: str) -> str:
        """A short key is hidden only where the command gives it as one."""
        command = self._replace_known(command)
        spans = {found.span("key"): found["key"] for found in _in_command(command)}
        edge = len(command)
        for (start, end), key in sorted(spans.items(), reverse=True):
            if end <= edge and key in self._masks:
                command, edge = command[:start] + self._masks[key] + command[end:], start
        return command

    def _replace_known(self, text: str) -> str:
        keys = [key for key in self._masks if len(key) >= _SHORTEST and key in text]
        pattern = "|".join(map(re.escape, sorted(keys, key=len, reverse=True)))
        return re.sub(pattern, lambda found: self._masks[found[0]], text) if keys else text


def masked_command(command: str) -> str:
    return Masks(command).in_command(command)


def unmasked_command(command: str) -> str:
    def key(found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1], "").strip()):
            raise BadInput(f"the key in the agent's command was not stored, so set {found[1]}: {command}")
        return value

    return _MASK.sub(key, command)


def _in_environment(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in sorted(variables.items()):
        value = value.strip()
        if _KEY_VARIABLE.search(name) and len(value) >= _SHORTEST and not os.path.exists(value):
            yield value, f"[key:{name}]"
        elif (found := _URL_PASSWORD.search(value)) and len(found["key"]) >= _SHORTEST:
            yield from ((value, f"[key:{name}]"), (found["key"], "[key]"))


def _in_command(command: str) -> Iterator[re.Match[str]]:
    """`$NAME` only names a key, and so does a mask."""
    hidden = _MASK.sub(lambda found: "$" * len(found[0]), command)
    for pattern in _IN_A_COMMAND:
        for found in pattern.finditer(hidden):
            if not found["key"].startswith(("$", "`")) and "$$" not in found["key"]:
                yield found
