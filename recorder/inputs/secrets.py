"""The one place that knows the secrets, and masks them.

Trials run and are judged on real values. The store masks what it is given, and the command line what it
prints. A mask names the variable that held the secret, so the value can be put back when a stored state is
judged again or restored.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from threading import Lock
from urllib.parse import quote, quote_plus, unquote

from recorder.errors import BadInput
from recorder.state.codec import Json, dumps, loads
from recorder.state.paths import format_path

UNNAMED = "[key]"
KEY_WORD = r"(?:api_?key|key|token|secret|pass|passwd|password|credentials?)"
KEY_SHAPE = r"sk-[\w*-]{16,}|(?:gsk|hf|gh[pousr]|sk_live)_[A-Za-z0-9]{20,}|AIza[\w-]{30,}|AKIA[A-Z0-9]{16}"

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_KEY_VARIABLE = re.compile(rf"(?:^|_)(?:{KEY_WORD}|pgpassword|webhook)(?:_|$)", re.IGNORECASE)
_CREDENTIAL = re.compile(rf"(?:{KEY_WORD}|pwd|auth|authorization|cookie|bearer)(?![a-z])", re.IGNORECASE)
_PASSWORD = re.compile("pass|pwd", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/]+)@|[?&]password=([^&\s]+)")
_OPAQUE = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16}")
_WORDS = re.compile(r"[A-Z]?[a-z_ -]{1,16}|\d{1,10}")
_STAND_INS = ("password", "postgres", "secret", "token", "none", "test")
_SHAPED = re.compile(rf"(?<![A-Za-z0-9_-])(?:{KEY_SHAPE})", re.ASCII)
# Finds at least what `KEY_SHAPE` does, and several times as fast, since few bytes can begin a match.
_SHAPED_BYTES = re.compile(rb"[-_A](?:(?<=sk[-_]|hf_|h[pousr]_)[\w*-]{16}|Iza|KIA)")
_SHORTEST = 8
_SHORTEST_NAMED = 4


class _Replacements:
    """Texts, each with what stands for it."""

    def __init__(self, *, whole_words: bool = False) -> None:
        self.table: dict[str, str] = {}
        self._needles: set[bytes] = set()
        self._pattern = re.compile("")
        self._edges = (r"(?<!\w)(?:", r")(?!\w)") if whole_words else ("", "")
        self._lock = Lock()

    def add(self, texts: set[str], replacement: str, *, weak: bool = False) -> None:
        """Add a replacement. A `weak` one yields to a replacement that the text has already."""
        with self._lock:
            new = {text for text in texts if self.table.get(text) != replacement}
            if new := new - self.table.keys() if weak else new:
                # Replaced whole and in this order, since other threads read them meanwhile.
                table = self.table = self.table | dict.fromkeys(new, replacement)
                longest_first = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
                self._pattern = re.compile(longest_first.join(self._edges))
                written = (json.dumps(text, ensure_ascii=only) for text in table for only in (True, False))
                self._needles = {text[1:-1].encode(errors="surrogatepass") for text in written}

    def found_in(self, serialised: bytes) -> bool:
        return bool(self._needles) and any(map(serialised.__contains__, self._needles))

    def applied_to(self, value: Json) -> Json:
        """A value with the replacements made. It is the same object if it holds none of the texts."""
        if not self._needles or value is None:
            return value
        if any(map(value.__contains__, self.table)) if type(value) is str else self.found_in(dumps(value)):
            return map_texts(value, lambda text: self._pattern.sub(lambda found: self.table[found[0]], text))
        return value


class _Known:
    def __init__(self) -> None:
        self.secrets = _Replacements()
        self.withheld = _Replacements()
        """The credentials that we send for the suite. The agent does not get them even in a result."""
        self.words = _Replacements(whole_words=True)
        """Secrets that ordinary data may hold too. They are masked only in errors."""
        self.values = _Replacements()
        """The secret that each mask stands for."""
        self.environment: dict[str, str] | None = None


_known = _Known()


def learn(value: str, mask: str = UNNAMED, *, withheld: bool = False) -> None:
    """Mask a secret from now on. A `withheld` one is hidden from the agent too, as its server may echo it."""
    value = value.strip()
    if len(value) < (_SHORTEST_NAMED if withheld else _SHORTEST) or value in mask:
        return
    if not _is_ordinary(value):
        _add(_spellings(value), mask, withheld=withheld)
    elif value.lower() not in _STAND_INS:
        _known.words.add({value}, mask)
    if mask != UNNAMED:
        _known.values.add({mask}, value)
    for token in re.findall(r"^(?:Bearer|Basic|Token) (\S+)$", value):
        learn(token, withheld=withheld)


def learn_url(url: str, name: str = "url") -> None:
    """Mask a URL's password from now on. One such as `postgres` is masked only where a URL holds it."""
    mask = f"[key:{name}.password]"
    for password in _passwords_in(url):
        spellings = _spellings(unquote(password)) | {password, quote(unquote(password), safe=" +")}
        if len(password) >= _SHORTEST and not _is_ordinary(password):
            _add(spellings, mask, withheld=False)
        for form in (":{}@", "password={}"):
            _add({form.format(each) for each in spellings}, form.format(mask), withheld=True)
        _known.values.add({mask}, unquote(password))


def read_environment() -> None:
    if (variables := dict(os.environ)) != _known.environment:
        for name, value in key_variables():
            learn(value, f"[key:{name}]")
            learn_url(value, name)
            if "WEBHOOK" in name.upper():  # the secret is its path, which a server may quote alone
                path = value.partition("://")[2].partition("/")[2]
                learn(path if len(path) > 2 * _SHORTEST else "", f"[key:{name}.path]")
        _known.environment = variables


def key_variables() -> Iterator[tuple[str, str]]:
    """The variables whose names say that they hold a key, and those that hold a URL with a password."""
    for name, value in sorted(os.environ.items()):
        if (_KEY_VARIABLE.search(name) or _passwords_in(value)) and not os.path.exists(value):
            yield name, value.strip()


def forget() -> None:
    global _known
    _known = _Known()


def expand(value: Json, file: Path, own: Mapping[str, str] | None = None) -> Json:
    """A copy with each `${NAME}` or `${NAME:-default}` filled in. `$${` stands for a literal `${`.

    `own` holds variables that we set ourselves. Of the others, those that are secrets are learnt.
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

    learn_variables(value)
    return map_texts(value, lambda text: _PLACEHOLDER.sub(fill, text))


def learn_variables(settings: Json, setting: str = "") -> None:
    """Learn each `${NAME}` whose name, place or value says that it is a secret, unlike a region or a port."""
    if isinstance(settings, dict | list | tuple):
        for key, member in (
            settings.items() if isinstance(settings, dict) else ((setting, m) for m in settings)
        ):
            learn_variables(member, key)
    elif isinstance(settings, str):
        for found in _PLACEHOLDER.finditer(settings):
            if (name := found[1]) and (value := os.environ.get(name)) and not os.path.exists(value):
                _learn_variable(name, value, setting, settings[: found.start()], settings[found.end() :])


def holds_secret(serialised: bytes) -> bool:
    """Whether `masked_state` could change this JSON."""
    return _secrets().found_in(serialised)


def masked_state(value: Json) -> Json:
    """A state without the secrets that have been learnt. It is the same object if it holds none."""
    return _secrets().applied_to(value)


def masked_json(serialised: bytes) -> bytes:
    """`masked_state` for what `dumps` wrote. It is the same object if it holds no secret."""
    return dumps(masked_state(loads(serialised))) if holds_secret(serialised) else serialised


def masked(value: Json) -> Json:
    """A value without secrets or what looks like a key. A state keeps the latter, since there it is data."""
    if not may_be_in(dumps(value)):
        return value
    return map_texts(masked_state(value), lambda text: _SHAPED.sub(UNNAMED, text))


def masked_as_variables(text: str, more: Mapping[str, str] | None = None) -> str:
    """A value with each secret as `[key:NAME]`, which a shell leaves alone. `more` holds further masks."""
    masks = {value: f"[key:{name}]" for name, value in key_variables()} | dict(more or {})
    for key in sorted(masks, key=len, reverse=True):
        if len(key) >= _SHORTEST and not _is_ordinary(key) and key not in masks[key]:
            text = text.replace(key, masks[key]).replace(
                quote(os.fsencode(key), safe=""), f"{masks[key][:-1]}.encoded]"
            )
    return text


def may_be_in(serialised: bytes) -> bool:
    """Whether `masked` could change this JSON. It is all that most writes cost."""
    return _SHAPED_BYTES.search(serialised) is not None or _secrets().found_in(serialised)


def masked_error(text: str) -> str:
    """An error's text without secrets. Call this before the text is cut, or half of a secret may stay."""
    read_environment()  # the code that failed may have loaded a `.env` file
    return str(_known.words.applied_to(masked(text)))


def masked_so_far(text: str) -> str:
    """The safe part of a text that is still arriving, whose end may be the first half of a secret."""
    text = str(masked(text))
    for secret in _secrets().table:
        start = text.rfind(secret[:_SHORTEST_NAMED], -len(secret))
        if start >= 0 and secret.startswith(text[start:]):
            text = text[:start]
    return text


def for_agent(result: Json) -> Json:
    return _known.withheld.applied_to(result)


def unmasked(value: Json) -> Json:
    """A value with the secrets that this process knows put back. Other masks stay."""
    _secrets()
    return _known.values.applied_to(value)


def unmasked_json(serialised: bytes) -> bytes:
    """`unmasked` for what `dumps` wrote. It is the same object if it holds no mask that is known."""
    _secrets()
    return dumps(unmasked(loads(serialised))) if _known.values.found_in(serialised) else serialised


def map_texts(value: Json, change: Callable[[str], str]) -> Json:
    """A copy of JSON with `change` applied to every text in it, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): map_texts(member, change) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(member, change) for member in value]
    return value


def _secrets() -> _Replacements:
    if _known.environment is None:
        read_environment()
    return _known.secrets


def _add(texts: set[str], mask: str, *, withheld: bool) -> None:
    # The name by which the suite knows a secret comes before any other.
    for replacements in [_known.secrets, _known.withheld] if withheld else [_known.secrets]:
        replacements.add(texts, mask, weak=not mask.startswith("$"))


def _learn_variable(name: str, value: str, setting: str, before: str, after: str) -> None:
    mask = f"${{{name}}}"
    _known.values.add({mask}, value)  # an earlier release masked every variable
    learn_url(f"://:{quote(value, safe='')}@" if before.endswith(":") and after[:1] == "@" else value, name)
    placed = _CREDENTIAL.search(f"{setting} {before[-20:].rpartition('&')[2]}") and after[:1] != "@"
    if placed or _CREDENTIAL.search(name):
        learn(value, mask, withheld=bool(placed) or not _PASSWORD.search(name))
        if _is_ordinary(value) and before.endswith("Bearer "):
            _add({f"Bearer {value}"}, f"Bearer {mask}", withheld=True)
    elif _OPAQUE.search(value) or _passwords_in(value):
        learn(value, mask)


def _is_ordinary(value: str) -> bool:
    """Whether data may well hold the same text by chance."""
    sounds_secret = re.search("secret|key|token|pass", value.lower()) and value.lower() not in _STAND_INS
    return bool(_WORDS.fullmatch(value)) and not sounds_secret


def _passwords_in(url: str) -> list[str]:
    return [inside or after for inside, after in _URL_PASSWORD.findall(url)] if "://" in url else []


def _spellings(secret: str) -> set[str]:
    """A secret as it is, in a URL, in a state's path, in JSON text, and in an exception's `repr`."""
    raw = os.fsencode(secret)
    quoted = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return {secret, *quoted, format_path((secret,))[1:], json.dumps(secret)[1:-1], repr(secret)[1:-1]}
