"""What in a state must not reach a suite file, which is shared and kept in version control.

A state declares none of this, so it is judged by the names of fields and the shapes of values.
"""

import re
from collections.abc import Callable
from uuid import UUID

from recorder.inputs.secrets import KEY_SHAPE
from recorder.state.codec import Json, digest
from recorder.state.links import name_words, stems
from recorder.state.paths import Path, format_path
from recorder.state.values import ABSENT, leaves

_SECRET_NAME = re.compile(
    r"\b(pass(word|wd|phrase|code)?|pwd?|secret|token|salt|credentials?|cookie|t?otp|pin|cv[cv]|ssn|apikey"
    r"|(api|access|private|secret|signing|session|auth|activation|licen[cs]e) key|session data|card number"
    r"|(recovery|backup|reset|verification) codes?)\b(?!.* (at|on|date|time|type|count|id|status)$)"
)
# Password hashes as Django, Werkzeug and crypt write them, then signed tokens and private keys.
_SECRET_SHAPE = re.compile(
    r"^(pbkdf2|argon2|bcrypt|scrypt)\w*[$:]|^\$(2[abxy]|[156y]|argon2\w*|scrypt|pbkdf2[\w-]*|P|H)\$"
    rf"|\beyJ[\w-]{{8,}}\.[\w-]{{8,}}\.|-----BEGIN [A-Z ]*PRIVATE KEY|(?<![\w-])({KEY_SHAPE})"
)
_MAIL_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_PEOPLE = set(stems("user customer account member client patient person people contact employee guest"))


def is_secret(path: Path, value: Json) -> bool:
    """Whether a value is a password, its hash, a token or the like."""
    if not isinstance(value, str) or not value:
        return False
    field = next((part for part in reversed(path) if not part.isdigit()), "")
    # A table of tokens may call its secret plainly `key`.
    name = f"{path[-3]} {field}" if field in ("key", "value") and len(path) > 2 else field
    return bool(_SECRET_NAME.search(" ".join(name_words(name))) or _SECRET_SHAPE.search(value))


def is_login(path: Path, record: Json) -> bool:
    """Whether a record is a session or a token, whose very key lets someone in."""
    if not isinstance(record, dict) or len(path) < 2:
        return False
    expires = any(word.startswith("expir") for field in record for word in name_words(field))
    if expires and stems(path[-2])[-1:] == stems("session"):
        return True
    return any(value == path[-1] and is_secret((*path, field), value) for field, value in record.items())


def map_secrets(path: Path, value: Json, replace: Callable[[Path, str], Json]) -> Json:
    """A copy of the value at a path, with each secret replaced. A field that becomes ABSENT is left out."""
    if isinstance(value, dict):
        fields = ((name, map_secrets((*path, name), member, replace)) for name, member in value.items())
        return {name: member for name, member in fields if member is not ABSENT}
    if isinstance(value, list):
        return [map_secrets((*path, str(at)), member, replace) for at, member in enumerate(value)]
    return replace(path, value) if is_secret(path, value) else value


def stand_in_for(path: Path, secret: str) -> str:
    """Text that a unique column takes in the secret's place. It is made from the path alone."""
    mark = digest(format_path(path).encode())
    if _UUID.fullmatch(secret):
        return str(UUID(mark[:32]))
    return f"redacted{mark[:8]}" if len(secret) >= 16 else mark[: len(secret)]


def people_in(path: Path, record: Json) -> set[str]:
    """Whom a record is about: the mail addresses in it, and its own path if it is in a table of people."""
    is_person = len(path) > 1 and not _PEOPLE.isdisjoint(stems(path[-2])[-1:])
    return mail_addresses_in(record) | ({format_path(path)} if is_person else set())


def mail_addresses_in(value: Json) -> set[str]:
    texts = (leaf for _, leaf in leaves(value) if isinstance(leaf, str) and "@" in leaf)
    return {found.lower() for text in texts for found in _MAIL_ADDRESS.findall(text)}
