"""Finds where a program's model requests would go without us, and points the program at the relay instead.

Clients read different variables, and in different orders. So each variable that the user has set leads
through the relay to its own address, and one that they have not set stays unset beside it.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from providers.access import NO_KEY, Access, is_web_address
from recorder.inputs.env_files import env_files_of, read_env_file, words_of
from trialscope import tracing

_SEVERAL = "?"
"""Stands for a variable on which `.env` files disagree. It is no address, so the program chooses."""
_OFF = ("", "0", "false", "no")


@dataclass(frozen=True, slots=True)
class ModelService:
    hosted: str | None
    """The provider's own address. A service without one is relayed only where the user has set it up."""
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...] = ()
    added: str = ""
    """Matches the end of a path that some clients add to a base URL themselves."""
    version: str = ""
    unversioned: tuple[str, ...] = ()
    """Paths that lack `version` when they come from a client which expects it in the base URL."""

    def split(self, url: str) -> tuple[str, str]:
        """An address, and the end of its path, which stays on the program's side of the relay."""
        parts = urlsplit(url)
        path = re.sub(rf"({self.added})?/*$", "", parts.path, count=1)
        return parts._replace(path=path).geturl(), parts.path[len(path) :]


SERVICES = {
    "openai": ModelService(
        "https://api.openai.com/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",)
    ),
    "anthropic": ModelService(
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        added="/v1(/messages)?",
        version="v1",
        unversioned=("messages",),
    ),
    "gemini": ModelService(
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE", "GEMINI_BASE_URL"),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        added="/v1(beta|alpha)?",
        version="v1beta",
        unversioned=("models", "cachedContents"),
    ),
    "azure": ModelService(None, ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"), added="/openai(/.*)?|/v1"),
    "vertex": ModelService(None, ("GOOGLE_VERTEX_BASE_URL",), added="/v1(beta1)?"),
}


class NetworkSettings(NamedTuple):
    """How a program would reach a server."""

    proxy: str | None
    certificates: str | None


class Upstream(NamedTuple):
    """Where one of the relay's routes leads."""

    service: str
    address: str
    is_users: bool
    """Whether the program's own variable held it, in the form that the program's client expects."""
    connection: NetworkSettings | None
    """None where the program would connect as this process does."""

    def whole_path(self, path: str) -> str:
        service = SERVICES[self.service]
        lacks_version = not self.is_users and path.partition("/")[0] in service.unversioned
        return f"{service.version}/{path}" if lacks_version else path


class Routes:
    """The upstreams behind one front, by the name that each has in the front's address."""

    def __init__(self, url: str, base_url: str | None, *, relayed: bool) -> None:
        self.upstreams: dict[str, Upstream] = {}
        self._url, self._base_url, self._relayed = url, base_url, relayed

    def variables(
        self, env: Mapping[str, str], cwd: Path, command: Sequence[str] = (), answered: Collection[str] = ()
    ) -> dict[str, str]:
        """What to add to a program's environment. A script or a recording plays `answered` services."""
        own = _own_variables(env, cwd, command)
        network = _network_variables(own)
        is_like_ours = network == _network_variables(os.environ)
        variables = {tracing.URL_VARIABLE: f"{self._url}/calls"}
        unproxied = network.get("no")
        if unproxied != "*":  # a proxy could not reach us, and would learn the secret
            hosts = ",".join(filter(None, (unproxied, "127.0.0.1")))
            variables |= {"NO_PROXY": hosts, "no_proxy": hosts}
        for name, service in SERVICES.items() if self._relayed or self._base_url else ():
            for variable, url, is_users in self._addresses(name, own, all_of_them=bool(answered)):
                address, end = service.split(url)
                connection = None if is_like_ours else _network_settings(address, network, cwd)
                upstream = Upstream(name, address, is_users, connection)
                variables[variable] = self._through(upstream) + (end if is_users else "")
            # An SDK will not start without a key, though a local server, a script or a recording needs none.
            needs_none = service.key_variables and (self._base_url or name in answered)
            if needs_none and not any(map(own.get, service.key_variables)):
                variables[service.key_variables[0]] = NO_KEY
        return variables

    def _addresses(
        self, name: str, own: Mapping[str, str], all_of_them: bool
    ) -> Iterator[tuple[str, str, bool]]:
        """The variables to set, each with its address and whether the user's own variable held that."""
        service = SERVICES[name]
        given = {each: own[each].strip() for each in service.url_variables if own.get(each, "").strip()}
        usable = {variable: url for variable, url in given.items() if is_web_address(url)}
        if self._base_url:
            usable = {}
            default = (
                self._base_url
                if service.hosted or given or (name == "azure" and _is_azure(self._base_url))
                else None
            )
        elif all_of_them:
            default = next(iter(usable.values()), service.hosted)
        else:
            # LangChain's gateway is used only while no base URL is set.
            is_diverted = given or own.get("LANGSMITH_GATEWAY", "").lower() not in _OFF
            default = None if is_diverted else service.hosted
        for variable in service.url_variables:
            if url := usable.get(variable, default):
                yield variable, url, variable in usable

    def _through(self, upstream: Upstream) -> str:
        if not self._relayed:
            return upstream.address
        route = next((name for name, known in self.upstreams.items() if known == upstream), None)
        if route is None:
            is_taken = upstream.service in self.upstreams
            route = f"{upstream.service}-{len(self.upstreams)}" if is_taken else upstream.service
            self.upstreams[route] = upstream
        return f"{self._url}/{route}"


def check_base_url(base_url: str | None) -> None:
    """Raises `ProviderSetupError` for one that is no address, or that holds a password."""
    if base_url:
        Access.find(base_url, "OPENAI_BASE_URL", "OPENAI_API_KEY")


def with_traced(variables: dict[str, str], folder: Path) -> dict[str, str]:
    """Lets any Python import `trialscope`, and none of our other packages, by way of a link in `folder`."""
    link = folder / "python" / "trialscope"
    if not link.is_symlink():
        link.parent.mkdir()
        link.symlink_to(Path(tracing.__file__).parent)
    paths = filter(None, (variables.get("PYTHONPATH"), str(link.parent)))
    return {**variables, "PYTHONPATH": os.pathsep.join(paths)}


def _own_variables(env: Mapping[str, str], cwd: Path, command: Sequence[str]) -> dict[str, str]:
    """What a program would have without us: its `.env` files, its environment, and what its command sets."""
    loaded: dict[str, str] = {}
    for file in env_files_of(command, cwd):
        for name, value in read_env_file(file).items():
            if value:
                loaded[name] = value if loaded.get(name, value) == value else _SEVERAL
    assigned = dict(word.split("=", 1) for word in words_of(command) if re.match(r"[A-Za-z_]\w*=", word))
    return {**loaded, **env, **{name: value or _SEVERAL for name, value in assigned.items()}}


def _network_variables(env: Mapping[str, str]) -> dict[str, str]:
    """In this order a name in small letters comes last, and so wins."""
    names = sorted(name for name in env if name.lower().endswith("_proxy") or name == "SSL_CERT_FILE")
    return {name.lower().removesuffix("_proxy"): env[name] for name in names if env[name]}


def _network_settings(address: str, network: dict[str, str], cwd: Path) -> NetworkSettings:
    parts, certificates = urlsplit(address), network.get("ssl_cert_file")
    is_direct = proxy_bypass_environment(parts.netloc, network)
    proxy = None if is_direct else network.get(parts.scheme) or network.get("all")
    return NetworkSettings(proxy, certificates and str(cwd / certificates))


def _is_azure(base_url: str) -> bool:
    parts = urlsplit(base_url)
    return (parts.hostname or "").endswith(".azure.com") or "api-version=" in parts.query
