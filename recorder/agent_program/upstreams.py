"""The model servers that an agent program's SDKs talk to."""

from dataclasses import dataclass

from providers.access import NO_KEY, Access


@dataclass(frozen=True, slots=True)
class Upstream:
    hosted: str
    url_variables: tuple[str, ...]
    """The SDK's own, and then the one that LiteLLM and LangChain read."""
    key_variables: tuple[str, ...]
    apis: dict[str, str]
    """The paths whose replies are recorded, each with the prefix of the provider that reads them."""
    version: str = ""
    """What the SDK adds to its base URL itself."""

    def access(self, base_url: str | None) -> Access:
        return Access.find(base_url, self.url_variables[0], *self.key_variables)

    def address(self, base_url: str | None) -> str:
        return (self.access(base_url).base_url or self.hosted).rstrip("/").removesuffix(self.version)

    def variables(self, address: str, base_url: str | None) -> dict[str, str]:
        """What points an SDK at `address`."""
        access = self.access(base_url)
        stand_in = {access.key_variable: NO_KEY} if base_url and not access.key else {}
        return dict.fromkeys(self.url_variables, address) | stand_in


UPSTREAMS = {
    "openai": Upstream(
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY",),
        {"chat/completions": "openai", "responses": "responses"},
    ),
    "anthropic": Upstream(
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        {"v1/messages": "anthropic"},
        version="/v1",
    ),
}
