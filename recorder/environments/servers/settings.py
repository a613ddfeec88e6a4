"""The keys that the `http` and `mcp` kinds have in common."""

from recorder.environments.observed.settings import Method, SystemConfig, Text, steps_of

__all__ = ["Method", "ServerConfig", "Text", "steps_of"]


class ServerConfig(SystemConfig):
    expose: list[str] | None = None
    """The only tools that the agent gets."""
