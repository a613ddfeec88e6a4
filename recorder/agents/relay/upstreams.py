"""The environment variables that point a program at us, and where its model requests then go."""

import os
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from providers.access import NO_KEY, Access
from trialscope import tracing


@dataclass(frozen=True, slots=True)
class Upstream:
    """A model service, as one client library finds it."""

    hosted: str | None
    url_variables: tuple[str, ...]
    """The SDK's own, and then the one that LiteLLM and LangChain read."""
    key_variables: tuple[str, ...]
    added: str = "$^"
    """Matches the end of a path that the SDK adds to its base URL itself."""

    def address(self, base_url: str | None) -> str | None:
        """None for a service with no fixed address, unless the user's agent is set up for it."""
        if not (self.hosted or os.environ.get(self.url_variables[0]) or _is_azure(base_url)):
            return None
        parts = urlsplit(self._access(base_url).base_url or self.hosted or "")
        return parts._replace(path=re.sub(self.added, "", parts.path.rstrip("/"))).geturl()

    def variables(self, address: str, base_url: str | None) -> dict[str, str]:
        """What points an SDK at `address`."""
        access = self._access(base_url)
        stand_in = {access.key_variable: NO_KEY} if base_url and self.hosted and not access.key else {}
        return dict.fromkeys(self.url_variables, address) | stand_in

    def _access(self, base_url: str | None) -> Access:
        return Access.find(base_url, self.url_variables[0], *self.key_variables)


UPSTREAMS = {
    "openai": Upstream(
        "https://api.openai.com/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",)
    ),
    "anthropic": Upstream(
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        added="/v1$",
    ),
    "azure": Upstream(
        None,
        ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
        ("AZURE_OPENAI_API_KEY",),
        added="(/openai(/.*)?|/v1)$",
    ),
}


def upstream_addresses(base_url: str | None) -> dict[str, str]:
    found = {name: upstream.address(base_url) for name, upstream in UPSTREAMS.items()}
    return {name: address for name, address in found.items() if address}


def server_variables(url: str, base_url: str | None, *, relayed: bool) -> dict[str, str]:
    """For a program that reaches our server at `url`."""
    variables = {tracing.URL_VARIABLE: f"{url}/calls"}
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if unproxied != "*":  # a proxy could not reach us, and would learn the secret
        hosts = ",".join(filter(None, (unproxied, "127.0.0.1")))
        variables |= {"NO_PROXY": hosts, "no_proxy": hosts}
    for name, address in upstream_addresses(base_url).items() if relayed or base_url else ():
        variables |= UPSTREAMS[name].variables(f"{url}/{name}" if relayed else address, base_url)
    return variables


def stand_in_keys(env: Mapping[str, str], services: Container[str]) -> dict[str, str]:
    """An SDK will not start without a key, even where a script or a recording is to answer it."""
    wanted = (upstream.key_variables for name, upstream in UPSTREAMS.items() if name in services)
    return {names[0]: NO_KEY for names in wanted if not any(map(env.get, names))}


def with_traced(variables: dict[str, str], folder: Path) -> dict[str, str]:
    """Lets any Python import `trialscope`, and none of our other packages, by way of a link in `folder`."""
    link = folder / "python" / "trialscope"
    if not link.is_symlink():
        link.parent.mkdir()
        link.symlink_to(Path(tracing.__file__).parent)
    paths = filter(None, (variables.get("PYTHONPATH"), str(link.parent)))
    return {**variables, "PYTHONPATH": os.pathsep.join(paths)}


def _is_azure(base_url: str | None) -> bool:
    parts = urlsplit(base_url or "")
    return (parts.hostname or "").endswith(".azure.com") or "api-version=" in parts.query
