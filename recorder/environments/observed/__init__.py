"""The `observed` kind: a system whose state we read and reset, and for which the agent has its own tools.

The `http` and `mcp` kinds add tools to it, in `servers`.
"""
