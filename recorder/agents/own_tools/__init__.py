"""Finds the calls of an agent that runs its own tools: in its model traffic, or as it reports them."""
