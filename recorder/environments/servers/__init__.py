"""What the `http` and `mcp` kinds add to `observed`: tools that we call for the agent."""
