"""The keys that the `http` and `mcp` kinds have in common."""

from recorder.environments.observed.settings import SystemConfig


class ServerConfig(SystemConfig):
    expose: list[str] | None = None
    """The only tools that the agent gets."""
