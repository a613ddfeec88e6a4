"""Runs trials: the loop between an agent and an environment, and the pool that records many of them."""
