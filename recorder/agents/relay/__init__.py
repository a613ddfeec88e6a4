"""The loopback server between an agent and its model. It finds the calls of an agent with its own tools."""
