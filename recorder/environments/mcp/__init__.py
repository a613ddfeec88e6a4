"""The `mcp` kind: an MCP server, started for each trial over stdio or reached over streamable HTTP."""

from recorder.environments.mcp.environment import McpEnvironment

__all__ = ["McpEnvironment"]
