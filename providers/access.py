"""Where a provider's server is and the key for it, and how to keep that key out of messages."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx2

from providers.protocol import ProviderSetupError

NO_KEY = "no-key-given"
"""The SDKs insist on a key, though a local server needs none."""

# OpenAI echoes a wrong key with its middle starred out.
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{6,}|[\w-]{0,40}\*{3,}[\w-]*")
_SHORTEST_REAL_KEY = 8


@dataclass(frozen=True, slots=True)
class Access:
    base_url: str | None
    key_variable: str
    key: str | None = field(repr=False)

    @classmethod
    def find(cls, base_url: str | None, url_variable: str, *key_variables: str) -> "Access":
        stored = bool(base_url)
        base_url = (base_url or os.environ.get(url_variable, "")).strip() or None
        if base_url and not is_web_address(base_url):
            raise ProviderSetupError("The base URL must look like http://HOST:PORT/v1 or https://HOST/v1.")
        if stored and urlsplit(base_url or "").password:
            raise ProviderSetupError(
                f"The base URL is stored with the run, so give one that holds a password in {url_variable}."
            )
        for variable in key_variables:
            if key := os.environ.get(variable, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise ProviderSetupError(f"{variable} holds a character that cannot be part of a key.")
                return cls(base_url, variable, key)
        return cls(base_url, key_variables[0], None)

    @property
    def address(self) -> str | None:
        """The base URL without its query, since the SDKs would append their paths to that."""
        return self.base_url and urlsplit(self.base_url)._replace(query="", fragment="").geturl()

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.base_url or "").query, keep_blank_values=True))

    def missing_key(self) -> ProviderSetupError:
        return ProviderSetupError(
            f"No API key: set {self.key_variable}, or give --base-url for a local server."
        )

    def scrub(self, text: str) -> str:
        password = urlsplit(self.base_url or "").password or ""
        for secret in filter(None, (self.key, password, unquote(password))):
            # A stand-in such as "x" must not eat into other words.
            edge = "" if len(secret) >= _SHORTEST_REAL_KEY else r"\b"
            text = re.sub(edge + re.escape(secret) + edge, "[key]", text)
        return _KEY_LIKE.sub("[key]", text)


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        host = httpx2.URL(url).host
        return parts.scheme in ("http", "https") and bool(host) and parts.port != 0
    except (ValueError, httpx2.InvalidURL):
        return False
