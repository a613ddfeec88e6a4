"""`${NAME}` in an environment's settings: filled in at its start, and taken out of all that it reports.

The suite keeps the placeholders, so nothing that is stored or shown holds their values.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from recorder.errors import BadInput
from recorder.state.codec import Json, dumps

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_URL_PASSWORD = re.compile(r"://[^/:@]*:([^/]+)@")
_CREDENTIAL_NAME = re.compile("KEY|TOKEN|SECRET|PASS|PWD|AUTH|CREDENTIAL|COOKIE", re.IGNORECASE)
# Hiding a port or a user called `app` wherever those characters occur would falsify the state.
_SHORTEST = 8
_SHORTEST_CREDENTIAL = 4


def expand(value: Json, file: Path, own: Mapping[str, str] | None = None) -> Json:
    """A copy with each `${NAME}` or `${NAME:-default}` filled in. `$${` stands for a literal `${`.

    `own` holds variables that we set ourselves.
    """

    def fill(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name is None:
            return "${"
        if own and name in own:
            return own[name]
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise BadInput(f"the environment variable {name} is not set", file, "environment")
        return os.environ[name]

    return map_texts(value, lambda text: _PLACEHOLDER.sub(fill, text))


class Redactor:
    """Puts `${NAME}` back wherever the value of a variable shows up."""

    def __init__(self, unexpanded: Json, derived: Mapping[str, str] | None = None) -> None:
        """`unexpanded` is what `expand` was given. `derived` maps more texts to what replaces them."""
        self._masks = dict(derived or {})
        for name, _ in _PLACEHOLDER.findall(json.dumps(unexpanded, default=str)):
            for secret in _secrets_in(name):
                self._masks.update(dict.fromkeys(_spellings(secret), f"${{{name}}}"))
        longest_first = sorted(self._masks, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)))
        self._serialised = {
            json.dumps(text, ensure_ascii=escaped)[1:-1].encode(errors="surrogatepass")
            for text in self._masks
            for escaped in (True, False)
        }

    def __call__(self, value: Json) -> Json:
        """Text or any JSON. It is returned as it is when it holds no secret, and is never changed."""
        if not self._masks:
            return value
        data = dumps(value)
        if not any(secret in data for secret in self._serialised):
            return value
        return map_texts(value, lambda text: self._pattern.sub(lambda found: self._masks[found[0]], text))


def map_texts(value: Json, change: Callable[[str], str]) -> Json:
    """A copy of JSON with `change` applied to every text in it, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): map_texts(member, change) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(member, change) for member in value]
    return value


def _secrets_in(name: str) -> Iterator[str]:
    value = os.environ.get(name, "").strip()
    if len(value) >= (_SHORTEST_CREDENTIAL if _CREDENTIAL_NAME.search(name) else _SHORTEST):
        yield value
    # Libraries take a URL or a header apart and may then quote the credential alone.
    for part in (*_URL_PASSWORD.findall(value), *re.findall(r"^(?:Bearer|Basic|Token) (\S+)$", value)):
        if len(part) >= _SHORTEST:
            yield from (part, unquote(part))


def _spellings(secret: str) -> set[str]:
    raw = os.fsencode(secret)
    return {secret, quote(raw), quote(raw, safe=""), quote_plus(raw), json.dumps(secret)[1:-1]}
